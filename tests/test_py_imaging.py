"""photonflow.calibrate, eta and the photons of find and scan, against positions.py."""

import h5py
import matplotlib
import numpy as np
import photonflow as pf
import positions
import pytest
from positions import Photons, Stored

pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")

SHAPE = (19, 26)
WINDOWS = [(15, 20), (6, 10)]


@pytest.fixture(scope="module")
def learnt(lit):
    gain = pf.calibrate(lit / "flat.clust", line="Cu", device="cpu")
    return gain, pf.eta(lit / "flat.clust", gain=gain, energy=WINDOWS, device="cpu")


@pytest.fixture
def pyplot():
    matplotlib.use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize("form", ["path", "array", "h5py", "clust"])
def test_from_a_flat_field_to_the_image(form, lit, device, tmp_path):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        load = {
            "path": lambda name: lit / f"{name}.npy",
            "array": lambda name: np.load(lit / f"{name}.npy"),
            "h5py": lambda name: file.create_dataset(name, data=np.load(lit / f"{name}.npy")),
            "clust": lambda name: None if name == "dark" else lit / f"{name}.clust",
        }[form]
        dark, flat, data = map(load, ("dark", "flat", "data"))
        gain = pf.calibrate(flat, dark, line=8.04, device=device)
        tables = pf.eta([flat, data], dark, gain=gain, energy=WINDOWS, device=device)
        cuts = {"roi": (1, 20, 3, 19), "isolated": True}
        found = pf.find(data, dark, gain=gain, eta=tables, zoom=3, photons=tmp_path / "p.npy", device=device, **cuts)

    flats, clusters = Stored.read(lit / "flat.clust"), Stored.read(lit / "data.clust")
    want_gain, photons = positions.calibrate(flats, SHAPE, 8.04)
    np.testing.assert_allclose(gain.gain, want_gain, rtol=1e-9)
    assert np.array_equal(gain.photons, photons)
    assert gain.after.line.position == pytest.approx(8.04, abs=0.05)

    counts = sum(Photons(run, SHAPE, gain.gain, WINDOWS).eta() for run in (flats, clusters))
    assert np.array_equal(tables.counts, counts)
    assert np.array_equal(tables.windows, WINDOWS)

    want = Photons(clusters, SHAPE, gain.gain, WINDOWS, eta=counts, **cuts)
    assert np.array_equal(found.image, want.image(3))
    assert (found.image.zoom, found.image.windows, found.image.unit) == (3, tuple(WINDOWS), "keV")
    assert np.array_equal(found.hitmap, want.hitmap())
    assert np.array_equal(found.spectrum, want.spectrum(40.96))
    assert np.array_equal(np.asarray(found.clusters)["data"].reshape(-1, 3, 3), want.kept.records["data"])
    assert np.array_equal(np.repeat(found.frame_numbers, found.counts), want.kept.frame)
    assert np.array_equal(np.load(tmp_path / "p.npy")["y"], want.y)


def test_files_and_results_stand_for_each_other(lit, learnt, tmp_path):
    gain, tables = learnt
    pf.calibrate(lit / "flat.clust", line="cu", output=tmp_path / "gain.npz")
    pf.eta(lit / "flat.clust", gain=tmp_path / "gain.npz", energy=np.array(WINDOWS), output=tmp_path / "eta.npz")
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, gain.gain, WINDOWS, eta=tables.counts).image(8)
    for g in (tmp_path / "gain.npz", gain, np.asfortranarray(gain.gain).astype(">f8")):
        for e in (tmp_path / "eta.npz", tables):
            assert np.array_equal(pf.find(lit / "data.clust", gain=g, eta=e).image, want)


def test_a_masked_array_masks_its_pixels(lit, learnt):
    hidden = np.zeros(SHAPE, bool)
    hidden[5, 2:6] = True
    found = pf.find(lit / "data.clust", gain=np.ma.array(learnt[0].gain, mask=hidden), zoom=1)
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, learnt[0].gain, mask=hidden)
    assert np.array_equal(found.image, want.image(1))
    assert (found.stats["cuts"]["gain_masked_pixels"], found.stats["cuts"]["masked"]) == (4, want.cuts["masked"])


def test_refusals_name_the_keywords(lit, learnt):
    gain, tables = learnt
    for error, text, settings in [
        (TypeError, "roi takes no slices", {"roi": np.s_[2:9, 1:5]}),
        (ValueError, "X0:X1,Y0:Y1", {"roi": (1, 5, 2)}),
        (ValueError, "zoom needs eta", {"zoom": 4}),
        (ValueError, "finite", {"energy": (6, np.inf)}),
        (ValueError, "overlap", {"energy": [(6, 10), (9, 12)]}),
        (ValueError, "^dark_frames is for frames", {"dark_frames": 10}),
        (TypeError, "eta is a Calibration", {"eta": gain}),
        (pf.Error, "has the shape", {"gain": gain.gain.T}),
        (pf.Error, "give that one as gain$", {"eta": tables}),
        (pf.Error, "another gain map", {"eta": tables, "gain": gain.gain * 1.001}),
        (pf.Error, "and energy is 6:11 keV", {"eta": tables, "gain": gain, "energy": (6, 11)}),
    ]:
        with pytest.raises(error, match=text):
            pf.find(lit / "data.clust", **settings)


def test_a_scan_has_the_sum_of_the_images(lit, device, tmp_path):
    runs = [lit / "data.clust", lit / "flat.clust"]
    merged = pf.scan(runs, tmp_path, gain=lit / "gain.npy", energy=WINDOWS, device=device)
    parts = [Photons(Stored.read(run), SHAPE, np.load(lit / "gain.npy"), WINDOWS) for run in runs]
    assert np.array_equal(merged.image, sum(part.image(1) for part in parts))
    assert np.array_equal(merged.spectrum, sum(part.spectrum(40.96) for part in parts))
    assert (merged.spectrum.unit, merged.spectrum.windows) == ("keV", tuple(WINDOWS))


def test_plots_show_the_results(lit, learnt, pyplot):
    gain, tables = learnt
    assert np.array_equal(gain.plot()[1].images[0].get_array(), gain.gain)
    assert [ax.images[0].get_array().sum() for ax in tables.plot()] == tables.counts.sum((1, 2)).tolist()

    found = pf.find(lit / "data.clust", gain=gain, eta=tables)
    spectrum, picture = found.plot()
    assert "keV" in spectrum.get_xlabel()
    assert spectrum.lines[0].get_xdata()[0] == found.spectrum.line.position == found.stats["line"]["position"]
    spans = [patch.get_patch_transform().transform(patch.get_path().vertices)[:, 0] for patch in spectrum.patches[1:]]
    assert [(x.min(), x.max()) for x in spans] == WINDOWS
    assert np.array_equal(picture.images[0].get_array(), found.image.values().sum(0))
    assert list(picture.images[0].get_extent()) == [0, 26, 19, 0]
    alone = found.image.plot(pyplot.subplots()[1], window=1)
    assert np.array_equal(alone.images[0].get_array(), found.image.values()[1])
