"""Small aggregators and bags, built as training builds them."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from morphfed.client.bags import Bag
from morphfed.client.features.bag import SlideFeatures
from morphfed.client.training.patients import Patients
from morphfed.common.feature_space import FeatureSpace
from morphfed.common.models.aggregator import Pass, padded
from morphfed.common.models.flat import backed_by, initial_weights
from morphfed.common.plan.aggregators import aggregators
from morphfed.common.plan.learning import ModelPlan

WIDTH = 24
SMALL = {"hidden_width": 32, "embedding_width": 32, "attention_width": 8, "dropout": 0}


def build(name, width=WIDTH, seed=0, **settings):
    if name == "transmil":
        settings.setdefault("options", {"landmarks": 16})
    plan = ModelPlan.model_validate({"name": name, **SMALL, **settings})
    kind, rng = aggregators()[name].load(), np.random.default_rng(seed)
    weights = initial_weights(lambda: kind(width, plan), rng)
    # No gain of exactly 1 or shift of exactly 0, which would hide a wrong fold.
    weights += torch.from_numpy(rng.normal(0, 0.05, len(weights))).float()
    return backed_by(lambda: kind(width, plan), weights)


def draw_bags(sizes, width=WIDTH):
    rng = np.random.default_rng(1)
    return [torch.from_numpy(rng.standard_normal((size, width), np.float32)) for size in sizes]


def packed(bags, dtype=torch.float32):
    tiles = torch.cat(bags).to(dtype)
    return F.pad(tiles, (0, 0, 0, padded(len(tiles)) - len(tiles))), [len(bag) for bag in bags]


def slide_of(tiles):
    stored, space = tiles.numpy(), FeatureSpace(width=tiles.shape[1])
    return SlideFeatures(
        Path(), len(stored), space, lambda at: stored if at is None else stored[at]
    )


def patients_of(bags, labels, columns=0):
    """One fold, which trains on them all."""
    rng, label, everyone = np.random.default_rng(2), np.array(labels), np.ones((len(bags), 1), bool)
    return Patients(
        [Bag((slide_of(bag),)) for bag in bags],
        [rng.integers(5, size=len(bag), dtype=np.uint8) for bag in bags],
        rng.standard_normal((len(bags), columns)),
        label,
        np.nan_to_num(1.5 - label, nan=0.3),
        np.nan_to_num(label),
        everyone,
        ~everyone,
        rng.uniform(0.5, 2, everyone.shape),
    )


def training_pass(model, labels, seed=0):
    teacher = build("mhim", seed=1).requires_grad_(False) if model.needs_teacher else None
    return Pass(np.random.default_rng(seed), torch.tensor(labels), 0.25, teacher)


def gradient(model, loss):
    parts = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return dict(zip(dict(model.named_parameters()), parts, strict=True))
