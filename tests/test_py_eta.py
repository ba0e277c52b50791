"""Clusters, etas, reductions and the interpolator, against aare's and against known answers."""

import aare
import numpy as np
import photonflow as pf
import pytest

pytestmark = pytest.mark.filterwarnings("error::photonflow.DataWarning")

KNOWN = [1, 2, 3, 40, 100, 60, 7, 30, 20]
KINDS = {"eta2": "", "full_eta2": "_full_eta2", "eta3": "_eta3", "cross_eta3": "_cross_eta3"}
FORMATS = [(size, dtype) for size in (2, 3, 5, 7, 9) for dtype in (np.int32, np.float32, np.float64)]
UNIT, ENERGIES = np.linspace(0, 1, 5), np.array([0.0, 1000])


def vector(data, x=10, y=20):
    data = np.asarray(data)
    records = np.zeros(len(data), [("x", int), ("y", int), ("data", data.dtype, data.shape[1:])])
    records["x"], records["y"], records["data"] = x, y, data
    return pf.ClusterVector.from_array(records, 7)


def noisy(size, dtype, n=500):
    """Clusters with one largest value. Those of integers have equal sums and sums of 0."""
    rng = np.random.default_rng(size)
    data = rng.integers(-4, 5, (n, size, size)) if np.dtype(dtype).kind == "i" else rng.normal(0, 1, (n, size, size))
    row, col = rng.integers(0, 2, (2, n)) if size == 2 else (size // 2, size // 2)
    data[np.arange(n), row, col] = 7
    return vector(data.astype(dtype), rng.integers(0, 400, n), rng.integers(0, 400, n))


def flat_field(n, seed):
    """Clusters of Gaussian clouds with noise, and the true places of the photons."""
    rng = np.random.default_rng(seed)
    places = rng.random((2, n))
    shares = np.exp(-0.5 * ((np.arange(-0.5, 2) - places[..., None]) / 0.45) ** 2)
    shares /= shares.sum(axis=2, keepdims=True)
    data = 800 * shares[1][:, :, None] * shares[0][:, None, :] + rng.normal(0, 2, (n, 3, 3))
    return vector(data.astype(np.float32)), places + [[10], [20]]


def counts_of(etas, edges):
    return np.ascontiguousarray(np.histogramdd((etas["x"], etas["y"], etas["sum"]), edges)[0])


@pytest.mark.parametrize(
    ("kind", "want"),
    [
        ("eta2", (3 / 8, 3 / 13, 3, 210)),
        ("full_eta2", (80 / 210, 50 / 210, 3, 210)),
        ("eta3", (35 / 263, 51 / 263, 0, 263)),
        ("cross_eta3", (1 / 10, 28 / 132, 0, 263)),
    ],
)
def test_known_etas(kind, want):
    calculate = getattr(pf, f"calculate_{kind}")
    wide = pf.Cluster(10, 20, np.pad(np.reshape(KNOWN, (3, 3)), 1, constant_values=9), (5, 5), np.int16)
    for cluster in (pf.Cluster(10, 20, KNOWN), aare.Cluster(10, 20, np.array(KNOWN)), wide):
        eta = calculate(cluster=cluster)
        assert (type(eta), eta.x, eta.y, eta.c, eta.sum) == (pf.Etai, *want)


@pytest.mark.parametrize(("size", "dtype"), [*FORMATS, (3, np.int16)])
def test_etas_and_reductions_equal_aares(size, dtype):
    ours = noisy(size, dtype)
    theirs = ours.to_aare()
    assert theirs.frame_number == 7 and np.asarray(theirs).tobytes() == np.asarray(ours).tobytes()
    for kind in list(KINDS)[: 4 if size == 3 else 2]:
        got, want = getattr(pf, f"calculate_{kind}")(ours), getattr(aare, f"calculate_{kind}")(theirs)
        assert got.tolist() == want.tolist()
        assert got.dtype == want.dtype or dtype == np.int16
    for name in ["reduce_to_2x2"] * (dtype != np.int16) + ["reduce_to_3x3"] * (size > 3):
        got, want = getattr(pf, name)(ours), getattr(aare, name)(theirs)
        assert np.array_equal(got, np.asarray(want)) and got.frame_number == 7


def test_sums_do_not_wrap():
    large = pf.Cluster(1, 1, np.full(9, 30000), dtype=np.int16)
    assert pf.calculate_eta3(large).sum == 270000
    assert pf.reduce_to_2x2(large).data.dtype == np.int16
    with pytest.raises(pf.Error, match="cluster 0, 4294967296, does not fit int32"):
        pf.calculate_eta2(pf.Cluster(1, 1, np.full(9, 1 << 30)))
    for refused in (pf.calculate_eta3, pf.reduce_to_3x3):
        with pytest.raises(pf.Error, match="2×2"):
            refused(noisy(2, np.int32))


@pytest.mark.parametrize("kind", KINDS)
def test_a_flat_field_becomes_uniform_and_unbiased(kind):
    (training, _), (clusters, truth) = flat_field(100_000, 1), flat_field(100_000, 2)
    limits = (-0.1, 1.1) if "eta2" in kind else (-0.6, 0.6)
    edges = [np.linspace(*limits, 61), np.linspace(*limits, 61), ENERGIES]
    counts = counts_of(getattr(pf, f"calculate_{kind}")(training), edges)
    ours, theirs = pf.Interpolator(counts, *edges), aare.Interpolator(*edges)
    theirs.rosenblatttransform(counts)
    assert np.allclose(ours.get_ietax(), theirs.get_ietax()) and np.allclose(ours.get_ietay(), theirs.get_ietay())

    got = getattr(ours, f"interpolate{KINDS[kind]}")(clusters)
    want = getattr(theirs, f"interpolate{KINDS[kind]}")(clusters.to_aare())
    assert got.dtype == want.dtype and np.array_equal(got["energy"], want["energy"])
    for axis, true in zip("xy", truth, strict=True):
        assert abs(np.mean(got[axis] - true)) < 0.003 and np.std(got[axis] - true) < 0.02
        assert 0 <= np.min(want[axis] - got[axis]) + 1e-9 < np.max(want[axis] - got[axis]) < 0.08  # within a bin
    image = np.histogram2d(got["x"] % 1, got["y"] % 1, 8)[0]
    assert image.std() / image.mean() < 0.05  # chance gives 0.036

    etas = getattr(pf, f"calculate_{kind}")(clusters)
    assert np.array_equal(ours.interpolate(clusters, etas), got)
    for i in range(12):  # alone, a corner of 0 does not tell the kind
        eta = getattr(pf, f"calculate_{kind}")(clusters[i])
        assert ours.interpolate(clusters[i : i + 1], [eta])[0] == got[i]


def test_known_positions():
    counts = np.zeros((2, 2, 2))
    counts[:, :, 0], counts[:, :, 1] = 1, [[1, 0], [1, 2]]
    interpolator = pf.Interpolator(counts, [0, 0.2, 1], [0, 0.5, 1], [0, 100, 300])
    assert interpolator.transform_eta_values(pf.Etad(0.1, 0.25, sum=100)) == (0.25, 0.25)
    assert interpolator.transform_eta_values(pf.Etad(0.6, 0.75, sum=101)) == pytest.approx((0.625, 2 / 3))
    cluster = vector(np.int32(KNOWN).reshape(1, 3, 3))
    x, y = 0.25 + 0.75 * 0.175 / 0.8, 6 / 13 / 3
    assert interpolator.interpolate(cluster)[0].item() == pytest.approx((10.5 + x, 20.5 + y, 210))
    offsets = interpolator.interpolate(cluster, pf.calculate_eta2(cluster), corners=False)
    assert offsets[0].item() == pytest.approx((10 + x, 20 + y, 210))


def test_a_stored_square_is_placed_as_its_cluster_was():
    data = np.random.default_rng(3).integers(0, 6, (2000, 3, 3), np.int32)
    data[:, 1, 1] = 5  # many have a second largest value
    clusters, interpolator = vector(data), pf.Interpolator(np.ones((4, 4, 1)), UNIT, UNIT, ENERGIES)
    stored = pf.reduce_to_2x2(clusters)
    want = interpolator.interpolate_full_eta2(clusters)
    for axis in "xy":
        assert np.allclose(interpolator.interpolate_full_eta2(stored)[axis], want[axis])
    assert 100 < np.count_nonzero(np.asarray(stored)["x"] != 10) < 1000


def test_etas_outside_the_tables_lose_no_batch():
    interpolator = pf.Interpolator(np.ones((4, 4, 2)) * [1, 0], UNIT, UNIT, [10, 100, 200])
    values = [(0.5, 0.5, 50), (1.5, -1, 50), (0.5, 0.5, 9), (0.5, 0.5, 201), (np.nan, 0.5, 50), (0.5, 0.5, 150)]
    with pytest.warns(pf.DataWarning) as seen:
        photons = interpolator.interpolate(vector(np.ones((6, 3, 3))), [pf.Etad(x, y, sum=s) for x, y, s in values])
    nowhere = [np.nan] * 3
    assert np.array_equal([photons["x"], photons["y"]], [[10.5, 11, *nowhere, 10], [20.5, 20, *nowhere, 20]], True)
    assert interpolator.outside() == {"eta": 1, "energy": 2, "nan": 1, "empty": 1}
    assert [w.message.code for w in seen] == ["unplaced_photons", "eta_outside", "empty_eta_table"]


def test_the_counts_may_be_a_histogram():
    import boost_histogram as bh

    counts = bh.Histogram(bh.axis.Regular(4, 0, 1), bh.axis.Regular(4, 0, 1), bh.axis.Regular(1, 0, 1000))
    counts.fill([0.1, 0.3, 0.3, 0.9, 7], 0.6, 5)
    interpolator = pf.Interpolator(counts, *(axis.edges for axis in counts.axes))
    assert interpolator.transform_eta_values(pf.Etai(0.5, 0.625)) == (0.75, 0.5)
    assert interpolator.transform_eta_values(pf.Etai(0.7, 0.625)) == (0.75, 0.5)  # an x with no counts


def test_an_interpolator_refuses():
    ones, clusters = np.ones((4, 4, 1)), noisy(3, np.int32)
    with pytest.raises(pf.Error, match="no tables"):
        pf.Interpolator(UNIT, UNIT, ebins=ENERGIES).interpolate(clusters)
    with pytest.raises(pf.Error, match="500 clusters and 1 etas"):
        pf.Interpolator(ones, UNIT, UNIT, ENERGIES).interpolate(clusters, [pf.Etai()])
    for counts, edges, message in [(ones, UNIT[::-1], "ybins"), (ones, UNIT[1:], "shape"), (-ones, UNIT, "negative")]:
        with pytest.raises(ValueError, match=message):
            pf.Interpolator(counts, UNIT, edges, ENERGIES)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_a_vector_is_indexed_like_its_array(dtype):
    clusters = noisy(3, dtype, 20)
    records = np.array(clusters)
    for key in (slice(3, 9), slice(None, None, -3), slice(5, 2), records["x"] > 200, [4, 4, -1], []):
        chosen = clusters[key]
        assert np.array_equal(chosen, records[key]) and chosen.frame_number == 7
        assert np.array_equal(chosen.sum(), clusters.sum()[key])
        assert not np.shares_memory(chosen, clusters)
        assert np.array_equal(np.asarray(chosen.to_aare()), records[key])
    copy = pf.ClusterVector(dtype=dtype)
    for cluster in clusters:
        copy.push_back(cluster)
    assert np.array_equal(copy, records)
    assert (clusters[-1].x, clusters[np.int8(2)].data.tolist()) == (records["x"][-1], records["data"][2].tolist())
    for key, error in [(20, IndexError), (np.ones(3, bool), IndexError), (None, IndexError), ("x", TypeError)]:
        with pytest.raises(error):
            clusters[key]


def test_a_cluster_equals_aares():
    ours, theirs = pf.Cluster(3, 4, KNOWN), aare.Cluster(3, 4, np.array(KNOWN))
    assert (repr(ours), ours.max_sum_2x2()) == (repr(theirs), theirs.max_sum_2x2())
    assert repr(pf.calculate_eta2(ours)) == repr(aare.calculate_eta2(theirs))
    for x, data, message in [(3, KNOWN[1:], "9 values"), (3, np.full(9, 0.5), "exactly"), (-1, KNOWN, "x and y")]:
        with pytest.raises(ValueError, match=message):
            pf.Cluster(x, 4, data)
    with pytest.raises(TypeError, match="Cluster3x3i cannot join Cluster3x3f"):
        pf.ClusterVector(dtype=np.float32).push_back(ours)
