"""Encoding on the CPU with OpenVINO: one tile at a time on each core.

A single tile keeps a core's work in its cache, needs no padding, and makes a tile's features
independent of its neighbours in a batch.
"""

import logging
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from morphfed.client.embedding.encoder import Encoder, digest
from morphfed.client.embedding.engine import Engine, Features, Lane, agrees, cores, probe_tiles
from morphfed.client.slides.slide import Pixels
from morphfed.common.hardware import has_bf16

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # read when it is imported

import openvino

from morphfed.client.embedding.stages import split_after

FORMAT = 1
EXACT_LAYERS = (4, 16)
HANDOVER = 4  # tiles given to a lane at once

log = logging.getLogger(__name__)


def openvino_engine(encoder: Encoder, *, exact: bool) -> Engine | None:
    """None if the model cannot be converted, or then gives other features."""
    probe = probe_tiles(encoder.use.tile_pixels)
    core = openvino.Core()
    if (converted := _converted(core, encoder, probe)) is None:
        return None
    model, expected = converted
    native = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    if exact or (native == "bf16" and not has_bf16(torch.device("cpu"))):
        native = "f32"
    settings = {
        "NUM_STREAMS": cores(),
        "INFERENCE_NUM_THREADS": cores(),
        "ENABLE_CPU_PINNING": False,  # the readers share these cores
    }
    for description, stages in _choices(model, native):
        compiled = [
            core.compile_model(stage, "CPU", {"INFERENCE_PRECISION_HINT": precision, **settings})
            for stage, precision in stages
        ]
        lanes: list[Lane] = [_Lane(compiled) for _ in range(cores())]
        if agrees(lanes[0], probe, expected):
            return Engine(lanes, HANDOVER, expected.shape[1], f"CPU, OpenVINO, {description}")
    return None


def _choices(model: Any, native: str) -> Iterator[tuple[str, list[tuple[Any, str]]]]:
    """Ways to run the model, as stages with their precisions, from the fastest down."""
    if native != "f32":
        yield native, [(model, native)]
        for layers in EXACT_LAYERS:
            if parts := split_after(model, layers, getattr(openvino.Type, native)):
                stages = [(parts[0], "f32"), (parts[1], native)]
                yield f"{native} after {layers} layers of float32", stages
    yield "float32", [(model, "f32")]


class _Lane:
    def __init__(self, stages: list[Any]) -> None:
        self.requests = [stage.create_infer_request() for stage in stages]
        for earlier, later in pairwise(self.requests):
            for index, tensor in enumerate(earlier.output_tensors):
                later.set_input_tensor(index, tensor)

    def __call__(self, tiles: Pixels) -> Features:
        features = []
        for tile in tiles:
            self.requests[0].get_input_tensor().data[0] = tile
            for request in self.requests:
                request.infer(share_outputs=True)
            features.append(self.requests[-1].get_output_tensor().data[0].copy())
        return np.stack(features)


def _converted(
    core: openvino.Core, encoder: Encoder, probe: Pixels
) -> tuple[openvino.Model, Features] | None:
    """The model and its float32 features for the probe. Kept on disk: converting takes a while."""
    libraries = map(version, ("morphfed", "openvino", "torch", "timm", "transformers"))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = home / "morphfed" / digest(FORMAT, encoder.key, probe.tobytes(), *libraries)
    if not encoder.remote_code and folder.is_dir():
        with suppress(OSError, RuntimeError, ValueError, EOFError):
            return core.read_model(folder / "model.xml"), np.load(folder / "probe.npy")

    from morphfed.client.embedding.network import load_network

    network, expected = load_network(encoder, torch.from_numpy(probe))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.export(network, (torch.from_numpy(probe[:1]),))
            model = openvino.convert_model(program)
        model.reshape(list(probe[:1].shape))
    except Exception as error:  # whatever stops the conversion, torch can still run the model
        log.warning("OpenVINO cannot run %s, so torch will: %.200s", encoder.name, error)
        return None
    # A read-only or full home only costs the conversion next time.
    with suppress(OSError, RuntimeError):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
            openvino.save_model(model, Path(scratch, "model.xml"), compress_to_fp16=False)
            np.save(Path(scratch, "probe.npy"), expected.numpy())
            shutil.rmtree(folder, ignore_errors=True)
            Path(scratch).rename(folder)
    return model, expected.numpy()
