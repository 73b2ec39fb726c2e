"""A GPU's own paths give what the CPU gives."""

import math

import numpy as np
import pytest
import torch
from aggregator_cases import WIDTH, draw_bags, slide_of
from plain_aggregators import PLAIN
from torch.testing import assert_close
from training_steps import STEPS, step

from morphfed.client import bags as packing
from morphfed.client import resident
from morphfed.client.training.workers import side_by_side

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
every = pytest.mark.parametrize("name", [*PLAIN, "prism"])


@every
def test_folds_side_by_side_get_the_cpus_losses_and_gradients(name, monkeypatch):
    monkeypatch.setattr(packing, "best_dtype", lambda device: torch.float32)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    seeds = range(len(STEPS))
    found = side_by_side(lambda seed: step(name, "cuda", seed), seeds)
    expected = [step(name, "cpu", seed) for seed in seeds]
    assert_close(found, expected, atol=2e-4, rtol=2e-3, check_device=False)


@every
def test_bfloat16_stays_close_to_the_cpu(name):
    ours, theirs = (step(name, device, 1)[1].cpu() for device in ("cuda", "cpu"))
    assert torch.cosine_similarity(ours, theirs, dim=0) > 0.97


@every
def test_dropout_follows_from_the_seed(name):
    first, _, again = (step(name, "cuda", seed, dropout=0.5) for seed in (1, 6, 1))
    assert_close(first, again, atol=0, rtol=0)
    assert torch.equal(first[0], step(name, "cuda", 1)[0]) == (name in ("dsmil", "prism"))


@pytest.mark.parametrize("room", [True, False])
def test_scaled_tiles_are_the_cpus_whether_or_not_the_gpu_keeps_them(room, monkeypatch):
    monkeypatch.setattr(resident, "LEAST_FREE_BYTES", 0 if room else math.inf)
    half, full, other = draw_bags([40, 9, 5])
    slides = slide_of(half.half()), slide_of(full), slide_of(other)
    bags = [packing.Bag(slides, np.array([0, 7, 50])), packing.Bag(slides[:2])]
    scaling = torch.rand(2, WIDTH)
    assert_close(
        packing.pack(bags, *scaling.cuda()).cpu().float(),
        packing.pack(bags, *scaling).float(),
        atol=0,
        rtol=0.01,
    )
    assert (slides[0] in resident._resident) == room
