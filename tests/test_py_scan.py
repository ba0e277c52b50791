"""photonflow.scan against find on all the frames, and against the folder that Dask writes."""

import csv
import json

import numpy as np
import photonflow as pf
import pytest
from numpy.testing import assert_array_equal
from photonflow import distributed as many

CUTS = [0, 40, 100, 150]  # whole epochs of 10 frames


@pytest.fixture
def beam(tmp_path):
    """The dark frames, all the data, and its three runs in natural order. The dark run is dark.npy beside them."""
    dark, data = pf.simulate(rows=23, cols=37, darks=150, frames=CUTS[-1], drift=100)
    np.save(tmp_path / "dark.npy", dark)
    runs = [tmp_path / f"run_{number}.npy" for number in (1, 2, 10)]
    for run, frames in zip(runs, np.split(data, CUTS[1:-1]), strict=True):
        np.save(run, frames)
    return dark, data, runs


def column(table, name):
    with table.open(newline="", encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file)]


def test_a_carried_scan_is_one_long_run(beam, tmp_path, device):
    dark, data, runs = beam
    settings = {"epoch": 10, "pedestal_window": 100, "dtype": np.float64, "device": device}
    whole = pf.find(data, dark=dark, save_pedestal=tmp_path / "whole.npz", **settings)
    settings |= {"dark": tmp_path / "dark.npy", "carry_pedestal": True, "clusters": True}
    for skipped in (False, True):
        merged = pf.scan(sorted(tmp_path.glob("*.npy")), tmp_path / "out", **settings)
        assert [(run.data, run.skipped, run.error) for run in merged.runs] == [(run, skipped, None) for run in runs]
        assert_array_equal(merged.hitmap.values(), whole.hitmap.values())
        assert_array_equal(merged.spectrum.values(), whole.spectrum.values())
        assert_array_equal(merged.spectrum.edges, whole.spectrum.edges)
        assert_array_equal(
            np.load(merged.runs[-1].folder / "pedestal.npz")["mean"], np.load(tmp_path / "whole.npz")["mean"]
        )
        assert (merged.histogram, merged.warnings) == (None, ())
        counts = np.add.reduceat(whole.counts, CUTS[:-1])
        assert (
            column(merged.table, "clusters")
            == [str(run.stats["clusters"]) for run in merged.runs]
            == list(map(str, counts))
        )


def test_a_folder_and_its_histograms(photonflow, tmp_path):
    photonflow("simulate", tmp_path, "--rows", 23, "--cols", 37, "--darks", 150, "--frames", 40)
    photonflow("convert", tmp_path / "data_master_0.json", tmp_path / "data.npy")
    np.savez(tmp_path / "flat.npz", mean=np.full((23, 37), 4000.0), noise=np.full((23, 37), 300.0))
    with pytest.warns(pf.DataWarning):  # that pedestal does not fit
        merged = pf.scan(
            str(tmp_path), tmp_path / "out", pedestal=tmp_path / "flat.npz", epoch=0, hist_bins=8, hist_range=(0, 4000)
        )
    assert [run.data.name for run in merged.runs] == ["dark_master_0.json", "data_master_0.json"]
    bins = (np.load(tmp_path / "data.npy").astype(int) - 4000) // 500
    assert_array_equal(np.load(merged.runs[1].folder / "hist.npy"), (bins[..., None] == np.arange(8)).sum(0))
    assert_array_equal(np.load(merged.histogram), sum(np.load(run.folder / "hist.npy") for run in merged.runs))


@pytest.mark.filterwarnings("ignore:.*the scan goes on")
def test_a_failed_run_is_a_warning_unless_all_fail(beam, tmp_path):
    dark, _, runs = beam
    runs[1].write_bytes(b"not frames")
    with pytest.warns(pf.DataWarning, match="run_2.npy failed") as caught:
        merged = pf.scan(runs, tmp_path / "out", dark=tmp_path / "dark.npy")
    assert [w.code for w in merged.warnings] == ["failed_run"]
    assert {w.filename for w in caught if isinstance(w.message, pf.DataWarning)} == {__file__}
    assert [bool(run.error) for run in merged.runs] == [False, True, False]
    assert column(merged.table, "frames") == ["40", "", "50"]
    assert_array_equal(merged.hitmap.values(), sum(pf.find(run, dark=dark).hitmap.values() for run in runs[::2]))
    with pytest.raises(pf.Error, match=r"every run failed:\n.*run_2\.npy"):
        pf.scan(runs[1], tmp_path / "out", dark=tmp_path / "dark.npy")


def test_refusals(beam, tmp_path):
    dark, _, runs = beam
    out, path = tmp_path / "a --force --n-sigma", tmp_path / "dark.npy"
    for error, message, given, settings in [
        (ValueError, "runs is empty", [], {"dark": path}),
        (TypeError, "dark: a scan reads files", runs, {"dark": dark}),
        (TypeError, "spectrum is not a setting here", runs, {"dark": path, "spectrum": "s.csv"}),
        (ValueError, "exactly one of dark, dark_frames and pedestal", runs, {}),
        (ValueError, 'unknown setting "n_sigmas"', runs, {"dark": path, "n_sigmas": 4}),
        (ValueError, "hist_range needs hist_bins", runs, {"dark": path, "hist_range": (0, 9)}),
        (FileNotFoundError, "absent", runs, {"dark": tmp_path / "absent.npy"}),
    ]:
        with pytest.raises(error, match=message):
            pf.scan(given, out, **settings)
        assert not out.exists()
    out.mkdir()
    (out / "table.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"a --force --n-sigma/table\.csv exists.*; force=True replaces it"):
        pf.scan(runs, out, dark=path)


@pytest.mark.filterwarnings("ignore:the histogram's range")
def test_dask_and_scan_go_on_from_each_other(beam, photonflow, tmp_path):
    distributed = pytest.importorskip("distributed")
    dark, _, runs = beam
    out, settings = tmp_path / "out", {"dark": tmp_path / "dark.npy", "n_sigma": 4.5, "hist_bins": 6}
    pf.scan(runs[:1], out, clusters=True, **settings)
    local = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        spread = many.find(client, runs, out, **settings)
        with pytest.raises(ValueError, match="carry_pedestal needs the runs one after another"):
            many.find(client, runs, out, carry_pedestal=True, **settings)
    assert [run.skipped for run in spread.runs] == [True, False, False]
    assert column(spread.table, "run") == list(map(str, runs))
    assert column(spread.table, "clusters") == [str(len(pf.find(run, dark=dark, n_sigma=4.5).clusters)) for run in runs]

    written = {name: (out / name).read_bytes() for name in ("table.csv", "spectrum.csv", "hitmap.npy", "hist.npy")}
    summary = photonflow("scan", *runs, "-o", out, "--dark", settings["dark"], "--n-sigma", 4.5, "--hist-bins", 6)
    assert summary["skipped_runs"] == 3
    assert {name: (out / name).read_bytes() for name in written} == written
    assert json.loads((out / "photonflow.json").read_text()) == {"format_version": 1}


def test_a_float32_setting_is_the_number_that_it_prints(beam, tmp_path):
    runs, dark = beam[2], tmp_path / "dark.npy"
    first = pf.scan(runs[0], tmp_path / "out", dark=dark, n_sigma=np.float32(4.1))
    assert first.runs[0].stats["settings"]["n_sigma"] == 4.1
    assert pf.scan(runs[0], tmp_path / "out", dark=dark, n_sigma=4.1).runs[0].skipped
