"""JUNGFRAU runs with known photons, and docs/conversion.md in NumPy."""

import json
import struct

import numpy as np

CODES = np.array([0, 0x4000, 0xC000], np.uint16)
PHOTON = 12.4  # keV
FORCED = (0, 1 << 12, 3 << 12)  # in a frame's header


class Detector:
    """A pedestal and a gain for each stage of each pixel."""

    def __init__(self, rows, cols, seed=1, noise=12):
        self.rng, self.noise = np.random.default_rng(seed), noise
        shape = (3, rows, cols)
        self.pedestal = np.array([2500.0, 14000, 14500])[:, None, None] + self.rng.uniform(-300, 300, shape)
        self.gain = np.array([41, -1.44, -0.114])[:, None, None] * self.rng.uniform(0.95, 1.05, shape)

    def words(self, photons, stage=None):
        """Each pixel takes the first stage that holds its charge, unless one is forced."""
        stage = np.digitize(photons, [20, 600]) if stage is None else np.full(photons.shape, stage)
        adc = np.choose(stage, self.pedestal) + photons * PHOTON * np.choose(stage, self.gain)
        adc += self.rng.standard_normal(photons.shape, np.float32) * np.where(stage == 0, self.noise, 0)
        return np.rint(adc).astype(np.uint16) | CODES[stage]

    def darks(self, n, stage):
        return self.words(np.zeros((n, *self.gain.shape[1:])), stage)

    def photons(self, n, mean=1.0, bright=0.02):
        shape = (n, *self.gain.shape[1:])
        photons = self.rng.poisson(mean, shape)
        return np.where(self.rng.random(shape) < bright, self.rng.integers(20, 3000, shape), photons)


def write_raw(master, frames, states=0, numbers=None, roi=None):
    """Write a run as slsReceiver does, with a port for each module, or else one for the whole frame.

    `roi` is a slice of the rows and one of the columns.
    """
    n, rows, cols = frames.shape
    height, width = (512, 1024) if rows % 512 == 0 and cols % 1024 == 0 else (rows, cols)
    down, across = rows // height, cols // width
    described = {
        "Version": 7.2,
        "Detector Type": "Jungfrau",
        "Geometry": {"x": across, "y": down},
        "Image Size in bytes": 2 * height * width,
        "Pixels": {"x": width, "y": height},
        "Max Frames Per File": n,
        "Frames in File": n,
        "Frame Padding": 1,
        "Number of UDP Interfaces": 1,
    }
    if roi:
        limits = roi[1].start, roi[1].stop - 1, roi[0].start, roi[0].stop - 1
        described["Receiver Roi"] = dict(zip(("xmin", "xmax", "ymin", "ymax"), limits, strict=True))
    kept = np.zeros((rows, cols), bool)
    kept[roi or ...] = True
    master.write_text(json.dumps(described))
    states, numbers = np.broadcast_to(states, n), range(1, n + 1) if numbers is None else numbers
    for port in range(down * across):
        x, y = divmod(port, down)
        part = np.s_[y * height : (y + 1) * height, x * width : (x + 1) * width]
        if not kept[part].any():
            continue
        with open(str(master).replace("master_0.json", f"d{port}_f0_0.raw"), "wb") as file:
            for frame, state, number in zip(frames, states, numbers, strict=True):
                fields = number, 0, 128, 0, 10_000 * number, port, y, x, 0, 0xF00 | int(state), 0, 3, 2
                file.write(struct.pack("<QIIQQHHHHIHBB", *fields) + b"\xff" * 16 + bytes(48))
                file.write(frame[part][kept[part]].tobytes())
    return master


def convert(words, pedestal, gain, photon=1.0):
    """Return float32 values, with NaN for a bad reading and inf for a saturated one."""
    stage = np.minimum(words >> 14, 2)
    level = np.rint(np.choose(stage, pedestal) * 2**17) / 2**17
    with np.errstate(divide="ignore", invalid="ignore"):
        factor = (1 / (np.choose(stage, np.where(gain == 0, np.nan, gain)) * photon)).astype(np.float32)
        values = ((words & 0x3FFF) - level).astype(np.float32) * factor
    values[words == 0xC000] = np.inf
    values[(words >> 14 == 2) | (words == 0x4000) | (words == 0xFFFF)] = np.nan
    return values


def unmark(values):
    """Return integers as float64, with their marks as those of floats."""
    if values.dtype.kind == "f":
        return values
    limits = np.iinfo(values.dtype)
    return np.where(values == limits.min, np.nan, np.where(values == limits.max, np.inf, values))


def spread(module):
    """Return a module with its gap pixels, each double pixel repeated, and how many squares that pixel covers."""
    down, across = np.ones(512, int), np.ones(1024, int)
    down[[255, 256]] = across[[255, 256, 511, 512, 767, 768]] = 2
    repeated = [np.repeat(np.repeat(a, down, -2), across, -1) for a in (module, np.outer(down, across))]
    return repeated[0], repeated[1]


def gather(placed):
    """The inverse of a split: add each double pixel's squares."""
    starts = [
        np.delete(np.arange(n), doubled) for n, doubled in ((514, [256, 258]), (1030, [256, 258, 514, 516, 772, 774]))
    ]
    return np.add.reduceat(np.add.reduceat(placed, starts[0], -2), starts[1], -1)
