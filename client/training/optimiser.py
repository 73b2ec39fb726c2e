"""AdamW on a state that stays at the site between rounds."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from morphfed.client.training.patients import has_contrasts
from morphfed.common.models.aggregators.morphcontrast import ProjectionHead
from morphfed.common.models.flat import initial_weights, views_like
from morphfed.common.models.network import Blueprint
from morphfed.common.plan.training import TrainingPlan


@dataclass
class LocalState:
    head: Tensor  # the projection head's weights; empty for a model without contrasts
    first_moment: Tensor
    second_moment: Tensor
    steps: Tensor

    @classmethod
    def initial(cls, blueprint: Blueprint, rng: np.random.Generator) -> LocalState:
        build = partial(ProjectionHead, blueprint.arm.model)
        head = initial_weights(build, rng) if has_contrasts(blueprint) else Tensor()
        size = blueprint.size + len(head)
        return cls(head, torch.zeros(size), torch.zeros(size), torch.zeros(()))


class Optimiser:
    """Steps `network` and `head`, and updates the state in place."""

    def __init__(
        self,
        network: nn.Module,
        head: nn.Module | None,
        state: LocalState,
        plan: TrainingPlan,
        rate: float,
    ) -> None:
        whole = nn.ModuleList([network, head] if head else [network])
        trained = {name: p for name, p in whole.named_parameters() if p.requires_grad and p.numel()}
        self.parameters: list[Tensor] = list(trained.values())
        self._first, self._second = (
            [view for name, view in views_like(whole, flat).items() if name in trained]
            for flat in (state.first_moment, state.second_moment)
        )
        self._steps = [state.steps, *(state.steps.clone() for _ in self.parameters[1:])]
        self._shared = [p for name, p in trained.items() if name.startswith("0.")]
        self._start = [p.detach().clone() for p in self._shared] if plan.proximal else []
        self._plan, self._rate = plan, rate

    def take_gradients(self) -> list[Tensor]:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        return gradients

    @torch.no_grad()
    def step(self, gradients: list[Tensor]) -> None:
        plan = self._plan
        for at, parameter in enumerate(self._shared):
            if plan.proximal:
                gradients[at].add_(parameter - self._start[at], alpha=plan.proximal)
            if plan.l1_penalty:
                gradients[at].add_(parameter.sign(), alpha=plan.l1_penalty)
        adamw(
            self.parameters,
            gradients,
            self._first,
            self._second,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._rate,
            weight_decay=plan.weight_decay,
            eps=1e-8,
            maximize=False,
        )
