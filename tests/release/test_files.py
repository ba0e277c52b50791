"""Files that the release wrote open whole. NumPy reads the same files, and gives the values to expect."""

import json
import warnings
from pathlib import Path

import clust
import numpy as np
import photonflow as pf
import pytest

from release import inputs

pytestmark = pytest.mark.usefixtures("root")

# Each file's `finished`, and the warnings that reading it gives.
CLUSTER_FILES = {
    "out/run.clust": (True, set()),
    "out/raw.clust": (True, set()),
    "out/int16.clust": (True, set()),
    "live/acq_000001.clust": (True, set()),
    "stopped/unfinished.clust": (False, {"unfinished"}),
    "stopped/killed.clust.partial": (False, {"partial_file"}),
}
HISTOGRAMS = [
    "out/hist.npy",
    "out/find_hist.npy",
    "out/raw_hist.npy",
    "out/merged.npy",
    "live/acq_000001_hist.npy",
    "stopped/unfinished.npy",
]


def sidecar_of(name):
    if name.endswith(".partial"):
        return json.loads(Path(name.removesuffix(".partial") + ".json.partial").read_text())
    return json.loads(Path(f"{name}.json").read_text())


def frames_of(name):
    sidecar = sidecar_of(name)
    frames = clust.read(Path(name), sidecar["size"], sidecar["dtype"])
    assert sum(len(records) for _, records in frames) > 0, "an empty file would show nothing"
    return frames


def codes(document):
    return {warning["code"] for warning in document["warnings"]}


def assert_holds(document, expected, where):
    """Today's JSON may have more keys than the release's."""
    for key, value in expected.items():
        assert key in document, f"{where}.{key} was lost"
        if isinstance(value, dict):
            assert_holds(document[key], value, f"{where}.{key}")
        else:
            assert document[key] == value, f"{where}.{key} was changed"


@pytest.mark.parametrize("name", CLUSTER_FILES)
def test_info_reads_the_clusters_and_the_sidecar(name, photonflow):
    finished, warned = CLUSTER_FILES[name]
    frames = frames_of(name)
    info = photonflow("info", name)
    expected = {
        "frames": len(frames),
        "clusters": sum(len(records) for _, records in frames),
        "first_frame_number": frames[0][0],
        "last_frame_number": frames[-1][0],
        "finished": finished,
        "sidecar": sidecar_of(name),
    }
    assert_holds(info, expected, "info")
    assert codes(info) == warned


@pytest.mark.parametrize("name", CLUSTER_FILES)
def test_python_reads_every_cluster(name):
    with warnings.catch_warnings(action="ignore", category=pf.DataWarning), pf.ClusterFile(name) as file:
        read = [(frame.frame_number, np.array(frame)) for frame in file.frames()]
    expected = frames_of(name)
    assert [number for number, _ in read] == [number for number, _ in expected]
    for (_, records), (_, expected_records) in zip(read, expected, strict=True):
        for field in ("x", "y", "data"):
            np.testing.assert_array_equal(records[field], expected_records[field], strict=True)


def test_the_pedestal_gives_the_same_clusters_and_warnings(photonflow):
    summary = photonflow("find", "data.npy", "--pedestal", "out/pedestal.npz", "-o", "today.clust")
    assert Path("today.clust").read_bytes() == Path("out/run.clust").read_bytes()
    assert codes(summary) >= codes(sidecar_of("out/run.clust"))


def test_the_pedestal_keeps_its_window_and_what_training_found(photonflow):
    summary = photonflow("find", "data.npy", "--pedestal", "out/lit_pedestal.npz")
    with np.load("out/lit_pedestal.npz") as pedestal:
        assert summary["settings"]["pedestal_window"] == pedestal["window"]
        for name in ("frames", "tail_pixels", "common_mode"):
            assert summary["stats"]["pedestal"][name] == pedestal[name] != 0, name


@pytest.mark.parametrize("name", HISTOGRAMS)
def test_merge_reads_the_histogram_and_its_sidecar(name, photonflow):
    photonflow("merge", "-o", "today.npy", name)
    np.testing.assert_array_equal(np.load("today.npy"), np.load(name), strict=True)
    old, new = sidecar_of(name), sidecar_of("today.npy")
    kept = ("rows", "cols", "axis", "count_type", "frames", "below", "above", "nan", "saturated_bins", "finished")
    assert_holds(new, {key: old[key] for key in kept}, "sidecar")
    old["settings"].pop("frame_range", None)  # a sum has it in `sources` only
    assert_holds(new["settings"], old["settings"], "sidecar.settings")
    for new_source, old_source in zip(new["sources"], old["sources"], strict=True):
        assert_holds(new_source, old_source, "sidecar.sources[]")
    assert codes(new) >= codes(old)


def test_a_new_histogram_takes_the_axis_of_an_old_one_and_adds_to_it(photonflow):
    old = "out/raw_hist.npy"
    photonflow("hist", "data.npy", "-o", "today.npy", "--range-from", old, "--count-type", "uint16")
    assert_holds(sidecar_of("today.npy"), {"axis": sidecar_of(old)["axis"]}, "sidecar")
    summary = photonflow("merge", "-o", "sum.npy", old, "today.npy")
    np.testing.assert_array_equal(np.load("sum.npy"), np.load(old) + np.load("today.npy"), strict=True)
    assert summary["histogram"]["frames"] == inputs.RAW_FRAMES + inputs.DATA_FRAMES
    assert not codes(summary) & {"counted_twice", "mixed_masks", "mixed_pedestals"}


def test_merge_knows_the_run_and_the_mask_of_an_old_histogram(photonflow):
    old = "out/hist.npy"
    photonflow("hist", "data.npy", "--dark", "dark.npy", "--mask", "mask.npy", "-o", "today.npy", "--range-from", old)
    warned = codes(photonflow("merge", "-o", "sum.npy", old, "today.npy"))
    assert "counted_twice" in warned
    assert not warned & {"mixed_masks", "mixed_pedestals"}


def test_merge_adds_spectra(photonflow):
    old = np.loadtxt("out/spectrum.csv", delimiter=",", skiprows=1)
    assert old[:, 2:].any(axis=0).all(), "there must be clusters in the bins, below them and above them"
    axis = ("--spectrum-bins", 256, "--spectrum-range", "700:1300")
    photonflow("find", "raw_master_0.json", "--dark", "dark.npy", "--spectrum", "today.csv", *axis)
    photonflow("merge", "-o", "sum.csv", "out/spectrum.csv", "today.csv")
    today = np.loadtxt("today.csv", delimiter=",", skiprows=1)
    total = np.loadtxt("sum.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(total[:, :2], old[:, :2])  # the edges
    np.testing.assert_array_equal(total[:, 2:], old[:, 2:] + today[:, 2:])


def test_merge_adds_hit_maps(photonflow):
    photonflow("find", "raw_master_0.json", "--dark", "dark.npy", "--hitmap", "today.npy")
    photonflow("merge", "-o", "sum.npy", "out/hitmap.npy", "today.npy")
    np.testing.assert_array_equal(np.load("sum.npy"), np.load("out/hitmap.npy") + np.load("today.npy"), strict=True)


@pytest.mark.parametrize("name", ["out/mask.npy", "out/raw_mask.npy", "out/pedestal_mask.npy"])
def test_find_ignores_the_pixels_of_a_written_mask(name, photonflow):
    already_masked = 128
    masked = np.load(name) != 0
    assert masked[inputs.DEAD] and masked[inputs.NOISY]
    outputs = ("--hitmap", "hits.npy", "--write-mask", "today.npy")
    photonflow("find", "data.npy", "--dark", "dark.npy", "--mask", name, *outputs)
    np.testing.assert_array_equal(np.load("today.npy") & already_masked != 0, masked)
    assert not np.load("hits.npy")[masked].any()
