"""Each aggregator's training pass against its plain eager float32 form, in one run.

    taskset -c 0 python benchmarks/aggregator_speed.py [NAME ...] [--bags 2] [--float32]

Both forms start from float16 bags of uneven size, and end with every gradient, dropout and the
model's further losses included. The widths are those of the ready-made comparison. On a CPU it
uses one thread and counts that thread's time, so that other work on the machine matters less.
"""

import argparse
import runpy
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from morphfed.client import bags as packing
from morphfed.client.training.gradients import add_gradients
from morphfed.client.training.step import Objective
from morphfed.common.hardware import best_device
from morphfed.common.models.network import Blueprint
from morphfed.common.plan.study import Plan
from morphfed.common.settings import load_settings

ROOT = Path(__file__).resolve().parents[1]
PLAIN = runpy.run_path(ROOT / "tests/support/plain_aggregators.py")["PLAIN"]
patients_of = runpy.run_path(ROOT / "tests/support/aggregator_cases.py")["patients_of"]
WIDTH = 768


def tuned_step(objective):
    objective.network.zero_grad()
    add_gradients(objective, objective.training.tolist())


def plain_step(form, objective, bags):
    objective.network.zero_grad()
    for bag, label in zip(bags, objective.patients.label.tolist(), strict=True):
        logit, penalty = form(objective.network.aggregator, bag.float(), label, objective.context)
        target = torch.full_like(logit, label)
        (F.binary_cross_entropy_with_logits(logit, target) + penalty).backward()


def seconds(work):
    if best_device().type == "cpu":
        start = time.thread_time()
        work()
        return time.thread_time() - start
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PLAIN))
    parser.add_argument("--tiles", type=int, default=4000)
    parser.add_argument("--bags", type=int, default=2, help="in a step")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rng, device = np.random.default_rng(0), best_device()
    if options.float32:
        packing.best_dtype = lambda device: torch.float32
    sizes = (options.tiles * np.linspace(7 / 8, 9 / 8, options.bags)).astype(int)
    stored = [torch.randn(size, WIDTH).half() for size in sizes]
    bags = [bag.to(device) for bag in stored]
    patients = patients_of(stored, np.arange(options.bags) % 2.0)
    dtype = packing.best_dtype(device)
    print(f"Bags of {sizes} tiles, {device}, {dtype}; milliseconds a bag")
    for arm in load_settings(Plan, ROOT / "site_configs/plans/aggregators.yaml").arms:
        if (name := arm.model.name) not in options.names:
            continue
        blueprint = Blueprint(arm, WIDTH, 0, 0)
        network = blueprint.backed_by(blueprint.initial(rng).to(device))
        objective = Objective(arm, network, torch.empty(0), patients, 0, rng, 0.25)
        tuned = partial(tuned_step, objective)
        plain = partial(plain_step, PLAIN[name], objective, bags)
        times = []
        for _ in range(options.repeats + 1):  # the first compiles kernels
            times.append((seconds(plain), seconds(tuned)))
        slow, fast = np.median(times[1:], axis=0) * 1000 / options.bags
        print(
            f"{name:14} plain {slow:8.2f}  tuned {fast:7.2f}  {slow / fast:5.2f} times", flush=True
        )


if __name__ == "__main__":
    main()
