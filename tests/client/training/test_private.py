from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from morphfed.client.training.private import train_privately
from morphfed.common.plan.training import PrivacyPlan, TrainingPlan


def summed_gradient(gradients, noise, privacy):
    """What reaches the optimiser in one step, if these are the patients' own gradients."""
    weight, steps = torch.zeros(gradients.shape[1], requires_grad=True), []

    def take_gradients():
        taken, weight.grad = weight.grad, None
        return [taken]

    def add_gradients(objective, anchors):
        (gradients[anchors].mean(0) @ weight).backward()

    objective = SimpleNamespace(
        rng=np.random.default_rng(0),
        training=np.arange(len(gradients)),
        plan=TrainingPlan(local_steps=1),
    )
    optimiser = SimpleNamespace(
        parameters=[weight], take_gradients=take_gradients, step=steps.append
    )
    with patch("morphfed.client.training.private.add_gradients", add_gradients):
        train_privately(objective, optimiser, privacy, noise)
    return steps[0][0]


def test_one_patient_moves_the_sum_by_at_most_the_clip():
    privacy = PrivacyPlan(epsilon=1, clip=0.5, sampling_rate=1)
    gradients = torch.tensor([[0.1, 0.0], [3000.0, 4000.0]])
    assert summed_gradient(gradients, 0, privacy).tolist() == pytest.approx([0.1 + 0.3, 0.4])


def test_noise_has_the_scale_that_the_accountant_assumes():
    total = summed_gradient(torch.zeros(0, 20_000), 3, PrivacyPlan(epsilon=1, clip=0.5))
    assert float(total.std()) == pytest.approx(1.5, rel=0.02)


def test_patients_are_sampled_at_the_planned_rate():
    total = summed_gradient(torch.ones(1000, 1), 0, PrivacyPlan(epsilon=1, sampling_rate=0.2))
    assert float(total) == pytest.approx(200, abs=40)
