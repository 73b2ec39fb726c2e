"""What training knows about a site's patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from morphfed.client.bags import Bag
from morphfed.client.cohort.cohort import Cohort
from morphfed.client.cohort.folds import assign_folds
from morphfed.client.columns import patient_columns
from morphfed.client.inputs import Inputs
from morphfed.client.morphology import Labels, label_tiles
from morphfed.client.training.sampling import Indices, class_weights
from morphfed.common.models.network import Blueprint
from morphfed.common.plan.study import Plan
from morphfed.common.seeds import seeded
from morphfed.common.statistics.rows import Floats
from morphfed.common.training_sums import Counts


@dataclass(frozen=True)
class Patients:
    """As one arm sees them."""

    bags: Sequence[Bag]
    morphology: Sequence[Labels]  # empty if the arm has no contrasts
    columns: Floats
    label: Floats
    horizons: Floats  # the follow-up, in units of the endpoint's horizon
    event: Floats
    # Patients by folds. Both roles hold only patients whom the arm can learn from.
    training: NDArray[np.bool_]
    validation: NDArray[np.bool_]
    class_weight: Floats

    def outcomes(self, members: Indices | list[int]) -> NDArray[np.float32]:
        """As `Network.losses` takes them."""
        return np.array([of[members] for of in (self.label, self.horizons, self.event)], np.float32)


def has_contrasts(blueprint: Blueprint) -> bool:
    return blueprint.aggregator.contrasts and any(blueprint.arm.training.auxiliary_weights)


def gather_patients(sites: Sequence[Inputs], blueprint: Blueprint) -> Patients:
    """One site's patients or, for a pooled yardstick, several sites' with their own weights."""
    arm, plan = blueprint.arm, sites[0].plan
    bags, parts = [], []
    for site in sites:
        bags += (own := site.bags(arm))
        outcomes, folds = site.data.cohort.outcomes, assign_folds(site.data.cohort, plan, site.site)
        label, event = outcomes["label"].to_numpy(float), outcomes["event"].to_numpy(float)
        usable = np.array([len(bag) > 0 for bag in own]) & (
            plan.learns_hazard(arm) | ~np.isnan(label)
        )
        training, validation = folds.training & usable[:, None], folds.validation & usable[:, None]
        weight = np.ones(training.shape)
        if arm.training.survival_loss == "weighted" and not plan.learns_hazard(arm):
            for fold, members in enumerate(training.T):
                weight[members, fold] = class_weights(label[members])
        horizons = outcomes["time_days"].to_numpy(float) / plan.endpoint.horizon_days
        parts.append(
            (patient_columns(site, arm), label, horizons, event, training, validation, weight)
        )
    morphology: list[Labels] = []
    if has_contrasts(blueprint) and len(sites) > 1 and plan.morphology.source == "clusters":
        # One site's clusters mean nothing at another.
        morphology = label_tiles(bags, plan.morphology, seeded(plan.seed, "morphology"))
    elif has_contrasts(blueprint):
        whole = [labels for site in sites for labels in site.morphology(arm.features)]
        pairs = zip(bags, whole, strict=True)
        morphology = [labels if bag.rows is None else labels[bag.rows] for bag, labels in pairs]
    return Patients(bags, morphology, *map(np.concatenate, zip(*parts, strict=True)))


def count_patients(cohort: Cohort, plan: Plan, site: str) -> Counts:
    label, folds = cohort.outcomes["label"].to_numpy(float), assign_folds(cohort, plan, site)
    negative, positive = label == 0, label == 1
    groups = [
        folds.training[negative | positive],
        folds.validation[negative],
        folds.validation[positive],
        folds.training,
        folds.validation,
    ]
    events = int((cohort.outcomes["event"] == 1).sum())
    sizes = np.column_stack([group.sum(0) for group in groups])
    return Counts(len(label), int(positive.sum()), int(negative.sum()), events, sizes)
