"""Tiny runs, made with NumPy, so that they do not depend on photonflow's simulator."""

import json
import struct

import numpy as np

ROWS, COLS = 9, 19
DARK_FRAMES = 110
DATA_FRAMES = 140  # over two epochs, so that the pedestal moves twice
RAW_FRAMES = 40
FIRST_RAW_NUMBER = 1001

# Each of these gives a warning, and a flag in the mask that is written.
DEAD, NOISY, MASKED = (2, 3), (6, 15), (4, 10)

MASTER = {
    "Version": 7.2,
    "Timestamp": "Thu Jan  1 00:00:00 2026",
    "Detector Type": "Moench",
    "Timing Mode": "auto",
    "Geometry": {"x": 1, "y": 1},
    "Image Size in bytes": 2 * ROWS * COLS,
    "Pixels": {"x": COLS, "y": ROWS},
    "Max Frames Per File": 1000,
    "Frame Discard Policy": "nodiscard",
    "Frame Padding": 1,
    "Total Frames": RAW_FRAMES,
    "Frames in File": RAW_FRAMES,
    "Exptime": "10us",
    "Period": "1ms",
    "Number of UDP Interfaces": 1,
    "Number of rows": ROWS,
}


def write(folder, raw_photons=60):
    """Writes dark.npy, data.npy, mask.npy, and the receiver's run raw_master_0.json."""
    rng = np.random.default_rng(1)
    pedestal = rng.normal(4600, 100, (ROWS, COLS))
    noise = np.full((ROWS, COLS), 20.0)
    noise[DEAD] = 0
    noise[NOISY] = 120

    def frames(count, photons, drift):
        values = rng.normal(pedestal, noise, (count, ROWS, COLS))
        values += np.linspace(0, drift, count)[:, None, None]
        for _ in range(photons):
            frame, row, col = rng.integers((count, ROWS, COLS - 1))
            share = rng.uniform()
            values[frame, row, col] += 1200 * share
            values[frame, row, col + 1] += 1200 * (1 - share)
        return values.round().astype("<u2")

    np.save(folder / "dark.npy", frames(DARK_FRAMES, photons=0, drift=0))
    np.save(folder / "data.npy", frames(DATA_FRAMES, photons=200, drift=30))
    _write_raw(folder, frames(RAW_FRAMES, photons=raw_photons, drift=0))
    mask = np.zeros((ROWS, COLS), np.uint8)
    mask[MASKED] = 1
    np.save(folder / "mask.npy", mask)


def _write_raw(folder, frames):
    (folder / "raw_master_0.json").write_text(json.dumps(MASTER, indent=2) + "\n")
    with open(folder / "raw_d0_f0_0.raw", "wb") as file:
        for number, frame in enumerate(frames, FIRST_RAW_NUMBER):
            # The frame number, a packet count of 1, MOENCH's type, the header's version, and a bit for the packet.
            file.write(struct.pack("<Q4xI30xBBB63x", number, 1, 5, 2, 1))
            file.write(frame.tobytes())
