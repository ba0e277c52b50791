"""The finder of docs/algorithm.md, in NumPy. An epoch's frames are judged all at once."""

import struct

import clust
import numpy as np
from cures import Cleaner, gate_of, level_of


def fold(mean, var, k, s1, s2, window):
    fraction = mean - np.floor(mean + 0.5)
    d1 = s1 - k * fraction
    d2 = s2 - fraction * (s1 + d1)
    step = d1 / window
    return mean + step, np.maximum(var + (d2 - k * var) / window - step * step, 0)


def train(darks, window):
    first = darks[:window].astype(np.int64)
    n, a, q = len(first), first.sum(0), (first * first).sum(0)
    mean, var = a / n, (n * q - a * a) / (n * n)
    for dark in darks[window:]:
        d = dark - np.floor(mean + 0.5)
        mean, var = fold(mean, var, 1, d, d * d, window)
    return mean, var


def train_with(cures, darks, window):
    if not (cures.block or cures.lit_darks):
        return train(darks, window)
    cleaner, cleaned = Cleaner(cures, darks[:64]), []
    for part in np.split(darks, [n for n in (128, *range(256, len(darks), 256)) if n < len(darks)]):
        cleaned.extend(cleaner.clean(part))
        pedestal = train(np.array(cleaned), window)
        cleaner.refine(*pedestal)
    return pedestal


def search(darks, data, cures, size=3, dtype="int32", n_sigma=5.0, epoch=64, pedestal_window=1000, track_noise=False):
    """Returns the bytes of the .clust file, each cluster's total, and the tracked mean and variance."""
    mean, var = train_with(cures, darks, pedestal_window)
    mean, mask = cures.mirror(mean), cures.mask
    (rows, cols), half = mask.shape, size // 2
    out, totals = bytearray(), []
    for start in range(0, len(data), epoch or len(data)):
        raw = data[start : start + (epoch or len(data))].astype(np.int64)
        raw, offsets = cures.subtract(cures.mirror(raw), level_of(mean), gate_of(var))
        v = np.where(mask, 0, raw * 256 - level_of(mean))
        wide = np.pad(v, [(0, 0), (half, half), (half, half)])
        around = np.stack([wide[:, r : r + rows, c : c + cols] for r in range(size) for c in range(size)], axis=-1)
        peak, total = around.max(-1), around.sum(-1)
        cut = n_sigma * np.sqrt(var) * 256
        lit = (peak > np.floor(cut)) | (total > np.floor(cut * size))
        for i, centre in enumerate(lit & (v == peak) & ~mask):
            adu = around[i][centre].reshape(-1, size, size) / 256
            if dtype.startswith("int"):
                adu = np.trunc(adu + np.copysign(0.5, adu)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            records = np.zeros(len(adu), clust.record(size, dtype))
            (records["y"], records["x"]), records["data"] = np.nonzero(centre), adu
            out += struct.pack("<II", start + i, len(records)) + records.view(np.uint8).tobytes()
            totals.extend(total[i][centre] / 256)
        if len(raw) == epoch:
            quiet = ~lit & (v >= -np.floor(cut)) & ~mask
            d = quiet * (raw - np.floor(mean + 0.5))
            mean, tracked = fold(mean, var, quiet.sum(0), d.sum(0), (d * d).sum(0), pedestal_window)
            var = tracked if track_noise else var
            mean = cures.end_epoch(mean, gate_of(var), raw, offsets, pedestal_window)
    return bytes(out), np.array(totals), (cures.mirror(mean), var)
