"""`hist` and `merge` against docs/histogram.md, stated again in NumPy, and against aare."""

import json
from pathlib import Path

import aare
import numpy as np
import pytest
from algorithm import fold, train

COUNT_TYPES = ["uint8", "uint16", "uint32", "uint64"]
AXES = [(10, 0, 100), (41, 3, 167), (7, -0.3, 1.1), (1, 5, 6), (1000, 0.1, 333.3)]


def expected(x, bins, lo, hi, count_type="uint32", mask=None):
    """Returns the counts of values of shape (frames, rows, cols), and the totals below, above and NaN."""
    real = np.float64 if x.dtype == np.float64 else np.float32
    x, lo, hi = x.astype(real), real(lo), real(hi)
    live = np.ones(x.shape[1:], bool) if mask is None else ~mask
    inside = (x >= lo) & (x < hi) & live
    index = np.minimum(((x[inside] - lo) * (real(bins) / (hi - lo))).astype(np.int64), bins - 1)
    counts = np.zeros((*x.shape[1:], bins), np.uint64)
    np.add.at(counts, (*np.nonzero(inside)[1:], index), 1)
    totals = [int((outside & live).sum()) for outside in (x < lo, x >= hi, np.isnan(x))]
    return np.minimum(counts, np.iinfo(count_type).max).astype(count_type), totals


def subtracted(darks, data, n_sigma=3.0, epoch=64, pedestal_window=1000):
    mean, var = train(darks, pedestal_window)
    cut, x = np.floor(n_sigma * np.sqrt(var) * 256), []
    for start in range(0, len(data), epoch or len(data)):
        raw = data[start : start + (epoch or len(data))].astype(np.int64)
        v = raw * 256 - np.floor(mean * 256 + 0.5).astype(np.int64)
        x.append((v / 256).astype(np.float32))
        quiet = np.abs(v) <= cut
        mean, _ = fold(mean, var, quiet.sum(0), (quiet * (raw - np.floor(mean + 0.5))).sum(0), 0, pedestal_window)
    return np.concatenate(x)


def awkward(dtype, bins, lo, hi):
    """Frames with each edge and its neighbours, values that are not finite, and a pixel that fills a uint8."""
    rng, edges = np.random.default_rng(bins), np.linspace(lo, hi, bins + 1)
    pool = np.concatenate([edges, rng.uniform(lo - (hi - lo) / 4, hi + (hi - lo) / 4, 200)])
    if dtype == "uint16":
        pool = np.concatenate([pool.clip(0), pool.clip(1) - 1, pool.clip(0) + 1, [0, 65535]]).astype(dtype)
    else:
        pool, special = pool.astype(dtype), np.array([np.nan, np.inf, -np.inf, -0.0, 1e30, -1e30], dtype)
        pool = np.concatenate([pool, np.nextafter(pool, np.inf), np.nextafter(pool, -np.inf), special])
    frames = rng.permutation(np.resize(pool, 300 * 5 * 11)).reshape(300, 5, 11)
    frames[:, 2, 3] = np.ceil(lo)
    return frames


@pytest.fixture
def hist(photonflow, tmp_path):
    """Runs hist on an array, and returns the counts and the sidecar."""

    def run(frames, *flags, name="h.npy"):
        np.save(tmp_path / "frames.npy", frames)
        photonflow("hist", tmp_path / "frames.npy", "-o", tmp_path / name, *flags)
        return load(tmp_path / name)

    return run


def load(path):
    return np.load(path), json.loads(Path(f"{path}.json").read_text())


def check(got, want):
    np.testing.assert_array_equal(got[0], want[0], strict=True)
    assert [got[1][key] for key in ("below", "above", "nan")] == want[1]


def aares(frames, bins, lo, hi, count_type):
    kind = getattr(aare, f"PixelHistogram_u{count_type[4:]}")
    h = kind(rows=frames.shape[1], cols=frames.shape[2], n_bins=bins, xmin=lo, xmax=hi)
    for frame in frames.astype(np.float64):
        h.fill_async(frame)
    return h.values()


@pytest.mark.parametrize("axis", AXES, ids=str)
@pytest.mark.parametrize("count_type", COUNT_TYPES)
@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_raw_values(hist, dtype, count_type, axis):
    bins, lo, hi = axis
    frames = awkward(dtype, *axis)
    got = hist(frames, "--bins", bins, "--range", f"{lo}:{hi}", "--count-type", count_type)
    check(got, expected(frames, *axis, count_type))
    assert got[0][2, 3].max() == min(300, np.iinfo(count_type).max)
    assert ("saturated_counts" in [w["code"] for w in got[1]["warnings"]]) == (count_type == "uint8")


@pytest.mark.parametrize("count_type", COUNT_TYPES)
@pytest.mark.parametrize(
    "settings", [{}, {"epoch": 0}, {"n_sigma": 1.0}, {"epoch": 7, "pedestal_window": 40}, {"epoch": 1}], ids=str
)
def test_values_less_a_pedestal(hist, small, tmp_path, settings, count_type):
    darks, data = np.load(small / "dark.npy"), np.tile(np.load(small / "data.npy"), (3, 1, 1))
    mask = np.random.default_rng(1).random(data.shape[1:]) < 0.05
    np.save(tmp_path / "mask.npy", mask)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    inputs = ("--dark", small / "dark.npy", "--mask", tmp_path / "mask.npy", "--count-type", count_type)
    got = hist(data, "--bins", 300, "--range", "-30:870", *inputs, *flags)
    check(got, expected(subtracted(darks, data, **settings), 300, -30, 870, count_type, mask))
    assert min(got[1]["below"], got[1]["above"]) > 0
    assert got[1]["settings"]["pedestal"] == ("fixed" if settings.get("epoch") == 0 else "tracked")


@pytest.mark.parametrize("count_type", COUNT_TYPES)
def test_more_frames_than_16_bits_count(hist, count_type):
    frames = np.full((70_000, 1, 3), 7, np.uint16)
    frames[::2, 0, 1], frames[:, 0, 2] = 2, 99
    got = hist(frames, "--bins", 8, "--range", "0:8", "--count-type", count_type)
    check(got, expected(frames, 8, 0, 8, count_type))
    assert got[0][0, 0, 7] == min(70_000, np.iinfo(count_type).max)
    np.testing.assert_array_equal(got[0], aares(frames, 8, 0, 8, count_type), strict=True)


@pytest.mark.parametrize("axis", AXES, ids=str)
@pytest.mark.parametrize("count_type", COUNT_TYPES)
def test_aare_counts_the_same(hist, count_type, axis):
    bins, lo, hi = axis
    frames = awkward("float64", *axis)
    counts, _ = hist(frames, "--bins", bins, "--range", f"{lo}:{hi}", "--count-type", count_type)
    # What aare does with NaN is not defined. Ours is in no bin, as an infinity is.
    theirs = aares(np.where(np.isnan(frames), np.inf, frames), *axis, count_type)
    np.testing.assert_array_equal(counts, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_aare_counts_narrower_frames_the_same(hist, dtype):
    """aare's arithmetic is float64, so the two agree where float32 is exact."""
    frames = awkward(dtype, 64, 0, 256)
    counts, _ = hist(frames, "--bins", 64, "--range", "0:256")
    np.testing.assert_array_equal(counts, aares(np.nan_to_num(frames, nan=-1), 64, 0, 256, "uint32"), strict=True)


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
def test_the_sidecar_has_the_exact_axis(hist, small, dtype):
    frames = (np.load(small / "data.npy") / (1 if dtype == "uint16" else 7e3)).astype(dtype)
    got = hist(frames, "--bins", 123)
    axis = got[1]["axis"]
    check(got, expected(frames, 123, axis["lo"], axis["hi"]))
    assert axis["lo"] == float(np.dtype(axis["dtype"]).type(axis["lo"]))
    assert got[0].sum() > 0.999 * frames.size


def test_find_fills_the_same_histogram(photonflow, small, tmp_path):
    darks, data = np.load(small / "dark.npy"), np.load(small / "data.npy")
    flags = ("--hist", tmp_path / "f.npy", "--hist-bins", 200, "--hist-range", "-50:950", "--n-sigma", 8, "--epoch", 5)
    photonflow("find", small / "data.npy", "--dark", small / "dark.npy", *flags)
    check(load(tmp_path / "f.npy"), expected(subtracted(darks, data, epoch=5), 200, -50, 950))


@pytest.mark.parametrize("count_type", COUNT_TYPES)
def test_merged_halves_are_the_whole(photonflow, hist, tmp_path, count_type):
    frames = awkward("float32", 7, -0.3, 1.1)
    hist(frames, "--frames", 170, "--bins", 7, "--range", "-0.3:1.1", "--count-type", count_type, name="a.npy")
    hist(frames, "--frames", "170:", "--range-from", tmp_path / "a.npy", "--count-type", count_type, name="b.npy")
    photonflow("merge", "-o", tmp_path / "sum.npy", tmp_path / "a.npy", tmp_path / "b.npy")
    got = load(tmp_path / "sum.npy")
    check(got, expected(frames, 7, -0.3, 1.1, count_type))
    assert got[1]["frames"] == 300


def test_merge_takes_hit_maps_as_numpy_saves_them(photonflow, tmp_path):
    hits = np.arange(12, dtype=np.uint64).reshape(3, 4)
    for name, array in {"c": hits, "fortran": np.asfortranarray(hits), "big": hits.astype(">u8")}.items():
        np.save(tmp_path / f"{name}.npy", array)
    photonflow("merge", *tmp_path.glob("*.npy"), "-o", tmp_path / "sum.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "sum.npy"), 3 * hits, strict=True)
