"""File, ClusterVector and ClusterFile of the Python package, against aare's."""

import json
import pickle
import shutil

import aare
import numpy as np
import photonflow as pf
import pytest

SHAPE = (23, 37)
FORMATS = [(3, np.int32), (3, np.int16), (2, np.int32), (5, np.float32), (7, np.float64), (9, np.int32)]


def made(size=3, dtype=np.int32, first=5, seed=0):
    """Frames of random clusters, some of them empty, with ties among their values."""
    rng, frames = np.random.default_rng(seed), []
    for number, n in enumerate([40, 0, 1, 90, 0, 25], first):
        records = np.zeros(n, [("x", int), ("y", int), ("data", dtype, (size, size))])
        records["x"], records["y"] = rng.integers(0, SHAPE[1], n), rng.integers(0, SHAPE[0], n)
        records["data"] = 25 * rng.integers(-3, 6, (n, size, size))
        frames.append(pf.ClusterVector.from_array(records, number))
    return frames


def write(path, frames, mode="w"):
    size, dtype = frames[0].cluster_size_x, np.asarray(frames[0])["data"].dtype
    with pf.ClusterFile(path, (size, size), dtype, mode=mode) as out:
        for frame in frames:
            out.write_frame(frame)
    return path


def listed(vectors):
    return [(v.frame_number, [(r["x"], r["y"], r["data"].tolist()) for r in np.array(v)]) for v in vectors]


def sidecar(path):
    return json.loads(path.with_name(path.name + ".json").read_text())


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir()}


@pytest.mark.parametrize(("size", "dtype"), FORMATS)
def test_vectors_equal_aares(tmp_path, size, dtype):
    frames = made(size, dtype, first=-1)
    with pytest.warns(pf.DataWarning, match="32 bits"):
        path = write(tmp_path / "a.clust", frames)
    theirs = list(aare.ClusterFile(path, (size, size), dtype).frames())
    assert listed(theirs) == listed(frames) == listed(pf.ClusterFile(path).frames())
    for a, b in zip(frames, theirs, strict=True):
        assert (a.size, a.empty(), a.item_size(), a.fmt) == (b.size, b.empty(), b.item_size(), b.fmt)
        assert np.array_equal(a.sum(), b.sum())
        if dtype != np.int16:  # aare's fails
            assert a.sum_2x2().tolist() == b.sum_2x2().tolist()
        assert listed([a(a.sum() > 200)]) == listed([b(b.sum() > 200)])
        assert np.array_equal(pf.hitmap((20, 30), a), aare.hitmap((20, 30), b))
        assert listed([pickle.loads(pickle.dumps(a))]) == listed([b])


def test_push_back_leaves_earlier_arrays_valid():
    v = pf.ClusterVector()
    v.push_back(aare.Cluster(3, 4, np.arange(9, dtype=np.int32)))
    early = np.asarray(v)
    for i in range(1100):
        v.push_back((i, 1, np.full((3, 3), i)))
    assert (early["x"][0], early["y"][0], early["data"].sum()) == (3, 4, 36)
    assert v.sum().tolist() == [36, *range(0, 9900, 9)]
    with pytest.raises(ValueError, match="x and y"):
        v.push_back((70000, 1, np.zeros(9)))


@pytest.mark.parametrize(("size", "dtype"), FORMATS)
@pytest.mark.filterwarnings("ignore:.*loses its fraction")
@pytest.mark.parametrize("cuts", ["", "r", "n", "g", "rng"])
def test_cuts_and_chunks_equal_aares(tmp_path, size, dtype, cuts):
    path, rng = write(tmp_path / "a.clust", made(size, dtype)), np.random.default_rng(2)
    noise, gain = rng.integers(0, 70, SHAPE, np.int32), rng.uniform(0.5, 3, SHAPE)

    def opened(package):
        file = package.ClusterFile(path, (size, size), dtype, chunk_size=7)
        if "r" in cuts:
            file.set_roi(package.ROI(3, 30, 2, 20))
        if "n" in cuts:
            file.set_noise_map(noise)
        if "g" in cuts:
            file.set_gain_map(gain)
        return file

    assert listed(opened(pf).frames()) == listed(opened(aare).frames())
    for read in (iter, lambda f: f.chunks(50), lambda f: [f.read_clusters(1000)]):
        ours, theirs = ([records for _, records in listed(read(opened(p)))] for p in (pf, aare))
        assert ours == theirs and any(ours)


def test_reading_stops_inside_a_frame(tmp_path):
    path = write(tmp_path / "a.clust", made())
    ours, theirs = pf.ClusterFile(path), aare.ClusterFile(path)
    assert listed([ours.read_clusters(30)]) == listed([theirs.read_clusters(30)])
    assert (ours.tell(), ours.estimate_n_clusters()) == (theirs.tell(), theirs.estimate_n_clusters())
    with pytest.raises(pf.Error, match="inside a frame"):
        ours.read_frame()
    assert ours.read_clusters(10).size == 10 and ours.read_frame().frame_number == 6


@pytest.mark.filterwarnings("ignore:.*loses its fraction")
def test_bad_files_and_maps_are_errors(tmp_path):
    path = write(tmp_path / "a.clust", made())
    (cut := tmp_path / "cut.clust").write_bytes(path.read_bytes()[:-3])
    with pytest.raises(pf.Error, match="cut short"):
        pf.ClusterFile(cut).read_clusters(10**9)
    with pytest.raises(pf.Error, match="sidecar says 3×3"):
        pf.ClusterFile(path, (5, 5))
    with pytest.raises(FileNotFoundError):
        pf.ClusterFile(tmp_path / "none.clust")
    for name, values, message in [("noise", np.ones((2, 2)), "outside"), ("gain", np.full(SHAPE, 1e-9), "not fit")]:
        with pf.ClusterFile(path) as file, pytest.raises(pf.Error, match=message):
            getattr(file, f"set_{name}_map")(values)
            file.read_frame()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [3, 5])
def test_a_gain_map_gives_floats_on_request(tmp_path, size, dtype):
    path, gain = write(tmp_path / "a.clust", made(size)), np.random.default_rng(3).uniform(140, 160, SHAPE)
    gain[5, 5:9], gain[9, 5:9] = 0, np.nan
    factors = np.pad(1 / np.where(gain > 0, gain, np.inf), size // 2)
    stored = np.asarray(pf.ClusterFile(path).read_clusters(1000))
    want = [r["data"] * factors[r["y"] :, r["x"] :][:size, :size] for r in stored]
    with pytest.warns(pf.DataWarning) as seen:
        (floats := pf.ClusterFile(path)).set_gain_map(gain, dtype=dtype)
        (integers := pf.ClusterFile(path)).set_gain_map(gain)
    assert [w.message.code for w in seen] == ["gain_masked", "gain_truncates", "gain_masked"]
    got = np.asarray(floats.read_clusters(1000))
    assert np.array_equal(got["data"], np.array(want, dtype)) and np.array_equal(got[["x", "y"]], stored[["x", "y"]])
    assert len(integers.read_clusters(1000)) == len(stored)


def test_a_gain_map_finds_the_pixels_of_a_stored_square(tmp_path):
    square = pf.ClusterVector((2, 2))
    square.push_back((1, 1, [8, 40, 4, 20]))  # the centre is the largest
    file = pf.ClusterFile(write(tmp_path / "a.clust", [square]))
    file.set_gain_map([[9, 9], [1, 2], [4, 8]], dtype=np.float32)
    assert file.read_frame()[0].data.tolist() == [[8, 20], [1, 2.5]]


def test_a_map_must_have_the_sidecars_shape(photonflow, small, tmp_path):
    photonflow("find", small / "data.npy", "--dark", small / "dark.npy", "-o", tmp_path / "a.clust")
    file = pf.ClusterFile(tmp_path / "a.clust")
    for set_map in (file.set_gain_map, file.set_noise_map):
        with pytest.raises(ValueError, match=r"shape is \(37, 23\), and the sidecar of .* says \(23, 37\)"):
            set_map(np.ones((37, 23)))
    file.set_gain_map(np.ones((23, 37)), dtype=np.float32)


def test_append_keeps_the_sidecar_true(photonflow, small, tmp_path):
    path = tmp_path / "a.clust"
    photonflow("find", small / "data.npy", "--dark", small / "dark.npy", "-o", path)
    before, old = sidecar(path), listed(pf.ClusterFile(path).frames())
    for first in (200, 300):
        write(path, made(first=first), "a")
    want = old + listed(made(first=200) + made(first=300))
    assert listed(pf.ClusterFile(path).frames()) == listed(aare.ClusterFile(path).frames()) == want
    after = sidecar(path)
    assert (after["frames"], after["bytes"], after["finished"]) == (len(want), path.stat().st_size, True)
    assert after["settings"] == {"first_frames": {key: before[key] for key in ("frames", "settings", "inputs")}}
    assert after["warnings"] == before["warnings"]
    assert sorted(contents(tmp_path)) == ["a.clust", "a.clust.json"]


def test_append_to_aares_file_and_to_none(tmp_path):
    ours = write(tmp_path / "new.clust", made(), "a")
    with aare.ClusterFile(path := tmp_path / "a.clust", mode="w") as out:
        for frame in aare.ClusterFile(ours).frames():
            out.write_frame(frame)
    with pf.ClusterFile(path, mode="a") as out:
        out.write_frame(aare.ClusterFile(ours).read_frame())
        assert out.tell() == ours.stat().st_size + 8 + 40 * 40
    assert listed(pf.ClusterFile(path).frames()) == listed(made() + made()[:1])


def test_a_refused_or_empty_append_changes_nothing(tmp_path):
    path = write(tmp_path / "a.clust", made())
    (cut := tmp_path / "cut.clust").write_bytes(path.read_bytes()[:-3])
    shutil.copy(path, killed := tmp_path / "killed.clust")
    shutil.copy(path, tmp_path / "killed.clust.partial")
    before = contents(tmp_path)
    with pf.ClusterFile(path, mode="a") as out:
        with pytest.raises(pf.Error, match="float32"):
            out.write_frame(made(3, np.float32)[0])
        with pytest.raises(FileExistsError):
            pf.ClusterFile(path, mode="a")
    for target, size, error in [(path, 5, pf.Error), (cut, 3, pf.Error), (killed, 3, FileExistsError)]:
        with pytest.raises(error):
            write(target, made(size), "a")
    assert contents(tmp_path) == before


def test_files_that_are_not_closed_cleanly(tmp_path):
    pf.ClusterFile(path := tmp_path / "a.clust", mode="w").write_frame(made()[0])
    assert sidecar(path)["finished"]
    with pytest.raises(ZeroDivisionError), pf.ClusterFile(path, mode="w") as out:
        out.write_frame(made()[0])
        raise ZeroDivisionError
    write(path, made(), "a")
    with pytest.warns(pf.DataWarning, match="stopped"):
        assert listed(pf.ClusterFile(path).frames()) == listed(made()[:1] + made())


@pytest.fixture
def master(photonflow, tmp_path):
    photonflow("simulate", tmp_path, "--darks", 2, "--frames", 9)
    return tmp_path / "data_master_0.json"


def test_file_equals_aares(master, small):
    for path in (master, small / "data.npy"):
        ours, theirs = pf.File(path), aare.File(path)
        for name in ("rows", "cols", "total_frames", "bitdepth", "bytes_per_frame", "pixels_per_frame"):
            assert getattr(ours, name) == getattr(theirs, name)
        assert ours.detector_type.name == theirs.detector_type.name
        for step in (
            len,
            next,
            lambda f: f.read_n(3),
            lambda f: f.frame_number(7),
            lambda f: f.read_frame(2),
            lambda f: f.seek(5),
            lambda f: f.read_frame(),
            lambda f: f.read_n(1000),
        ):
            assert np.array_equal(step(ours), step(theirs))
            assert ours.tell() == theirs.tell()
        assert list(ours) == []
        with pytest.raises(ValueError, match="no frame"):
            ours.read_n(1)
        with pytest.raises(pf.Error, match="no frame"):
            ours.read_frame(-1)
        ours.close()
        with pytest.raises(pf.Error, match="release"):
            ours.read_frame(0)


def test_incomplete_frames(master):
    whole = pf.File(master).read_n(9)
    with master.with_name("data_d0_f0_0.raw").open("r+b") as raw:
        raw.seek(4 * (112 + whole[0].nbytes) + 12)  # frame 4's count of packets
        raw.write(np.uint32(3).tobytes())
    for skip, want in [(False, whole), (True, np.delete(whole, 4, 0))]:
        with pytest.warns(pf.DataWarning) as seen:
            assert np.array_equal(list(pf.File(master, skip_incomplete=skip)), want)
        assert [w.message.code for w in seen].count("incomplete_frames") == 1


def test_an_empty_frame_does_not_end_a_loop(tmp_path):
    path = write(tmp_path / "run.clust", made())
    for package in (aare, pf):
        file, sizes = package.ClusterFile(path), []
        while len(sizes) < 6 and (clusters := file.read_frame()):
            sizes.append(clusters.size)
        assert sizes == [40, 0, 1, 90, 0, 25]


def test_a_name_that_is_not_utf8_is_refused_and_not_changed(tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        pf.ClusterFile(tmp_path / "caf\udce9.clust", mode="w")
    assert not list(tmp_path.iterdir())
    assert write(tmp_path / "café.clust", made()).exists()
