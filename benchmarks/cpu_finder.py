"""Times the CPU finder at 3×3 against an earlier build, against itself, and against aare.

    python benchmarks/cpu_finder.py --release OLD_PHOTONFLOW

It gives four ratios: one core with AVX2, and with AVX-512, against the earlier build; and all
cores against as many independent finders of one thread, and against aare's ClusterFinderMT with
its best number of threads. The programs take turns, and the median of the rounds counts. All start
from frames in memory, after a warm-up. The machine should be idle.
"""

import argparse
import csv
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FRAMES = 1024  # that are simulated, and that one core searches in a pass
FRAMES_A_THREAD = 512
NO_AVX512 = "cpu.avx512bw=off"

type Frames = NDArray[np.uint16]


def run(folder: str, command: Path, *args: object, godebug: str = "") -> None:
    words = [str(command.resolve()), *map(str, args)]
    env = os.environ | {"GODEBUG": godebug}
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} {args[0]} failed:\n{done.stderr}")


def bench(folder: str, command: Path, *flags: object, godebug: str = "") -> dict[str, float]:
    """Frames a second on each path."""
    fixed = "bench finder data.npy --dark dark.npy --device cpu --paths cpu --sizes 3 --output-dir ."
    run(folder, command, *fixed.split(), *flags, godebug=godebug)
    with Path(folder, "throughput.csv").open(newline="") as f:
        return {row["path"]: float(row["fps"]) for row in csv.DictReader(f)}


def aare_rate(aare: Any, darks: Frames, data: Frames, threads: int) -> float:
    """Frames a second in the better of two passes, after one that warms up."""
    finder = aare.ClusterFinderMT(darks.shape[1:], n_threads=threads, capacity=3000, min_pedestal_samples=len(darks))
    collector = aare.ClusterCollector(finder)
    for dark in darks:
        finder.push_pedestal_frame(dark)
    rates = []
    for _ in range(3):
        finder.sync()
        start = time.perf_counter()
        for frame in data:
            finder.find_clusters(frame)
        finder.sync()
        rates.append(len(data) / (time.perf_counter() - start))
    finder.stop()
    collector.stop()
    return max(rates[1:])


def has_avx512() -> bool:
    info = Path("/proc/cpuinfo")
    return info.exists() and "avx512bw" in info.read_text().split()


def measure(folder: str, args: argparse.Namespace) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = defaultdict(list)
    new, old = args.photonflow, args.release
    one = ("--threads", 1, "--frames", FRAMES, "--repeats", 3)
    many = ("--threads", args.threads, "--frames", FRAMES_A_THREAD * args.threads, "--repeats", 5)
    for _ in range(args.rounds):
        rates["release, one core"].append(bench(folder, old, *one)["cpu"])
        rates["AVX2, one core"].append(bench(folder, new, *one, godebug=NO_AVX512)["cpu"])
        if has_avx512():
            rates["AVX-512, one core"].append(bench(folder, new, *one)["cpu"])
        both = bench(folder, new, *many, "--independent")
        rates["all threads"].append(both["cpu"])
        rates["independent finders"].append(both["independent"])
    rates["release, all threads"].append(bench(folder, old, *many)["cpu"])

    aare = importlib.import_module("aare")
    darks, data = (np.load(Path(folder, name)) for name in ("dark.npy", "data.npy"))
    for threads in sorted({max(args.threads - spare, 1) for spare in (0, 2, 4)}):
        rates[f"aare, {threads} threads"].append(aare_rate(aare, darks, data, threads))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--release", type=Path, required=True, help="the earlier build's command")
    parser.add_argument("--photonflow", type=Path, default=Path("build/photonflow"))
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="default all cores")
    parser.add_argument("--rounds", type=int, default=3, help="default 3")
    args = parser.parse_args()
    if args.threads < 2 or args.rounds < 1:
        parser.error("it needs at least 2 threads and 1 round")
    for command in args.release, args.photonflow:
        if not command.is_file():
            parser.error(f"{command} is missing")

    with tempfile.TemporaryDirectory() as folder:
        flags = ("--format", "npy", "--darks", 200, "--frames", FRAMES)
        run(folder, args.photonflow, "simulate", ".", *flags)
        rates = measure(folder, args)

    middle = {name: statistics.median(values) for name, values in rates.items()}
    print(f"{'frames/s':<24}{'median':>8}  rounds")
    for name, values in rates.items():
        print(f"{name:<24}{middle[name]:>8.0f} ", *(f"{value:.0f}" for value in values))
    best_aare = max((name for name in middle if name.startswith("aare")), key=middle.__getitem__)
    print(f"\nratios, with {args.threads} threads")
    for ours, theirs in (
        ("all threads", "independent finders"),
        ("all threads", best_aare),
        ("AVX2, one core", "release, one core"),
        ("AVX-512, one core", "release, one core"),
    ):
        ratio = f"{middle[ours] / middle[theirs]:.2f}" if ours in middle else "no AVX-512 here"
        print(f"{ours + ' / ' + theirs:<40}{ratio}")


if __name__ == "__main__":
    main()
