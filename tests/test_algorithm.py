"""`find` against docs/algorithm.md, stated again in NumPy."""

import struct

import clust
import numpy as np
import pytest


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


def expected(darks, data, mask, size=3, dtype="int32", n_sigma=5.0, epoch=64, pedestal_window=1000, track_noise=False):
    """Returns the bytes of the .clust file, and each cluster's total. An epoch's frames are judged all at once."""
    mean, var = train(darks, pedestal_window)
    (rows, cols), half = mask.shape, size // 2
    out, totals = bytearray(), []
    for start in range(0, len(data), epoch or len(data)):
        raw = data[start : start + (epoch or len(data))].astype(np.int64)
        v = np.where(mask, 0, raw * 256 - np.floor(mean * 256 + 0.5).astype(np.int64))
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
        if epoch:
            quiet = ~lit & (v >= -np.floor(cut)) & ~mask
            d = quiet * (raw - np.floor(mean + 0.5))
            mean, tracked = fold(mean, var, quiet.sum(0), d.sum(0), (d * d).sum(0), pedestal_window)
            var = tracked if track_noise else var
    return bytes(out), np.array(totals)


@pytest.mark.parametrize(
    "settings",
    [
        *({"size": size} for size in (3, 5, 7, 9)),
        *({"size": 5, "dtype": dtype} for dtype in ("int16", "float32", "float64")),
        {"epoch": 0},
        {"n_sigma": 1.5},
        {"epoch": 7, "pedestal_window": 40},
        {"epoch": 1, "pedestal_window": 100, "track_noise": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("masked", [0, 0.05])
def test_find_equals_the_algorithm(photonflow, small, tmp_path, settings, masked):
    darks, data = np.load(small / "dark.npy"), np.load(small / "data.npy")
    data[5, 10, 10:12] = 50000  # too large for an int16
    mask = np.random.default_rng(1).random(data.shape[1:]) < masked
    np.save(tmp_path / "data.npy", data)
    np.save(tmp_path / "mask.npy", mask)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    inputs = (tmp_path / "data.npy", "--dark", small / "dark.npy", "--mask", tmp_path / "mask.npy")
    photonflow("find", *inputs, *flags, "-o", tmp_path / "a.clust", "--spectrum", tmp_path / "s.csv")

    want, totals = expected(darks, data, mask, **settings)
    assert len(totals) > 500
    assert (tmp_path / "a.clust").read_bytes() == want
    lo, hi, count, below, above = np.loadtxt(tmp_path / "s.csv", delimiter=",", skiprows=1, unpack=True)
    np.testing.assert_array_equal(np.append(lo, hi[-1]), np.arange(0, 8193, 4))
    np.testing.assert_array_equal(count, np.histogram(totals[totals < 8192], 2048, (0, 8192))[0])
    assert (below.sum(), above.sum()) == ((totals < 0).sum(), (totals >= 8192).sum())
