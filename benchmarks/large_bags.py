"""Peak memory while fold models train on, and then score, one very large synthetic bag.

    python benchmarks/large_bags.py [NAME ...] [--tiles 200000] [--folds 5] [--float32]

Each aggregator runs in a process of its own, at the default widths, through a site's own training
and scoring code, with a thread for each fold as on a machine with that many cores. The peak is the
whole process's resident memory, the mapped feature file included. It needs Linux.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch

from morphfed.client import bags as packing
from morphfed.client.features.files import open_features
from morphfed.client.training.batches import bag_logits
from morphfed.client.training.epoch import train_epochs
from morphfed.client.training.optimiser import LocalState, Optimiser
from morphfed.client.training.patients import Patients
from morphfed.client.training.step import Objective
from morphfed.client.training.workers import side_by_side
from morphfed.common.hardware import best_device
from morphfed.common.models.network import Blueprint
from morphfed.common.plan.learning import Arm

NAMES = ["morphcontrast", "mean", "abmil", "clam", "dsmil", "transmil", "rrt", "frmil", "mhim"]
WIDTH = 768


def train_and_score(blueprint, patients, fold):
    rng, arm = np.random.default_rng(fold), blueprint.arm
    weights, state = blueprint.initial(rng), LocalState.initial(blueprint, rng)
    network = blueprint.backed_by(weights)
    objective = Objective(arm, network, state.head, patients, 0, rng, 0.25)
    train_epochs(objective, Optimiser(network, objective.context.head, state, arm.training, 1e-4))
    assert bag_logits(network, patients.bags, patients.columns, [0]).isfinite().all()


def measure(name, files, options):
    if options.float32:
        packing.best_dtype = lambda device: torch.float32
    bags = [packing.Bag((open_features(file),)) for file in files]
    morphology = [np.arange(len(bag)).astype(np.uint8) % 18 for bag in bags]
    label, everyone = np.array([1.0, 1, 0]), np.ones((3, 1), bool)
    patients = Patients(
        bags, morphology, np.zeros((3, 0)), label, label, label, everyone, ~everyone, everyone * 1.0
    )
    blueprint = Blueprint(Arm(name=name, model={"name": name}), WIDTH, 0, 0)
    side_by_side(partial(train_and_score, blueprint, patients), range(options.folds))
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    print(f"{name:14} {peak:5.2f} GB  {time.process_time():4.0f} CPU-seconds", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--tiles", type=int, default=200_000)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    options = parser.parse_args()
    if best_device().type != "cpu":
        parser.error("this measures the CPU's memory. Set CUDA_VISIBLE_DEVICES to nothing.")
    os.environ["PYTHON_CPU_COUNT"] = str(options.folds)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.h5") for number in range(3)]
        # The small bags are the large one's partners.
        for path, tiles in zip(files, [options.tiles, 100, 100], strict=True):
            with h5py.File(path, "w") as file:
                file["features"] = rng.standard_normal((tiles, WIDTH), "f").astype(np.float16)
        print(f"{options.tiles:,} tiles of width {WIDTH}, {options.folds} folds", flush=True)
        for name in options.names:
            spawn = multiprocessing.get_context("spawn")
            process = spawn.Process(target=measure, args=(name, files, options))
            process.start()
            process.join()
            if process.exitcode:
                raise SystemExit(f"{name} failed")


if __name__ == "__main__":
    main()
