"""pedestal, hist, merge, info and convert in Python, and results that go into the next call."""

import pickle
import subprocess
import sys
from html.parser import HTMLParser

import h5py
import numpy as np
import photonflow as pf
import pytest
from jungfrau import PHOTON, Detector
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::photonflow.DataWarning")
AXIS = {"bins": 50, "range": (-500.5, 1499.5)}


@pytest.fixture(scope="module")
def runs():
    return pf.simulate(rows=19, cols=26, darks=200, frames=256, drift=0)


def same_clusters(a, b):
    assert len(a.clusters) and np.asarray(a.clusters).tobytes() == np.asarray(b.clusters).tobytes()


def test_pedestal_is_numpys_and_the_commands(runs, photonflow, tmp_path):
    dark = runs[0].copy()
    dark[:, 3, 4] = 1000
    np.save(tmp_path / "dark.npy", dark)
    told = photonflow("pedestal", tmp_path / "dark.npy", "-o", tmp_path / "command.npz")
    for given in (dark, tmp_path / "dark.npy", [dark[:70], dark[70:]]):
        with pytest.warns(pf.DataWarning, match="dead"):
            made = pf.pedestal(given, output=tmp_path / "a.npz", force=True)
        assert_allclose(made.mean, dark.mean(0))
        assert_allclose(made.noise, dark.std(0))
        assert made.means is None and np.argwhere(made.bad_pixels).tolist() == [[3, 4]]
        assert made.stats["stats"] == told["stats"]
    pickle.loads(pickle.dumps(made)).save(tmp_path / "b.npz")
    for name in ("a.npz", "b.npz"):
        assert (tmp_path / name).read_bytes() == (tmp_path / "command.npz").read_bytes()
    with pytest.raises(FileExistsError, match="force=True"):
        made.save(tmp_path / "b.npz")


@pytest.mark.parametrize("cures", [{}, {"common_mode": "frame", "pedestal_window": 300}])
def test_a_pedestal_goes_into_the_next_call(runs, cures):
    dark, data = runs
    whole, trained = pf.find(data, dark, epoch=32, **cures), pf.pedestal(dark, **cures)
    same_clusters(whole, pf.find(data, pedestal=trained, epoch=32))
    first = pf.find(data[:128], pedestal=trained, epoch=32)
    second = pf.find(data[128:], pedestal=first.pedestal, epoch=32)
    assert_array_equal(np.r_[first.counts, second.counts], whole.counts)
    assert_array_equal(second.pedestal.mean, whole.pedestal.mean)
    assert (whole.pedestal.mean != trained.mean).any()
    assert_allclose(whole.noise, trained.noise)


def test_a_pedestal_of_arrays(runs, tmp_path):
    dark, data = runs
    maps = {"mean": dark.mean(0), "noise": dark.std(0)}
    np.savez(tmp_path / "p.npz", **maps)
    stored = pf.find(data, pedestal=tmp_path / "p.npz", output=tmp_path / "a.clust")
    same_clusters(pf.find(data, pedestal=maps), stored)
    assert pf.find(tmp_path / "a.clust").pedestal is None
    for wrong, message in [
        (maps["mean"], "needs the noise too"),
        (maps["mean"].tolist(), "needs the noise too"),
        (dark, "give dark frames as dark="),
        (dark[0, 0], r"want \(rows, cols\)"),
        ({"mean": maps["mean"]}, '"variance" or "noise"'),
        (maps | {"noise": maps["noise"][1:]}, "noise has the shape"),
        (stored, "the .pedestal of a result"),
    ]:
        with pytest.raises((pf.Error, TypeError, ValueError), match=message) as refused:
            pf.find(data, pedestal=wrong)
        assert len(str(refused.value)) < 200


def test_three_gains_go_into_correct():
    d = Detector(16, 24)
    darks, photons = [d.darks(120, stage) for stage in (2, 0, 1)], d.photons(5)
    trained = pf.pedestal(darks, detector="jungfrau")
    assert_allclose(trained.means, [(darks[i] & 0x3FFF).mean(0) for i in (1, 2, 0)])
    settings = {"gain": d.gain, "photon_energy": PHOTON}
    got = pf.correct(d.words(photons), pedestal=trained, **settings)
    assert_allclose(got.frames, photons, atol=1)
    other = pf.correct(d.words(photons), pedestal=trained, **settings)
    total = pf.merge([got, other])
    assert total.unit == got.image.unit
    assert_array_equal(total, got.frames.sum(0) + other.frames.sum(0))


def counted(values, edges):
    return np.apply_along_axis(lambda pixel: np.histogram(pixel, edges)[0], 0, values).transpose(1, 2, 0)


def test_hist_is_numpys(runs, tmp_path):
    dark, data = runs
    level = np.floor(dark.mean(0))
    maps = {"mean": level, "noise": dark.std(0)}
    for output in (None, tmp_path / "h.npy"):
        got = pf.hist(data, pedestal=maps, epoch=0, output=output, **AXIS)
        assert_array_equal(got, counted(data - level, got.edges))
        assert (got.frames, got.above) == (256, np.sum(data - level > 1499.5))
        assert isinstance(got.values(), np.memmap) == bool(output)
    for dtype in (np.float32, np.float64):
        values = ((data - level) / 7).astype(dtype)
        got = pf.hist(values, bins=16, range=(-63.99, 192.01))
        assert_array_equal(got, counted(values, got.edges))


def test_full_counts_are_warned_of_with_no_file():
    flat = {"bins": 2, "range": (0, 2), "count_type": np.uint8}
    with pytest.warns(pf.DataWarning, match="4 counts stopped at 255"):
        pf.hist(np.zeros((300, 2, 2), np.uint16), **flat)
    halves = [pf.hist(np.zeros((200, 2, 2), np.uint16), **flat) for _ in range(2)]
    with pytest.warns(pf.DataWarning, match="4 counts stopped at 255"):
        assert pf.merge(halves).values().max() == 255


def test_histograms_add_from_memory_and_from_files(runs, photonflow, tmp_path):
    dark, data = runs
    first = pf.hist(data[:100], dark, epoch=0, **AXIS)
    second = pf.hist(data[100:200], dark, epoch=0, range_from=first, output=tmp_path / "2.npy")
    pf.hist(data[200:], dark, epoch=0, range_from=tmp_path / "2.npy", output=tmp_path / "3.npy")
    whole = pf.hist(data, dark, epoch=0, **AXIS)
    for output in (None, tmp_path / "sum.npy"):
        total = pf.merge([pf.merge([first, second]), tmp_path / "3.npy"], output)
        assert_array_equal(total, whole)
        assert (total.frames, total.above, total.axes) == (256, whole.above, whole.axes)
    assert photonflow("merge", "-o", tmp_path / "again.npy", output)["histogram"]["frames"] == 256

    with pytest.warns(pf.DataWarning, match="count twice"):
        pf.merge([total, first])
    other = pf.hist(data, dark, bins=50, range=(-400, 1500))
    for parts, message in [
        ([first, other], "different axes"),
        ([first, first], "count twice"),
        ([first, np.ones((19, 26), int)], "different kinds"),
        ([first.values()], "bins are not known"),
        ([pf.pedestal(dark)], "cannot be added"),
        (first, "must be a list"),
        ([], "empty"),
    ]:
        with pytest.raises((pf.Error, TypeError, ValueError), match=message):
            pf.merge(parts)


def test_searches_add(lit, tmp_path):
    dark, flat = np.load(lit / "dark.npy"), np.load(lit / "flat.npy")
    fixed = {"pedestal": pf.pedestal(dark), "epoch": 0}
    tables = pf.eta(flat, **fixed)
    with pytest.warns(pf.DataWarning, match="has only"):
        few = pf.eta(flat[:500], output=tmp_path / "few.npz", **fixed)
    for part in (few, tmp_path / "few.npz"):
        with pytest.warns(pf.DataWarning, match="has only"):
            added = pf.merge([pf.eta(flat[500:], **fixed), part])
        assert_array_equal(added.counts, tables.counts)

    fixed |= {"eta": tables, "zoom": 2}
    files = {"spectrum": tmp_path / "s.csv", "hitmap": tmp_path / "h.npy", "image": tmp_path / "i.tif"}
    whole = pf.find(flat[:600], **fixed)
    a, b = pf.find(flat[:200], **fixed, **files), pf.find(flat[200:600], **fixed)
    total = pf.merge([a, b])
    for name, path in files.items():
        assert_array_equal(getattr(total, name), getattr(whole, name))
        assert_array_equal(pf.merge([path, getattr(b, name)]), getattr(whole, name))
    assert (total.spectrum.line, total.image.zoom) == (whole.spectrum.line, 2)
    own = pf.Spectrum(a.spectrum.values().astype(int), 0, 8192)
    assert_array_equal(pf.merge([own, b.spectrum]), whole.spectrum)
    assert_array_equal(pf.merge([a.hitmap.values(), b.hitmap]), whole.hitmap)
    with pytest.raises(pf.Error, match="different settings"):
        pf.merge([a, pf.find(flat[:50], **fixed | {"zoom": 3})])


def test_a_scan_takes_maps_in_memory(runs, tmp_path):
    dark, data = runs
    np.save(tmp_path / "run.npy", data)
    mask = np.zeros(dark.shape[1:], bool)
    mask[5] = True
    maps = {"pedestal": pf.pedestal(dark), "mask": mask, "gain": np.full(mask.shape, 150.0)}
    for skipped in (False, True):
        done = pf.scan(tmp_path / "run.npy", tmp_path / "out", **maps)
        assert done.runs[0].skipped == skipped
        assert_array_equal(done.spectrum, pf.find(data, **maps).spectrum)
    assert_array_equal(pf.merge([done, pf.find(data, **maps)]).hitmap, 2 * done.hitmap.values())
    mask[6] = True
    assert not pf.scan(tmp_path / "run.npy", tmp_path / "out", **maps).runs[0].skipped


def test_info_and_convert(runs, photonflow, tmp_path):
    data = runs[1]
    assert [pf.info(data)[key] for key in ("frames", "rows", "cols", "dtype")] == [256, 19, 26, "uint16"]
    assert pf.convert(data, tmp_path / "a.h5", frames=(10, 60))["frames"] == 50
    pf.convert(tmp_path / "a.h5", tmp_path / "b.npy")
    assert_array_equal(np.load(tmp_path / "b.npy"), data[10:60])
    with h5py.File(tmp_path / "floats.h5", "w") as file:
        pf.convert(file.create_dataset("x", data=data / 3), tmp_path / "c.npy")
    assert_array_equal(np.load(tmp_path / "c.npy"), data / 3)
    found = pf.find(data, runs[0], output=tmp_path / "a.clust")
    for name in ("a.h5", "a.clust"):
        assert pf.info(tmp_path / name) == photonflow("info", tmp_path / name)
    assert pf.info(tmp_path / "a.clust")["clusters"] == len(found.clusters)
    with pytest.raises(FileNotFoundError, match="absent"):
        pf.info(tmp_path / "absent.npy")
    with pytest.raises(ValueError, match="would replace the input"):
        pf.convert(tmp_path / "b.npy", tmp_path / "b.npy", force=True)


class Shown(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_summary_shows_names_as_text(runs, tmp_path):
    dark, data = runs
    name = "<img src=x> &amp; <b>"
    with pytest.warns(pf.DataWarning):
        results = [
            pf.find(data, dark[:50], output=tmp_path / f"{name}.clust"),
            pf.pedestal(dark, output=tmp_path / f"{name}.npz"),
            pf.hist(data, dark, output=tmp_path / f"{name}.npy", **AXIS),
            pf.convert(data, tmp_path / f"{name}2.npy"),
        ]
    for result in results:
        shown = Shown(result)
        assert name in shown.text and name in str(result)
        assert shown.tags == {"table", "caption", "tr", "th", "td"}
    found = results[0]
    for text in (str(found), Shown(found).text):
        assert f"{len(found.clusters)}, " in text and "[few_darks]" in text
    assert Shown(found.pedestal).text == repr(found.pedestal)


def test_the_command_has_the_packages_version():
    printed = subprocess.check_output([sys.executable, "-m", "photonflow", "--version"], text=True)
    assert printed == f"photonflow version {pf.__version__}\n"
