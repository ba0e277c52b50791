"""NumPy reads what the commands write, and they read what it writes."""

import clust
import numpy as np
import pytest


def test_pedestal_archive(photonflow, small, tmp_path):
    photonflow("pedestal", small / "dark.npy", "-o", tmp_path / "p.npz")
    darks, saved = np.load(small / "dark.npy"), np.load(tmp_path / "p.npz")
    for name, want in {"mean": darks.mean(0), "variance": darks.var(0), "noise": darks.std(0)}.items():
        np.testing.assert_allclose(saved[name], want, rtol=1e-12)
    assert (saved["format_version"], saved["frames"], saved["window"]) == (1, 150, 1000)

    np.savez_compressed(tmp_path / "own.npz", mean=saved["mean"], variance=saved["variance"])
    photonflow("find", small / "data.npy", "--pedestal", tmp_path / "own.npz", "-o", tmp_path / "a.clust")
    photonflow("find", small / "data.npy", "--dark", small / "dark.npy", "-o", tmp_path / "b.clust")
    assert (tmp_path / "a.clust").read_bytes() == (tmp_path / "b.clust").read_bytes()


def test_hit_map_and_mask(photonflow, small, tmp_path):
    darks = np.load(small / "dark.npy")
    darks[:, 4, 30] = 16383
    np.save(tmp_path / "dark.npy", darks)
    outputs = ("-o", tmp_path / "a.clust", "--hitmap", tmp_path / "h.npy", "--write-mask", tmp_path / "m.npy")
    photonflow("find", small / "data.npy", "--dark", tmp_path / "dark.npy", *outputs)
    hits = np.zeros(darks.shape[1:], np.uint64)
    for _, records in clust.read(tmp_path / "a.clust"):
        hits[records["y"], records["x"]] += 1
    np.testing.assert_array_equal(np.load(tmp_path / "h.npy"), hits, strict=True)
    assert np.argwhere(np.load(tmp_path / "m.npy")).tolist() == [[4, 30]]


def test_true_photons(small):
    frame, x, y, adu = np.load(small / "truth.npy").T
    assert set(frame) == set(range(140)) and set(adu) == {1200, 1328}
    signal = np.load(small / "data.npy") - np.load(small / "dark.npy").mean(0)
    assert np.median(signal[frame.astype(int), y.astype(int), x.astype(int)]) > 400


@pytest.mark.parametrize(
    "save", [np.asfortranarray, lambda a: a.astype(">u2"), lambda a: a.astype(np.int64)], ids=["fortran", "big", "i8"]
)
def test_convert_writes_what_numpy_would(photonflow, small, tmp_path, save):
    data = np.load(small / "data.npy")
    np.save(tmp_path / "run 1.5 é.npy", save(data))
    np.save(tmp_path / "want.npy", data[3:90])
    photonflow("convert", tmp_path / "run 1.5 é.npy", tmp_path / "got.npy", "--frames", "3:90")
    assert (tmp_path / "got.npy").read_bytes() == (tmp_path / "want.npy").read_bytes()
