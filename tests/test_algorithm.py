"""`find` against docs/algorithm.md, stated again in NumPy."""

import numpy as np
import pytest
from algorithm import search
from cures import Cures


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

    want, totals, _ = search(darks, data, Cures(mask), **settings)
    assert len(totals) > 500
    assert (tmp_path / "a.clust").read_bytes() == want
    lo, hi, count, below, above = np.loadtxt(tmp_path / "s.csv", delimiter=",", skiprows=1, unpack=True)
    np.testing.assert_array_equal(np.append(lo, hi[-1]), np.arange(0, 8193, 4))
    np.testing.assert_array_equal(count, np.histogram(totals[totals < 8192], 2048, (0, 8192))[0])
    assert (below.sum(), above.sum()) == ((totals < 0).sum(), (totals >= 8192).sum())
