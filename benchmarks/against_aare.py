"""Times aare beside photonflow on the CPU, on the same simulated frames, and compares their clusters' centres.

    make bench-aare

aare, our command and our Python package take turns and the best round of each counts, so that other work on the
machine favours none. All start from frames in memory, after a warm-up; training and reading files are not timed.

With a GPU it then times the Python package beside `photonflow bench`, and the export of a frame to a ring.
"""

import argparse
import csv
import importlib.metadata
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import photonflow
from numpy.typing import NDArray
from photonflow import link
from photonflow._executable import command
from photonflow._native import call

SIZES = (3, 9)
BINS = 1000
RAW_RANGE = (0, 16384)  # that of `photonflow bench hist`
WARM_UP = 20  # frames
BATCH = 2000  # frames in a call, as in `photonflow bench`
GPU_FRAMES, GPU_PASSES = 6000, 5

type Frames = NDArray[np.uint16]


@dataclass(frozen=True)
class Photonflow:
    """The command, with a folder for its frames and its results."""

    binary: str
    folder: Path
    device: str = "cpu"

    def run(self, *args: object) -> None:
        done = subprocess.run([self.binary, *map(str, args)], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"photonflow {args[0]} failed:\n{done.stderr}")

    def on_frames(self, command: str, *flags: object) -> None:
        self.run(*command.split(), "data.npy", "--dark", "dark.npy", "--device", self.device, *flags)

    def bench(self, kind: str, table: str, *flags: object) -> list[dict[str, str]]:
        self.on_frames(f"bench {kind}", "--output-dir", ".", "--repeats", 1, *flags)
        with (self.folder / table).open(newline="") as f:
            return list(csv.DictReader(f))


def trained_finder(package: Any, darks: Frames, size: int, **options: int) -> Any:
    finder = package.ClusterFinder(
        darks.shape[1:], cluster_size=(size, size), min_pedestal_samples=len(darks), **options
    )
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


def batched_rate(finder: photonflow.ClusterFinder, frames: Frames) -> float:
    start = time.perf_counter()
    finder.find_clusters_batched(frames)
    return len(frames) / (time.perf_counter() - start)


def histogram_rate(package: Any, frames: NDArray[Any], threads: int, stack: bool = False) -> float:
    """Frames a second in a second pass, once the counts' pages have been touched."""
    _, rows, cols = frames.shape
    lo, hi = RAW_RANGE
    histogram = package.PixelHistogram_u32(rows=rows, cols=cols, n_bins=BINS, xmin=lo, xmax=hi, n_threads=threads)
    for _ in range(2):
        start = time.perf_counter()
        for part in [frames] if stack else frames:
            histogram.fill_async(part)
        histogram.flush()
    return len(frames) / (time.perf_counter() - start)


def compare_rates(aare: Any, ours: Photonflow, darks: Frames, data: Frames, threads: list[int], rounds: int) -> None:
    finders = {size: trained_finder(aare, darks, size) for size in SIZES}
    few = data[:200]  # aare's rate does not depend on the length of the run
    doubles = few.astype(np.float64)  # all that its histogram takes; the conversion is not timed
    flags = ("--frames", len(data), "--threads", ",".join(map(str, threads)))
    theirs: dict[tuple[str, int], list[float]] = defaultdict(list)
    mine: dict[tuple[str, int], list[float]] = defaultdict(list)
    singly: dict[tuple[str, int], list[float]] = defaultdict(list)
    stacked: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for size, finder in finders.items():
            work = f"finder {size}x{size}"
            finder_rate(finder, few[:WARM_UP])
            rate = finder_rate(finder, few)  # ClusterFinder has one thread
            for row in ours.bench("finder", "throughput.csv", "--paths", "cpu", "--sizes", size, *flags):
                theirs[work, int(row["threads"])].append(rate)
                mine[work, int(row["threads"])].append(float(row["fps"]))
            for n in threads:
                python = trained_finder(photonflow, darks, size, threads=n)
                batched_rate(python, few)
                stacked[work, n].append(batched_rate(python, data))
                singly[work, n].append(finder_rate(python, few))
        for n in threads:
            theirs["histogram", n].append(histogram_rate(aare, doubles, n))
            singly["histogram", n].append(histogram_rate(photonflow, data, n))
            stacked["histogram", n].append(histogram_rate(photonflow, data, n, stack=True))
        for row in ours.bench("hist", "histogram.csv", "--bins", BINS, *flags):
            if row["mode"] == "raw":
                mine["histogram", int(row["threads"])].append(float(row["fps"]))

    print(f"frames/s, best (worst) of {rounds} rounds; aare's finder has one thread in every row")
    print(f"{'work':<11}{'threads':>8}{'aare':>18}{'Go':>18}{'ratio':>8}{'Python, stacks':>18}{'Python, frames':>18}")
    for key, rates in mine.items():
        a, b, c, d = (f"{max(r):.0f} ({min(r):.0f})" for r in (theirs[key], rates, stacked[key], singly[key]))
        print(f"{key[0]:<11}{key[1]:>8}{a:>18}{b:>18}{max(rates) / max(theirs[key]):>8.1f}{c:>18}{d:>18}", flush=True)


def compare_centres(aare: Any, ours: Photonflow, darks: Frames, data: Frames, size: int) -> None:
    ours.on_frames("find", "--size", size, "-o", "ours.clust", "--force")
    finder, cols = trained_finder(aare, darks, size), data.shape[2]
    theirs = mine = both = 0
    with aare.ClusterFile(ours.folder / "ours.clust", (size, size), np.int32) as f:
        for frame, found in zip(data, f.frames(), strict=True):
            finder.find_clusters(frame)
            a, b = (c["y"].astype(int) * cols + c["x"] for c in (np.array(finder.steal_clusters()), np.array(found)))
            theirs, mine, both = theirs + len(a), mine + len(b), both + len(np.intersect1d(a, b))
    print(f"centres {size}x{size}: aare {theirs}, photonflow {mine}, both {both}", end=" ")
    print(f"= {100 * both / theirs:.3f} % of aare's and {100 * both / mine:.3f} % of photonflow's", flush=True)


def median_rate(work: Callable[[Any], object], frames: Any, finish: Callable[[], None] = lambda: None) -> float:
    """Frames a second, timed as `photonflow bench` does: the median pass, after one that is not timed."""
    batches, seconds = [frames[i : i + BATCH] for i in range(0, len(frames), BATCH)], []
    for _ in range(1 + GPU_PASSES):
        start = time.perf_counter()
        for batch in batches:
            work(batch)
        finish()
        seconds.append(time.perf_counter() - start)
    return len(frames) / statistics.median(seconds[1:])


def view_rate(darks: Frames, frames: Frames, device: str) -> float:
    finder = photonflow.ClusterFinderCUDA(darks.shape[1:], (3, 3), n_streams=4, device=device)
    finder.push_pedestal_frame(darks)
    finder.register_input_buffer(frames)
    views = photonflow.find_cluster_views_batched_iter
    rate = median_rate(lambda batch: sum(view.total_clusters for view in views(finder, batch)), frames)
    finder.close()
    return rate


def owned_rate(darks: Frames, frames: Frames, device: str) -> float:
    with photonflow.ClusterFinderCUDA(darks.shape[1:], (3, 3), n_streams=4, device=device) as finder:
        finder.push_pedestal_frame(darks)
        finder.register_input_buffer(frames)
        return median_rate(finder.find_clusters_batched, frames)


def fill_rate(frames: Any, device: str, pin: bool = False) -> float:
    _, rows, cols = frames.shape
    with photonflow.PixelHistogramCUDA(rows, cols, BINS, *RAW_RANGE, np.uint16, device=device) as histogram:
        if pin:
            histogram.register_input_buffer(frames)
        rate = median_rate(histogram.fill_histogram, frames, histogram.flush)
        counted = int(histogram.spectrum().values().sum()) + sum(histogram.outside().values())
    if counted != (1 + GPU_PASSES) * frames.size:
        sys.exit(f"the histogram holds {counted} values of {(1 + GPU_PASSES) * frames.size}")
    return rate


def export_times(cuda: link.GpuAdapter | link.HostAdapter, pause: float, count: int) -> list[float]:
    """Microseconds for the source sync and the export of each 1920x1080 RGBA frame."""
    size, times = 1080 * 1920 * 4, []
    pointer = cuda.malloc(size)
    spec = link.FrameSpec(shm_name=f"photonflow_bench_{os.getpid()}", height=1080, width=1920)
    with link.Exporter.open(spec, policy=link.ExportPolicy(), cuda=cuda) as exporter:
        address = pointer.value or 0
        for _ in range(WARM_UP + count):
            start = time.perf_counter()
            exporter.record_source_sync(0)
            outcome = exporter.export(link.GpuFrame(ptr=address, size=size))
            end = time.perf_counter()
            if outcome != link.FrameOutcome.PUBLISHED:
                sys.exit(f"an export came to {outcome}")
            times.append(1e6 * (end - start))
            while time.perf_counter() < end + pause:
                pass
    cuda.free(pointer)
    return times[WARM_UP:]


def compare_on_gpu(ours: Photonflow, darks: Frames, data: Frames) -> None:
    # The command goes first: it refuses a GPU that this process is using.
    flags = ("--frames", GPU_FRAMES, "--batch", BATCH, "--repeats", GPU_PASSES)
    view, copy = ours.bench("finder", "throughput.csv", "--paths", "view,copy", "--sizes", 3, "--streams", 4, *flags)
    fills = {
        row["path"]: row
        for row in ours.bench("hist", "histogram.csv", "--bins", BINS, "--threads", os.cpu_count(), *flags)
        if (row["mode"], row["dtype"], int(row["n_bins"]), int(row["batch"])) == ("raw", "uint16", BINS, BATCH)
    }

    def report(work: str, go: dict[str, str], python: float) -> None:
        print(f"{work:<22}{float(go['fps']):>10.0f}{python:>10.0f}{python / float(go['fps']):>8.1%}", flush=True)

    frames = data[np.arange(GPU_FRAMES) % len(data)]
    print(f"frames/s on the GPU, median of {GPU_PASSES} passes over {GPU_FRAMES} frames")
    print(f"{'work':<22}{'Go':>10}{'Python':>10}{'share':>8}")
    report("finder 3x3, views", view, view_rate(darks, frames, ours.device))
    report("finder 3x3, owned", copy, owned_rate(darks, frames, ours.device))
    report("histogram, pinned", fills["pinned"], fill_rate(frames, ours.device, pin=True))
    report("histogram, pageable", fills["pageable"], fill_rate(frames, ours.device))
    if importlib.util.find_spec("cupy"):
        resident = importlib.import_module("cupy").asarray(frames)
        report("histogram, from CuPy", fills["resident"], fill_rate(resident, ours.device))
    for pace, pause in ("back to back", 0), ("1 ms apart", 1e-3):
        p50, p99 = np.percentile(export_times(link.GpuAdapter(0), pause, 500), [50, 99])
        print(f"source sync and export, 1920x1080 RGBA, {pace}: p50 {p50:.1f} µs, p99 {p99:.1f} µs", flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photonflow", type=Path, help="the command (default the package's own)")
    parser.add_argument("--gpu-only", action="store_true", help="run only the GPU part, which needs no aare")
    parser.add_argument("--frames", type=positive, default=2000, help="data frames to simulate (default 2000)")
    parser.add_argument("--rounds", type=positive, default=5, help="default 5")
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2], help="default 1 2")
    args = parser.parse_args()
    binary = args.photonflow or Path(command())
    if not binary.is_file():
        parser.error(f"{binary} is missing: run 'make build', or give --photonflow")
    has_gpu = len(call("device.list")) > 1
    if args.gpu_only and not has_gpu:
        parser.error("--gpu-only: there is no GPU")

    with tempfile.TemporaryDirectory() as folder:
        ours = Photonflow(str(binary.resolve()), Path(folder))
        ours.run("simulate", ".", "--format", "npy", "--frames", args.frames)
        darks, data = np.load(ours.folder / "dark.npy"), np.load(ours.folder / "data.npy")
        print(f"{len(darks)} dark frames, data of shape {data.shape}")
        if not args.gpu_only:
            aare = importlib.import_module("aare")
            print(f"aare {importlib.metadata.version('aare')}")
            compare_rates(aare, ours, darks, data, sorted(set(args.threads)), args.rounds)
            compare_centres(aare, ours, darks, data, 3)
        if has_gpu:
            compare_on_gpu(replace(ours, device="cuda"), darks, data)


if __name__ == "__main__":
    main()
