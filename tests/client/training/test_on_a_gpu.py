"""A GPU's own paths give what the CPU gives."""

import pytest
import torch
from plain_aggregators import PLAIN
from torch.testing import assert_close
from training_steps import STEPS, step

from morphfed.client import bags as packing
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


def test_dropout_follows_from_the_seed():
    first, again, without = (step("abmil", "cuda", 1, dropout=rate)[0] for rate in (0.5, 0.5, 0))
    assert torch.equal(first, again) and not torch.equal(first, without)
