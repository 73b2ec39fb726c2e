import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from morphfed.common.models.ragged import each_bag, ranked_rows


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(0, 40))
def test_ranking_all_bags_at_once_equals_ranking_each(sizes, padding):
    scores = torch.randint(5, [sum(sizes) + padding], generator=torch.Generator().manual_seed(0))
    places = each_bag(torch.arange(len(scores)), sizes)
    expected = [own[scores[own].argsort(descending=True, stable=True)] for own in places]
    assert_close(list(each_bag(ranked_rows(scores, sizes), sizes)), expected)
