"""What a replayed pass relies on, as far as a CPU can show it. See also test_on_a_gpu.py."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain_aggregators import PLAIN
from torch.testing import assert_close
from training_steps import step

from morphfed.client import bags as packing
from morphfed.client.training import gradients
from morphfed.client.training.step import coarse
from morphfed.common.models.ragged import each_bag, ranked_rows


class WithoutGraphs:
    def run(self, name, work, *arguments):
        # The meta device takes a GPU's branches, and fails on any value that is read back.
        work(*(one.to("meta") if torch.is_tensor(one) else one for one in arguments))
        return work(*arguments)


@pytest.mark.parametrize("name", [*(name for name in PLAIN if name != "mhim"), "prism"])
def test_a_pass_made_for_replay_reads_nothing_back_and_changes_no_gradient(name, monkeypatch):
    monkeypatch.setattr(packing, "best_dtype", lambda device: torch.float32)
    expected = [step(name, "cpu", seed) for seed in (0, 1)]
    monkeypatch.setattr(gradients, "recorder", WithoutGraphs)
    monkeypatch.setattr(gradients, "_replay_of", lambda own: own.blueprint.aggregator.replay)
    for seed in (0, 1):
        assert_close(step(name, "cpu", seed), expected[seed], atol=1e-4, rtol=1e-3)


@given(st.integers(1, 10**6))
def test_coarse_rounding_wastes_little(count):
    assert count <= coarse(count) <= max(1.25 * count, count + 511)
    assert coarse(coarse(count)) == coarse(count)


def test_coarse_rounding_leaves_few_shapes():
    assert len({coarse(count) for count in range(1, 64_000)}) < 25


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(0, 40))
def test_ranking_all_bags_at_once_equals_ranking_each(sizes, padding):
    scores = torch.randint(5, [sum(sizes) + padding], generator=torch.Generator().manual_seed(0))
    places = each_bag(torch.arange(len(scores)), sizes)
    expected = [own[scores[own].argsort(descending=True, stable=True)] for own in places]
    assert_close(list(each_bag(ranked_rows(scores, sizes), sizes)), expected)
