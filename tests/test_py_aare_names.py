"""aare's running pedestals and threaded finder, and the names that stay aare's."""

import pickle

import aare
import numpy as np
import photonflow as pf
import pytest

DTYPES = [np.float64, np.float32, np.int16]


@pytest.fixture(scope="module")
def frames():
    """More pixels than one thread takes at a time."""
    return np.random.default_rng(4).normal(4655, 45, (12, 130, 131)).astype(np.uint16)


def assert_same_statistics(ours, theirs, atol=0):
    for name in ("mean", "std"):
        got, want = getattr(ours, name)(), getattr(theirs, name)()
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-6 if got.dtype == np.float32 else 1e-9, atol=atol)


@pytest.mark.parametrize("dtype", DTYPES)
def test_pedestal_equals_aares(frames, dtype):
    ours, theirs = (p.Pedestal(130, 131, 5, dtype) for p in (pf, aare))
    view, threshold = ours.view(), np.full((130, 131), 50, dtype)
    assert_same_statistics(ours, theirs)
    for i, frame in enumerate(frames):
        for pedestal in (ours, theirs):
            pedestal.push_with_threshold(frame, threshold) if i % 3 else pedestal.push(frame)
        assert_same_statistics(ours, theirs)
    assert np.array_equal(frames[0] - ours, frames[0] - theirs) and np.array_equal(view, theirs.mean())
    copies = ours.clone(), pickle.loads(pickle.dumps(ours))
    ours.clear()
    assert not view.any() and not view.flags.writeable
    for copy in copies:
        assert_same_statistics(copy, theirs)


@pytest.mark.parametrize("dtype", DTYPES)
def test_fast_pedestal_equals_aares(frames, dtype, tmp_path):
    np.save(path := tmp_path / "dark.npy", frames)
    theirs, ours = aare.FastPedestal.from_file(path, 4, 2, dtype), pf.FastPedestal(130, 131, 4, dtype)
    for frame in frames[2:]:
        ours.push_ema(frame) if ours.ready else ours.add_init_frame(frame)
    assert_same_statistics(ours, theirs)
    assert_same_statistics(pf.FastPedestal.from_file(path, 4, 2, dtype), theirs)


def test_a_refused_frame_changes_no_pedestal(tmp_path):
    pedestal, ones = pf.Pedestal_i16(1, 2), np.ones((1, 2), np.uint16)
    pedestal.push(ones)
    for frame, message in [([[3, 40000]], "pixel 1 is 40000"), ([[3, 0.5]], "exactly"), ([[3]], "shape")]:
        with pytest.raises((pf.Error, ValueError), match=message):
            pedestal.push(np.array(frame))
    assert pedestal.mean().tolist() == [[1, 1]]
    fast = pf.FastPedestal(1, 2, 1)
    for step in (fast.mean, fast.std, lambda: fast.push_ema(ones)):
        with pytest.raises(pf.Error, match="0 of 1 frames"):
            step()
    fast.add_init_frame(ones)
    with pytest.raises(pf.Error, match="already"):
        fast.add_init_frame(ones)
    np.save(tmp_path / "dark.npy", ones[None])
    with pytest.raises(pf.Error, match="dark.npy: less frames"):
        pf.FastPedestal.from_file(tmp_path / "dark.npy", 2)


def listed(vectors):
    return [(v.frame_number, np.asarray(v).tobytes()) for v in vectors]


def search(package, darks, data, take, **settings):
    """The steps of an aare program."""
    finder = package.ClusterFinderMT(darks.shape[1:], min_pedestal_samples=len(darks), **settings)
    taker = take(finder)
    for frame in darks:
        finder.push_pedestal_frame(frame)
    for number, frame in enumerate(data):
        finder.find_clusters(frame, 10 + 3 * number)
    finder.stop()
    taker.stop()
    return taker


@pytest.mark.filterwarnings("ignore:.*common mode")
def test_threaded_finder_equals_aares(tmp_path):
    """The darks have an exact mean, and so has every quiet pixel, so that neither finder's pedestal moves."""
    darks = np.resize(np.uint16([990, 1010]), (9, 20, 200)).transpose(2, 0, 1).copy()
    data = np.full((7, 9, 20), 1000, np.uint16)
    for i in range(1, 7):
        data[i, i : i + 2, 3 * i] += np.uint16([300, 100 + i])
    want = listed(search(aare, darks, data, aare.ClusterCollector, n_threads=1).steal_clusters())
    assert [len(records) for _, records in want] == [0] + [40] * 6
    assert listed(search(pf, darks, data, pf.ClusterCollector).steal_clusters()) == want
    search(pf, darks, data, lambda finder: pf.ClusterFileSink(finder, tmp_path / "a.clust"))
    assert listed(aare.ClusterFile(tmp_path / "a.clust").frames()) == want


@pytest.mark.filterwarnings("ignore::photonflow.DataWarning")
def test_threaded_finder_loses_no_frame_between_takers(small, tmp_path):
    darks, data = np.load(small / "dark.npy"), np.load(small / "data.npy")
    plain, finder = (make(darks.shape[1:], dtype=np.float32) for make in (pf.ClusterFinder, pf.ClusterFinderMT))
    plain.push_pedestal_frame(darks)
    finder.push_pedestal_frame(darks)
    for number, frame in enumerate(data):
        finder.find_clusters(frame, number)
        if number == 20:
            collector = pf.ClusterCollector(finder)
        if number == 70:
            with pytest.raises(pf.Error, match="already has"):
                pf.ClusterFileSink(finder, tmp_path / "a.clust")
            assert not list(tmp_path.iterdir())
            collector.stop()
    pf.ClusterFileSink(finder, tmp_path / "a.clust").stop()
    got = collector.steal_clusters() + list(pf.ClusterFile(tmp_path / "a.clust").frames())
    assert listed(got) == listed(plain.find_clusters_batched(data))
    assert np.array_equal(finder.pedestal(2), plain.pedestal)


def test_every_name_of_aare_is_here_or_says_where_it_is():
    modules = {"np", "factory", "calibration"}  # that aare's package imports for itself
    absent = [name for name in dir(aare) if name[0] != "_" and name not in modules and not hasattr(pf, name)]
    assert {"Gaussian", "fit", "CtbRawFile"} < set(absent)
    for name in absent:
        with pytest.raises(ImportError, match=f"to aare. Use `from aare import {name}`"):
            exec(f"from photonflow import {name}")
        with pytest.raises(AttributeError, match=f"from aare import {name}"):
            getattr(pf, name)
    with pytest.raises(AttributeError, match="has no attribute 'Cluster4x4i'"):
        print(pf.Cluster4x4i)


def test_typed_names():
    from photonflow._aare import Cluster5x5d, ClusterFinder_Cluster7x7f, ClusterVector_Cluster5x5d, hitmap

    clusters = ClusterVector_Cluster5x5d()
    clusters.push_back(Cluster5x5d(1, 0, np.full(25, 0.5)))
    assert (clusters.fmt, clusters.sum()[0]) == (aare._aare.ClusterVector_Cluster5x5d().fmt, 12.5)
    assert hitmap((1, 2), clusters).tolist() == [[0, 1]]
    finder = ClusterFinder_Cluster7x7f((20, 20), 4)
    assert (finder.nSigma, finder.steal_clusters().item_size()) == (4, 200)


@pytest.mark.parametrize("value", [float("nan"), 1.5])
def test_an_integer_option_is_named_in_its_error(small, value):
    for name, make in {
        "seed": pf.simulate,
        "rows": lambda **option: pf.File(small / "data.npy", **option),
        "batch_size": lambda **option: pf.PixelHistogramCUDA(2, 2, 2, 0, 1, device="cpu", **option),
    }.items():
        with pytest.raises(TypeError, match=f"{name} is {value}, and must be an integer"):
            make(**{name: value})


def test_close_during_the_first_fill_is_not_lost(monkeypatch):
    histogram, call = pf.PixelHistogram(2, 2, 2, 0, 1), pf._histogram.call

    def close_meanwhile(name, **args):
        if name == "histogram.new":  # the fill has closed the first handle, and has not yet got the second
            histogram.close()
        return call(name, **args)

    monkeypatch.setattr(pf._histogram, "call", close_meanwhile)
    with pytest.raises(pf.Error, match="release"):
        histogram.fill_async(np.zeros((2, 2), np.uint16))
