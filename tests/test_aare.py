"""The command against aare, the peer whose files it shares."""

import aare
import clust
import numpy as np
import pytest

FORMATS = [(3, "int16"), *((size, dtype) for size in (3, 5, 7, 9) for dtype in ("int32", "float32", "float64"))]


def trained(darks, **settings):
    finder = aare.ClusterFinder(darks.shape[1:], min_pedestal_samples=len(darks), **settings)
    for dark in darks:
        finder.push_pedestal_frame(dark)
    return finder


@pytest.mark.parametrize("shape", [("moench", 400, 400), ("jungfrau", 512, 1024), ("jungfrau", 1024, 1024)], ids=str)
def test_aare_reads_simulated_runs(photonflow, tmp_path, shape):
    detector, rows, cols = shape
    settings = ("--detector", detector, "--rows", rows, "--cols", cols, "--darks", 2, "--frames", 3)
    runs = photonflow("simulate", tmp_path / "raw", *settings)
    arrays = photonflow("simulate", tmp_path / "npy", *settings, "--format", "npy")
    for name in ("dark", "data"):
        want = np.load(arrays[name])
        with aare.File(runs[name]) as f:
            assert f.total_frames == len(want)
            np.testing.assert_array_equal(f.read_n(len(want)), want, strict=True)


@pytest.mark.parametrize(("size", "dtype"), FORMATS)
def test_aare_reads_our_clusters(photonflow, small, tmp_path, size, dtype):
    path = tmp_path / "a.clust"
    settings = ("--size", size, "--dtype", dtype, "--frames", "20:")
    summary = photonflow("find", small / "data.npy", "--dark", small / "dark.npy", *settings, "-o", path)
    with aare.ClusterFile(path, (size, size), np.dtype(dtype).type) as f:
        frames = [(v.frame_number, np.array(v)) for v in f.frames()]
    assert [number for number, _ in frames] == list(range(20, 140))
    assert sum(len(records) for _, records in frames) == summary["clusters"] > 0

    # What aare sees in the middle of a record is that pixel of the frame, less its pedestal and the drift.
    signal = np.load(small / "data.npy") - np.load(small / "dark.npy").mean(0)
    for (number, theirs), (_, ours) in zip(frames, clust.read(path, size, dtype), strict=True):
        values = theirs["data"].reshape(-1, size, size)
        np.testing.assert_array_equal(values, ours["data"], strict=True)
        np.testing.assert_allclose(values[:, size // 2, size // 2], signal[number, theirs["y"], theirs["x"]], atol=3)


@pytest.mark.parametrize(("size", "dtype"), [(2, "int32"), (2, "float64"), *FORMATS])
def test_we_read_aares_clusters(photonflow, small, tmp_path, size, dtype):
    path, kind, total = tmp_path / "a.clust", np.dtype(dtype).type, 0
    finder = trained(np.load(small / "dark.npy"), cluster_size=(max(size, 3),) * 2, dtype=kind)
    with aare.ClusterFile(path, (size, size), kind, mode="w") as f:
        for number, frame in enumerate(np.load(small / "data.npy"), 1000):
            finder.find_clusters(frame, number)
            found = finder.steal_clusters()
            if size == 2:
                found = aare.reduce_to_2x2(found)
                found.frame_number = number
            f.write_frame(found)
            total += found.size
    info = photonflow("info", path, "--size", size, "--dtype", dtype)
    assert (info["frames"], info["first_frame_number"], info["last_frame_number"]) == (140, 1000, 1139)
    assert info["clusters"] == total > 0


def test_aares_centres_are_ours(photonflow, tmp_path):
    runs = photonflow("simulate", tmp_path, "--format", "npy", "--rows", 100, "--cols", 100, "--frames", 1500)
    summary = photonflow("find", runs["data"], "--dark", runs["dark"], "-o", tmp_path / "a.clust")
    finder, theirs, shared = trained(np.load(runs["dark"])), 0, 0
    for frame, (_, ours) in zip(np.load(runs["data"]), clust.read(tmp_path / "a.clust"), strict=True):
        finder.find_clusters(frame)
        found = np.array(finder.steal_clusters())
        theirs += len(found)
        shared += np.isin(found["y"] * 100 + found["x"], ours["y"] * 100 + ours["x"]).sum()
    print(f"{shared} of aare's {theirs} centres are among our {summary['clusters']}")
    assert theirs > 100_000
    assert shared >= 0.999 * theirs
    assert shared >= 0.999 * summary["clusters"]
    assert summary["warnings"] == []
