"""Reading frames of 512x1024 from HDF5, beside h5py with hdf5plugin, on one core and on more.

    PYTHONPATH=python python benchmarks/read_hdf5.py [--folder /dev/shm] [--frames 240]

Each figure is the best of several passes over a file in the page cache, in a process of its own that is held to so
many cores. One core is timed in CPU time, and the scaling in wall time. PHOTONFLOW_HDF5 picks photonflow's libhdf5.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import photonflow as pf
from numpy.typing import NDArray

SHAPE, DIFFERENT = (512, 1024), 8


def samples() -> dict[str, tuple[NDArray[Any], bool]]:
    """Return a few frames of each kind, and whether it is packed with bitshuffle and LZ4."""
    rng = np.random.default_rng(0)
    photons = rng.poisson(1, (DIFFERENT, *SHAPE))
    darks = (rng.normal(3000, 300, SHAPE) + rng.normal(0, 12, (DIFFERENT, *SHAPE))).astype(np.uint16)
    return {
        "uint16 darks": (darks, True),
        "int16, 1 photon a pixel": (photons.astype(np.int16), True),
        "int32, 1 photon a pixel": (photons.astype(np.int32), True),
        "uint16 darks, no filter": (darks, False),
    }


def write(path: Path, frames: NDArray[Any], packed: bool, count: int) -> None:
    with h5py.File(path, "w") as file:
        options: Any = hdf5plugin.Bitshuffle() if packed else {}
        data = file.create_dataset("frames", (count, *SHAPE), frames.dtype, chunks=(1, *SHAPE), **options)
        for i in range(count):
            data[i] = frames[i % DIFFERENT]
    with pf.File(path) as ours:
        np.testing.assert_array_equal(ours.read_n(DIFFERENT), frames)


def measure(path: str, passes: int) -> dict[str, list[float]]:
    """Return each reader's frames a second, in CPU time and in wall time. The readers take turns."""
    ours, theirs = pf.File(path), h5py.File(path)["frames"]
    cores = len(os.sched_getaffinity(0))
    batch = 8 if cores == 1 else 30  # under 32 MB, so that malloc gives each batch the memory of the last
    starts = range(0, len(ours) - batch + 1, batch)
    room = np.empty((batch, *SHAPE), theirs.dtype)

    def read_ours(start: int) -> None:
        ours.seek(start)
        ours.read_n(batch)

    readers: dict[str, Callable[[int], object]] = {"photonflow": read_ours}
    if cores == 1:
        readers["h5py slice"] = lambda start: theirs[start : start + batch]
        readers["h5py direct"] = lambda start: theirs.read_direct(room, np.s_[start : start + batch])
    best = {name: [0.0, 0.0] for name in readers}
    for _ in range(passes):
        for name, read in readers.items():
            cpu, wall = time.process_time(), time.perf_counter()
            for start in starts:
                read(start)
            took = time.process_time() - cpu, time.perf_counter() - wall
            best[name] = [max(rate, len(starts) * batch / t) for rate, t in zip(best[name], took, strict=True)]
    return best


def measure_on(cores: int, path: Path, passes: int) -> dict[str, list[float]]:
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    line = [sys.executable, __file__, "--measure", str(path), "--passes", str(passes)]
    rates: dict[str, list[float]] = json.loads(
        subprocess.check_output(line, preexec_fn=lambda: os.sched_setaffinity(0, chosen))
    )
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", help="for the files, of up to 1 MB a frame")
    parser.add_argument("--frames", type=int, default=240)
    parser.add_argument("--passes", type=int, default=7)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.measure, args.passes)))
        return
    most = len(os.sched_getaffinity(0))
    counts = sorted({n for n in (2, 4, 8, 16, most) if 1 < n <= most})
    print("| Frames a second | h5py, 1 core | photonflow, 1 core | ratio |", *(f"{n} cores |" for n in counts))
    print("|---|" + "--:|" * (3 + len(counts)))
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        path = Path(folder, "frames.h5")
        for name, (frames, packed) in samples().items():
            write(path, frames, packed, max(args.frames, 30))
            one = measure_on(1, path, args.passes)
            ours, theirs = one["photonflow"][0], max(one["h5py slice"][0], one["h5py direct"][0])
            more = (f"{measure_on(n, path, args.passes)['photonflow'][1]:.0f} |" for n in counts)
            print(f"| {name} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.1f} |", *more, flush=True)


if __name__ == "__main__":
    main()
