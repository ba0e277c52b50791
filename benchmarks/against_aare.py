"""Times aare beside photonflow on the CPU, on the same simulated frames, and compares their clusters' centres.

    make bench-aare

The two take turns and the best round of each counts, so that other work on the machine favours neither. Both start
from frames in memory, after a warm-up; training and reading files are not timed.
"""

import argparse
import csv
import importlib.metadata
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aare
import numpy as np
from numpy.typing import NDArray

SIZES = (3, 9)
BINS = 1000
RAW_RANGE = (0, 16384)  # that of `photonflow bench hist`
WARM_UP = 20  # frames

type Frames = NDArray[np.uint16]


@dataclass(frozen=True)
class Photonflow:
    """The command, with a folder for its frames and its results."""

    binary: str
    folder: Path

    def run(self, *args: object) -> None:
        done = subprocess.run([self.binary, *map(str, args)], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"photonflow {args[0]} failed:\n{done.stderr}")

    def on_frames(self, command: str, *flags: object) -> None:
        self.run(*command.split(), "data.npy", "--dark", "dark.npy", "--device", "cpu", *flags)

    def bench(self, kind: str, table: str, *flags: object) -> list[dict[str, str]]:
        self.on_frames(f"bench {kind}", "--output-dir", ".", "--repeats", 1, *flags)
        with (self.folder / table).open(newline="") as f:
            return list(csv.DictReader(f))


def trained_finder(darks: Frames, size: int) -> Any:
    finder = aare.ClusterFinder(darks.shape[1:], cluster_size=(size, size), min_pedestal_samples=len(darks))
    for dark in darks:
        finder.push_pedestal_frame(dark)
    return finder


def finder_rate(finder: Any, frames: Frames) -> float:
    """Frames a second. The clusters are taken after each frame, which keeps aare's buffer small."""
    start = time.perf_counter()
    for frame in frames:
        finder.find_clusters(frame)
        finder.steal_clusters(realloc_same_capacity=True)
    return len(frames) / (time.perf_counter() - start)


def histogram_rate(frames: NDArray[np.float64], threads: int) -> float:
    """Frames a second in a second pass, once the counts' pages have been touched."""
    _, rows, cols = frames.shape
    lo, hi = RAW_RANGE
    histogram = aare.PixelHistogram_u32(rows=rows, cols=cols, n_bins=BINS, xmin=lo, xmax=hi, n_threads=threads)
    for _ in range(2):
        start = time.perf_counter()
        for frame in frames:
            histogram.fill_async(frame)
        histogram.flush()
    return len(frames) / (time.perf_counter() - start)


def compare_rates(ours: Photonflow, darks: Frames, data: Frames, threads: list[int], rounds: int) -> None:
    finders = {size: trained_finder(darks, size) for size in SIZES}
    few = data[:200]  # aare's rate does not depend on the length of the run
    doubles = few.astype(np.float64)  # all that its histogram takes; the conversion is not timed
    flags = ("--frames", len(data), "--threads", ",".join(map(str, threads)))
    theirs: dict[tuple[str, int], list[float]] = defaultdict(list)
    mine: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for size, finder in finders.items():
            work = f"finder {size}x{size}"
            finder_rate(finder, few[:WARM_UP])
            rate = finder_rate(finder, few)  # ClusterFinder has one thread
            for row in ours.bench("finder", "throughput.csv", "--paths", "cpu", "--sizes", size, *flags):
                theirs[work, int(row["threads"])].append(rate)
                mine[work, int(row["threads"])].append(float(row["fps"]))
        for n in threads:
            theirs["histogram", n].append(histogram_rate(doubles, n))
        for row in ours.bench("hist", "histogram.csv", "--bins", BINS, *flags):
            if row["mode"] == "raw":
                mine["histogram", int(row["threads"])].append(float(row["fps"]))

    print(f"frames/s, best (worst) of {rounds} rounds; aare's finder has one thread in every row")
    print(f"{'work':<11}{'threads':>8}{'aare':>18}{'photonflow':>18}{'ratio':>8}")
    for key, rates in mine.items():
        a, b = (f"{max(r):.0f} ({min(r):.0f})" for r in (theirs[key], rates))
        print(f"{key[0]:<11}{key[1]:>8}{a:>18}{b:>18}{max(rates) / max(theirs[key]):>8.1f}", flush=True)


def compare_centres(ours: Photonflow, darks: Frames, data: Frames, size: int) -> None:
    ours.on_frames("find", "--size", size, "-o", "ours.clust", "--force")
    finder, cols = trained_finder(darks, size), data.shape[2]
    theirs = mine = both = 0
    with aare.ClusterFile(ours.folder / "ours.clust", (size, size), np.int32) as f:
        for frame, found in zip(data, f.frames(), strict=True):
            finder.find_clusters(frame)
            a, b = (c["y"].astype(int) * cols + c["x"] for c in (np.array(finder.steal_clusters()), np.array(found)))
            theirs, mine, both = theirs + len(a), mine + len(b), both + len(np.intersect1d(a, b))
    print(f"centres {size}x{size}: aare {theirs}, photonflow {mine}, both {both}", end=" ")
    print(f"= {100 * both / theirs:.3f} % of aare's and {100 * both / mine:.3f} % of photonflow's", flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photonflow", type=Path, default=Path(__file__).parent.parent / "build" / "photonflow")
    parser.add_argument("--frames", type=positive, default=2000, help="data frames to simulate (default 2000)")
    parser.add_argument("--rounds", type=positive, default=5, help="default 5")
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2], help="default 1 2")
    args = parser.parse_args()
    if not args.photonflow.is_file():
        parser.error(f"{args.photonflow} is missing: run 'make build', or give --photonflow")

    with tempfile.TemporaryDirectory() as folder:
        ours = Photonflow(str(args.photonflow.resolve()), Path(folder))
        ours.run("simulate", ".", "--format", "npy", "--frames", args.frames)
        darks, data = np.load(ours.folder / "dark.npy"), np.load(ours.folder / "data.npy")
        print(f"aare {importlib.metadata.version('aare')}; {len(darks)} dark frames, data of shape {data.shape}")
        compare_rates(ours, darks, data, sorted(set(args.threads)), args.rounds)
        compare_centres(ours, darks, data, 3)


if __name__ == "__main__":
    main()
