"""A GPU's paths, as far as a machine without one can show them. See also test_on_a_gpu.py."""

import numpy as np
import pytest
import torch
from aggregator_cases import draw_bags, slide_of
from plain_aggregators import PLAIN
from torch.testing import assert_close
from training_steps import step

from morphfed.client import resident
from morphfed.client.bags import Bag

GB = 2**30


@pytest.fixture
def kept(monkeypatch):
    monkeypatch.setattr(resident, "_resident", type(resident._resident)())
    return resident._resident


@pytest.mark.parametrize("name", [*(name for name in PLAIN if name != "mhim"), "prism"])
def test_a_step_reads_nothing_back_from_the_device(name, kept, monkeypatch):
    # The meta device takes a GPU's branches, and fails on any value that is read back.
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (80 * GB, 80 * GB))
    found, expected = step(name, "meta", 0), step(name, "cpu", 0)
    assert [part.shape for part in found] == [part.shape for part in expected]


@pytest.mark.parametrize(
    ("free", "total", "room"), [(50, 80, True), (30, 80, False), (7, 8, False)]
)
def test_tiles_are_the_same_whether_or_not_they_are_kept(free, total, room, kept, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free * GB, total * GB))
    half, full, other = draw_bags([40, 9, 5])
    slides = slide_of(half.half()), slide_of(full), slide_of(other)
    bags = [Bag(slides, np.array([0, 7, 50])), Bag(slides[:2]), Bag(slides, np.array([41]))]
    found = resident.gather([part for bag in bags for part in bag.parts()], torch.device("cpu"))
    assert_close(found, torch.cat([block for bag in bags for block in bag.blocks()]))
    assert len(kept) == 3 * room
    del slides, bags
    assert not kept
