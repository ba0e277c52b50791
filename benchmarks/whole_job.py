"""Times the whole job, from raw files to an interpolated image at zoom 8, beside aare alone on one core.

    make bench-aare

Both train on the dark run, search the data, select one window of energy, interpolate, and save the image. Their eta
tables are made beforehand. photonflow also applies a gain map, and is timed from the start of its process. aare is
spared both, and keeps its clusters in memory. The programs take turns, and the best round of each counts.

It also times the last step alone: a stored .clust file to the image, beside aare's `interpolate` on clusters in memory.
"""

import argparse
import importlib
import importlib.metadata
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from photonflow._executable import command

ZOOM = 8
SIDE = 400  # pixels
ADU_PER_KEV = 1200 / 8.04  # that of `photonflow simulate`
WINDOW_KEV = (6, 10)
ETA_BINS = 201  # aare's usual number; with more it is slower
CHUNK = 100  # frames whose clusters aare interpolates at once
DARK, FLAT, DATA = (f"{name}_master_0.json" for name in ("dark", "flat", "data"))

aare = importlib.import_module("aare")


def photonflow(line: str) -> dict[str, Any]:
    """Return the summary of a command, with the seconds that its process took as `wall`."""
    start = time.perf_counter()
    done = subprocess.run([command(), *line.split(), "--json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"photonflow {line} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout), wall=time.perf_counter() - start)


def aare_clusters(run: str) -> Iterator[Any]:
    finder = aare.ClusterFinder((SIDE, SIDE), cluster_size=(3, 3))
    for frame in frames_of(DARK):
        finder.push_pedestal_frame(frame)
    for i, frame in enumerate(frames_of(run), 1):
        finder.find_clusters(frame)
        if i % CHUNK == 0:
            yield finder.steal_clusters(realloc_same_capacity=True)
    yield finder.steal_clusters()


def frames_of(master: str) -> Iterator[Any]:
    with aare.File(master) as run:
        for _ in range(run.total_frames):
            yield run.read_frame()


def aare_interpolator() -> Any:
    """Return tables of eta2 with Rosenblatt's transform, aare's most accurate on these frames."""
    # The outer edges are far out, since one value beyond them fails the whole call.
    edges = np.linspace(-0.1, 1.1, ETA_BINS + 1)
    edges[[0, -1]] = -1e9, 1e9
    etas = np.concatenate([aare.calculate_eta2(found) for found in aare_clusters(FLAT) if found.size])
    counts = np.histogram2d(etas["x"], etas["y"], (edges, edges))[0]
    interpolator = aare.Interpolator(edges, edges, np.array([-1e9, 1e9]))
    interpolator.rosenblatttransform(np.ascontiguousarray(counts[..., None]))
    return interpolator


def aare_job(interpolator: Any) -> tuple[float, int]:
    """Return the seconds, and the photons in the image."""
    start, side = time.perf_counter(), SIDE * ZOOM
    image = np.zeros(side * side, np.uint32)
    lo, hi = (ADU_PER_KEV * energy for energy in WINDOW_KEV)
    for found in aare_clusters(DATA):
        if found.size:
            photons = interpolator.interpolate(found)
            x, y = (np.floor(photons[axis] * ZOOM).astype(np.int64) for axis in "xy")
            energy = photons["energy"]
            kept = (energy >= lo) & (energy < hi) & (x >= 0) & (x < side) & (y >= 0) & (y < side)
            np.add.at(image, (y * side + x)[kept], np.uint32(1))
    np.save("aare.npy", image.reshape(side, side))
    return time.perf_counter() - start, int(image.sum())


def compare(frames: int, rounds: int) -> None:
    photonflow(f"simulate . --frames {frames} --flats 300 --line Cu --gain-spread 0.04 --sample both --drift 0")
    window = ":".join(map(str, WINDOW_KEV))
    photonflow(f"eta {FLAT} --dark {DARK} --gain gain.npy --energy {window} -o eta.npz --device cpu")
    clusters = photonflow(f"find {DATA} --dark {DARK} -o data.clust --device cpu")["clusters"]
    imaging = f"--gain gain.npy --eta eta.npz --zoom {ZOOM} --image ours.npy --force --device cpu --threads"
    interpolator = aare_interpolator()
    with aare.ClusterFile("data.clust") as stored:
        in_memory = stored.read_clusters(1_000_000)

    seconds: dict[str, list[float]] = defaultdict(list)
    rates: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        taken, photons = aare_job(interpolator)
        seconds["aare, 1 thread"].append(taken)
        for threads in sorted({1, os.cpu_count() or 1}):
            seconds[f"photonflow, {threads} thread(s)"].append(
                photonflow(f"find {DATA} --dark {DARK} {imaging} {threads}")["wall"]
            )
        start = time.perf_counter()
        interpolator.interpolate(in_memory)
        rates["aare's interpolate"].append(in_memory.size / (time.perf_counter() - start))
        rates["photonflow, .clust to image"].append(
            clusters / photonflow(f"find data.clust {imaging} 1")["search_seconds"]
        )

    print(f"photons in the image: aare {photons}, photonflow {np.load('ours.npy').sum()}")
    print(f"raw files to image, {frames} frames: seconds, best (worst) of {rounds} rounds, and aare's best over ours")
    for name, times in seconds.items():
        print(f"{name:<30}{min(times):8.2f} ({max(times):.2f}){min(seconds['aare, 1 thread']) / min(times):8.1f}")
    print("the last step on one core: million clusters/s, best (worst), and the ratio")
    theirs = max(rates["aare's interpolate"])
    for name, each in rates.items():
        print(f"{name:<30}{max(each) / 1e6:8.1f} ({min(each) / 1e6:.1f}){max(each) / theirs:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=5000, help="data frames, of 0.32 MB each (default 5000)")
    parser.add_argument("--rounds", type=int, default=3, help="default 3")
    args = parser.parse_args()
    if args.frames < 1 or args.rounds < 1:
        parser.error("--frames and --rounds must be at least 1")
    print(f"aare {importlib.metadata.version('aare')}")
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            compare(args.frames, args.rounds)
        finally:
            os.chdir(home)


if __name__ == "__main__":
    main()
