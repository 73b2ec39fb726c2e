"""A network's weights as one flat vector, the form in which they travel and are averaged."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_GLOBAL_GENERATOR = threading.Lock()


def initial_weights(build: Callable[[], nn.Module], rng: np.random.Generator) -> Tensor:
    # Layers initialise themselves from torch's one global generator.
    with _GLOBAL_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        return nn.utils.parameters_to_vector(build().parameters()).detach()


class _NoInitialisation(TorchFunctionMode):
    """Filling meta tensors does nothing, slowly: its first use imports torch's whole compiler."""

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        if name.endswith("_") and not name.endswith(("__", "grad_")):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def _skeleton[T: nn.Module](build: Callable[[], T]) -> T:
    with torch.device("meta"), _NoInitialisation():
        return build()


def count_weights(build: Callable[[], nn.Module]) -> int:
    return sum(parameter.numel() for parameter in _skeleton(build).parameters())


def views_like(module: nn.Module, flat: Tensor) -> dict[str, Tensor]:
    shapes = {name: parameter.shape for name, parameter in module.named_parameters()}
    parts = flat.split([shape.numel() for shape in shapes.values()])
    return {
        name: part.view(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def backed_by[T: nn.Module](build: Callable[[], T], flat: Tensor) -> T:
    """The network, with parameters that are views of `flat`: training it updates `flat`."""
    module = _skeleton(build)
    module.load_state_dict(views_like(module, flat), assign=True)
    return module
