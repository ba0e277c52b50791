"""Times whole jobs on a GPU host, as the command does them: from raw files in /dev/shm to their outputs there.

    python benchmarks/files.py --photonflow build/photonflow [--earlier OTHER]

It needs 25 GB. Each row has the best of its rounds: the summary's rate, which leaves out the start-up and the last
writes, and the seconds of the whole process. `--earlier` names another build, which takes turns on its jobs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

FIND = "find data_master_0.json --dark dark_master_0.json"


def run(binary: Path, folder: Path, line: str) -> dict[str, Any]:
    """Return the summary of a command, with the seconds that its process took as `wall`."""
    start = time.perf_counter()
    done = subprocess.run([binary, *line.split(), "--json"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{binary} {line} failed:\n{done.stderr}")
    return dict(json.loads(done.stdout), wall=time.perf_counter() - start)


def compare(name: str, line: str, binaries: list[Path], folder: Path, rounds: int) -> None:
    summaries: list[list[dict[str, Any]]] = [[] for _ in binaries]
    for _ in range(rounds):
        for binary, each in zip(binaries, summaries, strict=True):
            each.append(run(binary, folder, line))
            for output in each[-1]["outputs"]:
                (folder / output).unlink()
    cells = [
        f"{max(s['frames_per_second'] for s in each):10.0f}{min(s['wall'] for s in each):7.2f}" for each in summaries
    ]
    print(f"{name:<34}{summaries[0][0]['frames']:>7}", *cells, flush=True)


def moench(binaries: list[Path], folder: Path, frames: int, rounds: int) -> None:
    ours = binaries[:1]
    run(ours[0], folder, f"simulate . --frames {frames} --flats 300 --line Cu --gain-spread 0.04 --drift 0")
    run(ours[0], folder, "eta flat_master_0.json --dark dark_master_0.json --gain gain.npy --energy 6:10 -o eta.npz")
    imaging = "--gain gain.npy --eta eta.npz --image image.npy"
    for device in ("cuda", "cpu"):
        find = f"{FIND} --device {device}"
        compare(f"spectrum, {device}", f"{find} --spectrum s.csv", binaries, folder, rounds)
        compare(f"image, {device}", f"{find} {imaging}", ours, folder, rounds)
        compare(f".clust, 3x3, {device}", f"{find} -o run.clust", binaries, folder, rounds)
    large = f"{FIND} --device cuda --size 9 --frames {frames // 4} -o run.clust"
    compare(".clust, 9x9, cuda", large, binaries, folder, rounds)


def jungfrau(binary: Path, folder: Path, frames: int, rounds: int) -> None:
    run(binary, folder, f"simulate . --detector jungfrau --gain-switching --summed-truth --frames {frames} --darks 200")
    darks, gains = (" ".join(path.name for path in folder.glob(names)) for names in ("dark*master*", "*.bin"))
    for device in ("cuda", "cpu"):
        correct = f"correct data_master_0.json --dark {darks} --gain {gains} --photon-energy 12.4 --device {device}"
        compare(f"JUNGFRAU to a sum, {device}", f"{correct} --image sum.npy", [binary], folder, rounds)
        compare(f"JUNGFRAU to HDF5, int16, {device}", f"{correct} --dtype int16 -o run.h5", [binary], folder, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photonflow", type=Path, required=True, help="the command")
    parser.add_argument("--earlier", type=Path, help="another build of it")
    parser.add_argument("--frames", type=int, default=40_000, help="of MOENCH; JUNGFRAU gets a quarter (default 40000)")
    parser.add_argument("--rounds", type=int, default=3, help="default 3")
    args = parser.parse_args()
    binaries = [path.resolve() for path in (args.photonflow, args.earlier) if path]
    print(f"{'job':<34}{'frames':>7}", *(f"{'frames/s':>10}{'s':>7}" for _ in binaries))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        moench(binaries, Path(folder), args.frames, args.rounds)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        jungfrau(binaries[0], Path(folder), args.frames // 4, args.rounds)


if __name__ == "__main__":
    main()
