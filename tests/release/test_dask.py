"""photonflow.distributed carries on in a folder that the release filled, and takes the release's settings."""

import json
import os

import numpy as np
import photonflow.distributed
import pytest

from release import recipes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def client():
    with recipes.dask_client() as client:
        yield client


def sums_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".npy", ".csv")}


def outputs_of_runs(folder):
    """Returns when each last changed. A later build may bring a run's record up to date, so that is left out."""
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*") if path.name != "photonflow.json"}


def check_sums(folder, released):
    for name, content in released.items():
        assert (folder / name).read_bytes() == content, f"{name} differs from the release's sum"


@pytest.mark.parametrize("name", recipes.DASK_FOLDERS)
def test_a_rerun_skips_the_finished_runs_and_gives_the_same_sums(name, client, root):
    folder = root / name
    sums, outputs = sums_in(folder), outputs_of_runs(folder)
    records = {path.parent: json.loads(path.read_text()) for path in folder.glob("*/photonflow.json")}
    counts = np.load(folder / "hist.npy")

    merged = recipes.run_dask(client, root, name)

    assert [run.skipped for run in merged.runs] == [True, True]
    assert outputs_of_runs(folder) == outputs
    for run in merged.runs:
        assert run.stats.items() >= records[run.folder]["summary"].items()
    check_sums(folder, sums)
    np.testing.assert_array_equal(np.load(merged.histogram), counts, strict=True)
    if name == "dask_find":
        _, _, in_bins, below, above = np.loadtxt(folder / "spectrum.csv", delimiter=",", skiprows=1, unpack=True)
        np.testing.assert_array_equal(merged.spectrum.values(), in_bins)
        assert (merged.spectrum.below, merged.spectrum.above) == (below.sum(), above.sum())
        np.testing.assert_array_equal(merged.hitmap.values(), np.load(folder / "hitmap.npy"))


@pytest.mark.parametrize("name", recipes.DASK_FOLDERS)
def test_a_rerun_redoes_only_a_run_that_has_changed(name, client, root):
    """The frames are written again as they were, a second later, so the sums stay the same."""
    sums = sums_in(root / name)
    data_file = root / "raw_d0_f0_0.raw"
    later = data_file.stat().st_mtime_ns + 1_000_000_000
    os.utime(data_file, ns=(later, later))

    merged = recipes.run_dask(client, root, name)

    assert [run.skipped for run in merged.runs] == [True, False]
    check_sums(root / name, sums)


# `find` and `hist` take these as **settings, so their signatures do not show them.
SHARED = {"mask": "mask.npy", "pedestal_window": 200, "epoch": 8, "n_sigma": 4, "frames": (0, 120), "shape": (9, 19)}
SHARED |= {"device": "cpu", "threads": 1, "batch": 16}
OWN = {
    "find": {"size": 5, "dtype": np.float32, "track_noise": True, "spectrum_bins": 8, "spectrum_range": (0, 2000)}
    | {"hist_bins": 4, "hist_range": (0, 100)},
    "hist": {"range_from": "out/hist.npy", "count_type": np.uint8},
}
PEDESTALS = {"dark": ["dark.npy"], "dark_frames": 50, "pedestal": "out/pedestal.npz"}


@pytest.mark.parametrize("function", OWN)
@pytest.mark.parametrize("pedestal", PEDESTALS)
def test_the_settings_are_still_taken(function, pedestal, client, root):
    settings = SHARED | OWN[function] | {pedestal: PEDESTALS[pedestal]}
    merged = getattr(photonflow.distributed, function)(client, ["data.npy"], "today", **settings)
    used = merged.runs[0].stats["settings"]
    assert (used["pedestal_window"], used["epoch"], used["n_sigma"]) == (200, 8, 4)
