import numpy as np
import pytest
import torch
from aggregator_cases import build, draw_bags, packed, training_pass

from morphfed.common.models.aggregator import Pass


def test_transmil_has_the_published_number_of_weights():
    model = build("transmil", width=1024, hidden_width=512)
    assert round(sum(map(torch.numel, model.parameters())), -4) == 2_670_000


def test_rrt_regions_are_squares_that_cover_the_bag_once():
    places = build("rrt").places(4000)
    assert places.shape == (64, 64)
    assert places.flatten().sort().values.tolist() == list(range(4096))
    assert places[9].tolist() == [64 * y + x for y in range(8, 16) for x in range(8, 16)]


def test_a_small_bag_is_one_region():
    assert build("rrt").places(12).shape == (1, 16)


@pytest.mark.parametrize(("progress", "first"), [(0, 10), (0.5, 5), (1, 0)])
def test_mhim_hides_the_least_and_ever_fewer_of_the_most_attended_tiles(progress, first):
    model = build("mhim", options={"mask_random": 0})
    rows = model.hard_rows(np.arange(1000), progress, np.random.default_rng(0))
    assert rows.tolist() == list(range(first, 800))


def test_mhim_hides_a_random_share_but_never_a_whole_bag():
    model, rng = build("mhim"), np.random.default_rng(0)
    assert len(model.hard_rows(np.arange(10_000), 0, rng)) == pytest.approx(2370, rel=0.03)
    model = build("mhim", options={"mask_random": 0.95, "mask_low": 0.9, "mask_high": 0.1})
    assert all(len(model.hard_rows(np.arange(n), 0, rng)) for n in range(1, 50))


def test_mhim_warms_up_on_whole_bags():
    model, bags = build("mhim", options={"warm_up": 0.5}), packed(draw_bags([50]))
    output = model(*bags, training_pass(model, [1.0]))
    assert output.penalty is None
    assert output.logits == model(*bags, Pass()).logits
