"""Embedding, end to end, against a plain OpenSlide and torch pipeline and against LazySlide.

    taskset -c 0 python benchmarks/embedding.py SLIDE --encoder NAME --plain plain_embed.py \
        [--lazyslide /its/own/venv/bin/python]

Every clock runs from opening the slide to holding its features, without imports and loading the
model. morphfed embeds the whole slide, and its clock includes writing the files. The slower tools
embed --limit tiles, once before and once after it, and their fixed cost (the tissue mask) is
spread over the whole slide's tiles.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from morphfed.client.embedding.batch import embed_slides
from morphfed.client.embedding.encoder import find_encoder
from morphfed.client.embedding.engine import cores, cosines, probe_tiles
from morphfed.client.embedding.network import load_network
from morphfed.client.embedding.options import EmbeddingOptions
from morphfed.client.embedding.pipeline import load_engines
from morphfed.client.features.files import open_features
from morphfed.client.slides.opening import open_slide
from morphfed.client.slides.tiles import read_tiles
from morphfed.client.slides.tiling import Tiling
from morphfed.common.hardware import best_device
from morphfed.common.plan.features import FeaturePlan

CLOCKS = ("seconds", "cpu_seconds")
FEW = 8


def last_json(*command):
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def plain_costs(args):
    """For each clock, the fixed seconds and the seconds a tile."""
    command = (sys.executable, args.plain, args.slide, "--encoder", args.encoder, "--limit")
    few, many = last_json(*command, FEW), last_json(*command, args.limit)
    each = {key: (many[key] - few[key]) / (many["tiles"] - few["tiles"]) for key in CLOCKS}
    return {"plain": {key: (max(few[key] - FEW * each[key], 0), each[key]) for key in CLOCKS}}


def peer_costs(args):
    costs = plain_costs(args) if args.plain else {}
    if args.lazyslide:
        script = Path(__file__).with_name("lazyslide_peer.py")
        costs |= last_json(args.lazyslide, script, args.slide, args.encoder, args.limit)
    return costs


def middle_band(slide, share, folder):
    """Regions that hold this share of the slide's height."""
    with open_slide(slide) as opened:
        width, height = opened.bounds[2:]
    top, bottom = height * (1 - share) / 2, height * (1 + share) / 2
    band = [[0, top], [width, top], [width, bottom], [0, bottom]]
    (folder / "slide.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [band]}))
    return folder


def agreement(args, plan, options, path):
    """Cosines between the stored features and torch's float32, on tiles from all over."""
    encoder, bag = find_encoder(plan, options), open_features(path)
    pixels = encoder.use.tile_pixels
    network, _ = load_network(encoder, torch.from_numpy(probe_tiles(pixels)))
    rows = np.unique(np.linspace(0, bag.tiles - 1, args.compare).astype(int))
    with open_slide(args.slide) as slide:
        grid = Tiling("slide", slide, pixels, plan, options).grid
        column, row = ((bag.coords[rows] - grid.first[:2]) // grid.first[2:]).T
        tiles, _ = read_tiles(slide, grid, row * grid.columns + column, pixels)
    exact = torch.cat([network(batch) for batch in torch.from_numpy(tiles).split(8)]).numpy()
    return cosines(bag.read(rows).astype(np.float32), exact)


def bare_throughput(engine, pixels):
    """Tiles a second for the network alone, on a batch that is already on one GPU."""
    lane = engine.lanes[0]
    batch = torch.from_numpy(probe_tiles(pixels)[[0] * engine.batch]).to(lane.device)
    with torch.inference_mode(), torch.autocast("cuda", lane.dtype):
        for repeats in (3, 20):  # the first warms up
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                lane.network(batch)
        torch.cuda.synchronize()
    return repeats * len(batch) / (time.perf_counter() - start)


def main(args, scratch):
    plan = FeaturePlan(encoder=args.encoder)
    regions = middle_band(args.slide, args.share, scratch) if args.share < 1 else None
    options = EmbeddingOptions(
        precision=args.precision, regions=regions, encoder_folder=args.encoder_folder
    )
    encoder = find_encoder(plan, options)
    [engine] = load_engines([encoder], options)

    rounds = [peer_costs(args)]
    start = time.perf_counter(), time.process_time()
    [outcome] = embed_slides({"slide": args.slide}, plan, options, scratch)
    ours = {
        "seconds": time.perf_counter() - start[0],
        "cpu_seconds": time.process_time() - start[1],
    }
    rounds.append(peer_costs(args))

    print(f"\n{args.slide.name}, {args.encoder}, {cores()} core(s), {outcome.tiles} tiles")
    for clock in CLOCKS:
        each = ours[clock] / outcome.tiles
        print(f"{clock}: morphfed {1000 * each:.1f} ms a tile")
        peers = defaultdict(list)
        for costs in rounds:
            for name, cost in costs.items():
                peers[name].append(cost[clock][0] * args.share / outcome.tiles + cost[clock][1])
        for name, times in peers.items():
            both = " and ".join(f"{1000 * one:.1f}" for one in times)
            print(f"  {name} {both} ms: {statistics.mean(times) / each:.2f} times morphfed's")
    if args.compare:
        found = agreement(args, plan, options, outcome.features)
        print(f"{len(found)} cosines to float32: mean {found.mean():.5f}, worst {found.min():.5f}")
    if best_device().type == "cuda":
        bare = bare_throughput(engine, encoder.use.tile_pixels) * torch.cuda.device_count()
        print(f"{outcome.tiles / ours['seconds'] / bare:.0%} of the encoder's bare throughput")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--encoder", required=True)
    parser.add_argument("--encoder-folder", type=Path, help="its weights, in place of the hub's")
    parser.add_argument("--plain", type=Path, help="the plain pipeline's script")
    parser.add_argument("--lazyslide", type=Path, help="a Python that has LazySlide")
    parser.add_argument("--limit", type=int, default=104, help="tiles for the slower tools")
    parser.add_argument("--share", type=float, default=1, help="of the slide, for morphfed")
    parser.add_argument("--precision", choices=("auto", "float32"), default="auto")
    parser.add_argument("--compare", type=int, default=64, help="tiles to hold against float32")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
