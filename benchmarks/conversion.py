"""Times the conversion of 512x1024 frames to keV on one core, beside aare's `apply_calibration`.

    make bench-aare

A tenth of the pixels have switched, at random. The programs take turns, and the best round of each counts. The first
two rows are whole calls that return the frames in a new array. The third is the rate of the job that only sums them.
`go test -bench Convert ./internal/gains` times the conversion alone, from frames in memory to frames in memory.
"""

import importlib
import time
import warnings

import numpy as np
import photonflow

FRAMES, ROUNDS = 256, 5
SHAPE = (512, 1024)

aare = importlib.import_module("aare")


def main() -> None:
    rng = np.random.default_rng(1)
    spread = rng.uniform(0.97, 1.03, (3, *SHAPE)).astype(np.float32)
    pedestal = np.array([3000, 14000, 15000], np.float32)[:, None, None] * spread
    gain = np.array([41, -1.44, -0.114], np.float32)[:, None, None] * spread
    codes = rng.choice(np.array([0, 0x4000, 0xC000], np.uint16), (32, *SHAPE), p=[0.9, 0.05, 0.05])
    raw = np.tile(rng.integers(3000, 12000, codes.shape, np.uint16) | codes, (FRAMES // 32, 1, 1))
    warnings.simplefilter("ignore")

    rates: dict[str, list[float]] = {"aare": [], "photonflow": [], "to a sum": []}
    for _ in range(ROUNDS):
        start = time.perf_counter()
        for first in range(0, FRAMES, 32):
            theirs = aare.apply_calibration(raw[first : first + 32], pd=pedestal, cal=gain, n_threads=1)
        middle = time.perf_counter()
        ours = photonflow.correct(raw, pedestal=pedestal, gain=gain, layout="raw", device="cpu", threads=1)
        rates["aare"].append(FRAMES / (middle - start))
        rates["photonflow"].append(FRAMES / (time.perf_counter() - middle))
        np.testing.assert_allclose(ours.frames[-32:], theirs, rtol=1e-6)
        summed = photonflow.correct(
            raw, pedestal=pedestal, gain=gain, layout="raw", device="cpu", threads=1, keep_frames=False
        )
        rates["to a sum"].append(summed.stats["frames_per_second"])

    print(f"frames/s, best (worst) of {ROUNDS} rounds, and the ratio")
    for name, each in rates.items():
        print(f"{name:<16}{max(each):8.0f} ({min(each):.0f}){max(each) / max(rates['aare']):8.1f}")


if __name__ == "__main__":
    main()
