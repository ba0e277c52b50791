"""The NeXus files that the command and the package write, read by h5py, hdf5plugin, silx and fabio."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
import warnings
from pathlib import Path

import fabio
import h5py
import hdf5plugin
import numpy as np
import photonflow as pf
import pytest
import silx.io.nxdata

BINARY = os.environ.get("PHOTONFLOW", Path(__file__).parent.parent / "build" / "photonflow")


def start(*args, env=None, **options):
    env = os.environ | (env or {})
    return subprocess.Popen([BINARY, *map(str, args)], stderr=subprocess.PIPE, text=True, env=env, **options)


def recorded(file, name):
    return json.loads(file["entry/process"][name][()])


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def scene(name, shape):
    rng = np.random.default_rng(1)
    if name == "photons":
        return rng.poisson(1, shape).astype(np.uint16)
    if name == "darks":
        return rng.normal(3000, 200, shape).astype(np.uint16)
    if name == "empty":
        return np.zeros(shape, np.uint16)
    return rng.normal(0, 1, shape).astype(name)


@pytest.mark.parametrize("shape", [(2, 514, 1030), (300, 7, 9), (2, 1, 3), (3, 64, 65)])
@pytest.mark.parametrize("name", ["photons", "darks", "empty", "float32", "float64"])
def test_hdf5plugin_unpacks_our_chunks(photonflow, tmp_path, name, shape):
    frames = scene(name, shape)
    np.save(tmp_path / "in.npy", frames)
    photonflow("convert", tmp_path / "in.npy", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file, h5py.File(tmp_path / "peer.h5", "w") as other:
        ours = file["entry/data/data"]
        np.testing.assert_array_equal(ours, frames, strict=True)
        peer = other.create_dataset("data", data=frames, chunks=(1, *shape[1:]), **hdf5plugin.Bitshuffle())
        assert ours.id.get_create_plist().get_filter(0)[:3] == peer.id.get_create_plist().get_filter(0)[:3]
        if shape[1] > 500:
            assert ours.id.get_storage_size() < 1.06 * peer.id.get_storage_size()


@pytest.mark.parametrize("name", ["photons", "darks", "float32", "float64"])
@pytest.mark.parametrize(("codec", "block"), [("lz4", 0), ("lz4", 1000), ("zstd", 0), ("none", 0)])
def test_we_unpack_the_chunks_of_hdf5plugin(photonflow, tmp_path, name, codec, block):
    frames = scene(name, (2, 130, 103))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("data", data=frames, chunks=(1, 130, 103), **hdf5plugin.Bitshuffle(block, codec))
    photonflow("convert", tmp_path / "in.h5", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), frames, strict=True)


@pytest.fixture(scope="module")
def raw(photonflow, tmp_path_factory):
    """A folder with a receiver's run, and all but its first 5 frames as frames.npy and frames.nxs."""
    folder = tmp_path_factory.mktemp("raw")
    photonflow("simulate", folder, "--rows", 20, "--cols", 24, "--darks", 2, "--frames", 40)
    for name in ("frames.npy", "frames.nxs"):
        photonflow("convert", folder / "data_master_0.json", folder / name, "--frames", "5:")
    return folder


def test_convert_keeps_numbers_mask_and_settings(raw):
    record = np.dtype([("number", "<u8"), ("rest", "V104"), ("pixels", "<u2", (20, 24))])
    records = np.fromfile(raw / "data_d0_f0_0.raw", record)[5:]
    with h5py.File(raw / "frames.nxs") as file:
        np.testing.assert_array_equal(file["entry/data/data"], records["pixels"])
        np.testing.assert_array_equal(file["entry/data/frame_number"], records["number"], strict=True)
        mask = file["entry/instrument/detector/pixel_mask"]
        np.testing.assert_array_equal(mask, np.zeros((20, 24), np.uint32), strict=True)
        assert (file.attrs["format_version"], file["entry/definition"][()]) == (1, b"NXmx")
        assert recorded(file, "settings") == {"data": str(raw / "data_master_0.json"), "frame_range": [5, 40]}
        assert recorded(file, "warnings") == []
        assert file["entry/process/finished"][()] == 1
    assert (raw / "frames.nxs").read_bytes()[8] == 0  # the superblock of the earliest format


def test_our_own_files_read_back_with_their_numbers(photonflow, raw, tmp_path):
    assert photonflow("convert", raw / "frames.nxs", tmp_path / "again.h5")["warnings"] == []
    with h5py.File(raw / "frames.nxs") as first, h5py.File(tmp_path / "again.h5") as again:
        for name in ("data/data", "data/frame_number", "instrument/detector/description"):
            np.testing.assert_array_equal(again["entry"][name][()], first["entry"][name][()], strict=True)


def test_a_newer_format_and_results_are_not_read_as_frames(photonflow, raw, tmp_path):
    shutil.copy(raw / "frames.nxs", tmp_path / "newer.h5")
    with h5py.File(tmp_path / "newer.h5", "r+") as file:
        file.attrs["format_version"] = 2
    photonflow("hist", raw / "frames.npy", "--bins", 4, "--results", tmp_path / "results.h5")
    for name, why in {"newer.h5": "format version 2 is newer", "results.h5": "and no frames"}.items():
        assert why in start("convert", tmp_path / name, tmp_path / "out.npy").communicate()[1]


def test_silx_and_fabio_open_the_frames(raw):
    frames = np.load(raw / "frames.npy")
    with h5py.File(raw / "frames.nxs") as file:
        view = silx.io.nxdata.get_default(file)
        assert (view.issues, view.interpretation) == ([], "image")
        np.testing.assert_array_equal(view.signal, frames)
    with fabio.open(str(raw / "frames.nxs")) as images:
        assert images.nframes == len(frames)
        np.testing.assert_array_equal(images.getframe(7).data, frames[7])


def test_a_library_that_insists_on_its_lock_writes_the_same_file(raw, tmp_path):
    line = ("convert", raw / "data_master_0.json", tmp_path / "a.h5", "--frames", "5:")
    assert start(*line, env={"HDF5_USE_FILE_LOCKING": "TRUE"}).communicate()[1] == ""
    assert names(tmp_path) == ["a.h5"]
    assert (tmp_path / "a.h5").read_bytes() == (raw / "frames.nxs").read_bytes()


def writers(small, out):
    return [
        ("convert", small / "data.npy", out),
        (
            "hist",
            small / "data.npy",
            "--device",
            "cpu",
            "--bins",
            64,
            "--range",
            "0:65536",
            "--count-type",
            "uint8",
            "--results",
            out,
        ),
    ]


def test_a_full_disk_keeps_the_earlier_file(photonflow, tmp_path, tmp_path_factory):
    # The limit also holds for the private copy of libhdf5, so the outputs must be larger than that.
    out, folder = tmp_path / "a.h5", tmp_path_factory.mktemp("noise")
    np.save(folder / "data.npy", np.random.default_rng(2).integers(0, 1 << 16, (32, 512, 1024), np.uint16))
    for line in writers(folder, out):
        photonflow(*line, "--force")
        whole = out.stat().st_size
        out.write_text("earlier")
        for room in (whole - 500_000, whole - 1):
            command = start(*line, "--force", preexec_fn=lambda n=room: limit_files(n))
            (error,) = command.communicate()[1].splitlines()
            assert command.returncode == 1
            assert error == f"error: cannot write {out}: file write failed: File too large"
            assert (names(tmp_path), out.read_text()) == (["a.h5"], "earlier")


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_without_the_library_nothing_is_written(small, tmp_path):
    for line in writers(small, tmp_path / "a.h5"):
        (error,) = start(*line, env={"PHOTONFLOW_HDF5": str(tmp_path)}).communicate()[1].splitlines()
        assert "a.h5: HDF5 files need libhdf5" in error
        assert names(tmp_path) == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_convert_leaves_only_a_partial_file(photonflow, tmp_path, how):
    np.lib.format.open_memmap(tmp_path / "long.npy", "w+", np.uint16, (1 << 20, 64, 64))  # a hole
    out, partial = tmp_path / "a.h5", tmp_path / "a.h5.partial"
    command = start("convert", tmp_path / "long.npy", out)
    while command.poll() is None and not (partial.exists() and partial.stat().st_size > 200_000):
        time.sleep(0.002)
    command.send_signal(how)
    command.communicate()
    assert names(tmp_path) == ["a.h5.partial", "long.npy"]
    if how == signal.SIGINT:
        with h5py.File(partial) as file:
            assert file["entry/process/finished"][()] == 0
            assert len(file["entry/data/data"]) == len(file["entry/data/frame_number"]) > 0
        again = photonflow("convert", partial, tmp_path / "b.npy", "--frames", 1)
        assert [warning["code"] for warning in again["warnings"]] == ["unfinished"]
    line = ("convert", tmp_path / "long.npy", out, "--frames", 2)
    assert "unfinished run" in start(*line).communicate()[1]
    assert photonflow(*line, "--force")["outputs"] == [str(out)]


def groups(file):
    """Returns the NXdata groups as silx reads them."""
    views = {name: silx.io.nxdata.NXdata(group) for name, group in file["entry"].items() if name != "process"}
    assert {name: view.issues for name, view in views.items() if view.issues} == {}
    return views


def test_find_puts_all_its_results_in_one_file(photonflow, lit, tmp_path):
    line = ("find", lit / "data.npy", "--dark", lit / "dark.npy", "--gain", lit / "gain.npy", "--hist-bins", 30)
    line += ("--energy", "6:10", "--energy", "15:20", "--spectrum-range", "2:18", "--spectrum-bins", 64)
    files = {"hitmap": "--hitmap", "mask": "--write-mask", "image": "--image", "histogram": "--hist"}
    flags = [word for name, flag in files.items() for word in (flag, tmp_path / f"{name}.npy")]
    apart = photonflow(*line, *flags, "--spectrum", tmp_path / "s.csv")
    together = photonflow(*line, "--results", tmp_path / "r.h5")
    assert together["outputs"] == [str(tmp_path / "r.h5")]
    with h5py.File(tmp_path / "r.h5") as file:
        views = groups(file)
        assert views.keys() == {"spectrum", *files}
        for name in files:
            np.testing.assert_array_equal(views[name].signal, np.load(tmp_path / f"{name}.npy"), strict=True)
        spectrum = silx.io.nxdata.get_default(file)
        rows = np.loadtxt(tmp_path / "s.csv", delimiter=",", skiprows=1)
        np.testing.assert_array_equal(spectrum.signal, rows[:, 2])
        np.testing.assert_array_equal(spectrum.axes[0], 2.125 + np.arange(64) / 4)
        assert spectrum.axes[0].attrs["units"] == "keV"
        assert spectrum.group["above"][()] == apart["spectrum"]["above"] > 0
        assert views["image"].axes_dataset_names == ["window", "y", "x"]
        np.testing.assert_array_equal(file["entry/image/windows"], [[6, 10], [15, 20]])
        sidecar = json.loads((tmp_path / "histogram.npy.json").read_text())
        assert json.loads(file["entry/histogram/description"][()]) == sidecar
        for key in ("settings", "inputs", "warnings"):
            assert recorded(file, key) == together[key]


def test_hist_needs_no_other_output_and_warns_of_full_counts(photonflow, tmp_path):
    np.save(tmp_path / "in.npy", np.full((300, 2, 3), 7, np.uint16))
    settings = ("--bins", 4, "--range", "0:8", "--count-type", "uint8")
    summary = photonflow("hist", tmp_path / "in.npy", *settings, "--results", tmp_path / "r.h5")
    with h5py.File(tmp_path / "r.h5") as file:
        views = groups(file)
        assert views.keys() == {"histogram", "pixel_sum"}
        np.testing.assert_array_equal(views["histogram"].signal, np.tile([0, 0, 0, 255], (2, 3, 1)))
        np.testing.assert_array_equal(views["histogram"].axes[2], [1, 3, 5, 7])
        assert recorded(file, "warnings") == summary["warnings"]
        assert "saturated_counts" in [warning["code"] for warning in summary["warnings"]]


def test_stored_clusters_python_and_scan_give_the_same_results(photonflow, lit, tmp_path):
    photonflow("find", lit / "data.clust", "--results", tmp_path / "stored.h5")
    found = pf.find(lit / "data.npy", lit / "dark.npy", results=tmp_path / "python.h5")
    (run,) = pf.scan(lit / "data.npy", tmp_path / "scan", dark=lit / "dark.npy", results=True).runs
    for path in (tmp_path / "stored.h5", tmp_path / "python.h5", run.folder / "results.h5"):
        with h5py.File(path) as file:
            np.testing.assert_array_equal(groups(file)["hitmap"].signal, found.hitmap.values())


def test_results_with_a_file_of_their_own_join_the_others(photonflow, lit, tmp_path):
    line = ("find", lit / "flat.npy", "--dark", lit / "dark.npy", "--results", tmp_path / "r.h5")
    photonflow(*line, "--save-pedestal", tmp_path / "p.npz", "--write-eta", tmp_path / "e.npz")
    with h5py.File(tmp_path / "r.h5") as file:
        views = groups(file)
        np.testing.assert_array_equal(views["pedestal"].signal, np.load(tmp_path / "p.npz")["mean"])
        np.testing.assert_array_equal(views["eta"].signal, np.load(tmp_path / "e.npz")["counts"])


def test_correct_puts_its_sum_in_the_results(small, tmp_path):
    settings = {"gain": np.full((23, 37), 150.0), "photon_energy": 8, "results": tmp_path / "r.h5"}
    with warnings.catch_warnings(action="ignore"):  # of the drift
        pf.correct(small / "data.npy", small / "dark.npy", output=tmp_path / "frames.h5", **settings)
    with h5py.File(tmp_path / "r.h5") as results, h5py.File(tmp_path / "frames.h5") as frames:
        np.testing.assert_array_equal(groups(results)["sum"].signal, frames["entry/data/data"][()].sum(axis=0))
