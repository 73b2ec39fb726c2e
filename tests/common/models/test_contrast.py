import json
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from morphfed.common.models import contrast
from morphfed.common.models.contrast import auxiliary_losses


def by_the_definitions(z, patient, morphology, outcome):
    def cost(positive, negative):
        weights, counted = (z @ z.T / 0.1).exp(), positive.any(1) & negative.any(1)
        ratio = (weights * positive).sum(1)[counted] / (weights * (positive | negative)).sum(1)[
            counted
        ]
        return -ratio.log().sum() / max(counted.sum(), 1)

    own, kind, fate = (
        values[:, None] == values for values in (patient, morphology, outcome[patient])
    )
    distinct = ~torch.eye(len(z), dtype=torch.bool)
    pairs = [own & distinct & (patient == one)[:, None] for one in range(3)]
    cosines = [(z @ z.T)[mask].mean() for mask in pairs if mask.any()]
    return torch.stack(
        [
            cost(own & kind & distinct, own & ~kind),
            cost(~own & kind & fate, (~own & kind & ~fate) | ~kind),
            sum(cosines, z.sum() * 0) / max(len(cosines), 1),
        ]
    )


def test_losses_match_the_reference_vectors(shared):
    cases = json.loads((shared / "reference" / "loss_vectors.json").read_text())
    assert len(cases) == 7
    for case in cases:
        z, patient, morphology = (
            torch.tensor([case[key]]) for key in ("z", "patient", "morphology")
        )
        outcome = torch.zeros(1, 3, dtype=torch.long).scatter(
            1, patient, torch.tensor([case["outcome"]])
        )
        losses = auxiliary_losses(z, patient, morphology, outcome, 32, case["tau"])[0]
        expected = [case[key] for key in ("intra", "inter", "diversity")]
        assert losses.tolist() == pytest.approx(expected, abs=1e-5), case["name"]


@given(seed=st.integers(0, 10**6), tiles=st.integers(1, 30), classes=st.integers(1, 5))
def test_padded_losses_and_gradients_equal_the_definitions(seed, tiles, classes):
    generator = torch.Generator().manual_seed(seed)
    raw = torch.randn(tiles + 3, 6, generator=generator, requires_grad=True)
    patient = torch.randint(3, (tiles + 3,), generator=generator)
    morphology = torch.randint(classes, (tiles + 3,), generator=generator)
    outcome = torch.randint(2, (3,), generator=generator)
    patient[tiles:] = morphology[tiles:] = -1
    z = raw / raw.norm(dim=1, keepdim=True)

    with patch.object(contrast, "STRIP_ROWS", 7):
        fast = auxiliary_losses(z[None], patient[None], morphology[None], outcome[None], 32, 0.1)[0]
    plain = by_the_definitions(z[:tiles], patient[:tiles], morphology[:tiles], outcome)
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(one.sum(), raw, retain_graph=True)[0] for one in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
