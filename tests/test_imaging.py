"""calibrate, eta and the photons of find, through the command and against positions.py."""

import json

import numpy as np
import positions
import pytest
from PIL import Image, ImageSequence
from positions import Photons, Stored

SHAPE = (19, 26)
WINDOWS = [(15, 20), (2.5, 6.1), (6.1, 10)]  # out of order, and two of them touch
ENERGY = [word for lo, hi in WINDOWS for word in ("--energy", f"{lo}:{hi}")]


@pytest.fixture(scope="module")
def gain(lit):
    """The true gains with two pixels masked, which are also in holes.npy."""
    values = np.load(lit / "gain.npy")
    values[4, 7], values[11, 20] = 0, np.nan
    np.save(lit / "holes.npy", values)
    return values


@pytest.fixture(scope="module")
def eta(photonflow, lit, gain):
    """The reference's counts for WINDOWS. The command's are in eta.npz."""
    photonflow("eta", lit / "flat.clust", "--gain", lit / "holes.npy", *ENERGY, "-o", lit / "eta.npz", "--force")
    return Photons(Stored.read(lit / "flat.clust"), SHAPE, gain, WINDOWS).eta()


def run_of(lit, name, source):
    return (lit / f"{name}.clust",) if source == "clust" else (lit / f"{name}.npy", "--dark", lit / "dark.npy")


def outputs(folder):
    names = {"--image": "i.npy", "--photons": "p.npy", "--spectrum": "s.csv", "--hitmap": "h.npy", "-o": "c.clust"}
    return [word for flag, name in names.items() for word in (flag, folder / name)]


def check_outputs(folder, summary, want, zoom, unit="keV", layout=()):
    assert {name: summary["cuts"][name] for name in want.cuts} == want.cuts
    assert summary["clusters"] == want.cuts["kept"] > 100

    image = np.load(folder / "i.npy")
    assert image.dtype == np.uint32
    assert np.array_equal(image, want.image(zoom))
    assert summary["cuts"]["off_sensor"] == want.cuts["kept"] - image.sum()
    assert np.array_equal(np.load(folder / "h.npy"), want.hitmap())

    table = np.genfromtxt(folder / "s.csv", delimiter=",", names=True)
    end = {"keV": 40.96, "ADU": 8192}[unit]
    assert table[f"hi_{unit.lower()}"][-1] == end
    assert np.array_equal(table["count"], want.spectrum(end))
    assert (table["below"].sum(), table["above"].sum()) == (
        (want.in_spectrum < 0).sum(),
        (want.in_spectrum >= end).sum(),
    )

    listed = np.load(folder / "p.npy")
    assert listed.dtype.names == ("frame", "x", "y", "energy")
    for name, values in {"frame": want.kept.frame, "x": want.x, "y": want.y, "energy": want.energy}.items():
        assert np.array_equal(listed[name], values), name

    written = Stored.read(folder / "c.clust", *layout)
    assert np.array_equal(written.frame, want.kept.frame)
    assert np.array_equal(written.records, want.kept.records)


def test_the_reference_gives_known_offsets():
    clusters = [
        [1, 2, 3, 40, 100, 60, 7, 30, 20],
        [-12, 30, 8, 25, 1010, 41, 5, 77, -20],
        [0, 0, 0, 0, 600, 610, 0, 0, 0],
    ]
    x, y = positions.raw_offsets(np.float32(clusters).reshape(3, 3, 3))
    assert (x.tolist(), y.tolist()) == ([54471, 33147, 65806], [42819, 34052, 32767])


@pytest.mark.parametrize("source", ["frames", "clust"])
@pytest.mark.parametrize("work", [(), ("--batch", 1, "--threads", 1), ("--batch", 37, "--threads", 3)], ids=str)
def test_every_output_with_every_cut(source, work, photonflow, lit, gain, eta, device, tmp_path):
    flags = ("--gain", lit / "holes.npy", "--eta", lit / "eta.npz", "--roi", "0:23,2:19", "--isolated", "--zoom", 5)
    summary = photonflow("find", *run_of(lit, "data", source), *flags, *outputs(tmp_path), *work, "--device", device)
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, gain, WINDOWS, (0, 23, 2, 19), True, eta=eta)
    assert all(want.cuts.values())
    check_outputs(tmp_path, summary, want, 5)
    assert summary["cuts"]["gain_masked_pixels"] == 2
    assert summary["line"]["unit"] == "keV"
    assert summary["line"]["position"] == pytest.approx(8.04, abs=0.15)


@pytest.mark.parametrize("source", ["frames", "clust"])
def test_an_image_alone_has_the_windows_that_are_asked_for(source, photonflow, lit, gain, eta, device, tmp_path):
    """With no list and no .clust file, the records stay on the device."""
    flags = ("--gain", lit / "holes.npy", "--eta", lit / "eta.npz", "--energy", "6.1:10", "--energy", "15:20")
    files = ("--image", tmp_path / "i.npy", "--image", tmp_path / "i.tif", "--image", tmp_path / "i.png")
    photonflow("find", *run_of(lit, "data", source), *flags, *files, "--device", device)
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, gain, [WINDOWS[2], WINDOWS[0]], eta=eta[[2, 0]]).image(8)
    assert np.array_equal(np.load(tmp_path / "i.npy"), want)
    with Image.open(tmp_path / "i.tif") as pages, Image.open(tmp_path / "i.png") as picture:
        assert np.array_equal([np.array(page) for page in ImageSequence.Iterator(pages)], want)
        assert picture.width > picture.height
    described = json.loads((tmp_path / "i.tif.json").read_text())
    assert (described["format_version"], described["frames"]) == (1, 900)
    assert (described["settings"]["energy"], described["settings"]["zoom"]) == ([[6.1, 10], [15, 20]], 8)


def test_the_list_bins_to_the_image_at_any_zoom(photonflow, lit, eta, device, tmp_path):
    flags = ("--gain", lit / "holes.npy", "--eta", lit / "eta.npz", "--energy", "6.1:10", "--force", "--device", device)
    photonflow("find", lit / "data.clust", *flags, "--photons", tmp_path / "p.npy")
    listed = np.load(tmp_path / "p.npy")
    for zoom in (1, 7, 64):
        photonflow("find", lit / "data.clust", *flags, "--zoom", zoom, "--image", tmp_path / "i.npy")
        want = np.histogram2d(listed["y"], listed["x"], [np.arange(n * zoom + 1) / zoom for n in SHAPE])[0]
        assert np.array_equal(np.load(tmp_path / "i.npy"), want)


@pytest.mark.parametrize("layout", [(5, "int32"), (7, "float32"), (9, "int16"), (3, "int16"), (3, "float64")], ids=str)
def test_other_records(layout, photonflow, lit, gain, device, tmp_path):
    form, common = ("--size", layout[0], "--dtype", layout[1]), ("--gain", lit / "holes.npy", "--device", device)
    for run in ("flat", "data"):
        photonflow("find", *run_of(lit, run, "frames"), *form, "--frames", 900, "-o", tmp_path / f"{run}.clust")
    photonflow("eta", tmp_path / "flat.clust", *common, "--energy", "5:12", "-o", tmp_path / "eta.npz")
    eta = Photons(Stored.read(tmp_path / "flat.clust", *layout), SHAPE, gain, [(5, 12)]).eta()
    want = Photons(Stored.read(tmp_path / "data.clust", *layout), SHAPE, gain, [(5, 12)], isolated=True, eta=eta)

    (tmp_path / "bare.clust").write_bytes((tmp_path / "data.clust").read_bytes())
    bare = (tmp_path / "bare.clust", "--shape", "19x26", *form)
    for data in ((*run_of(lit, "data", "frames"), *form), (tmp_path / "data.clust",), bare):
        flags = ("--eta", tmp_path / "eta.npz", "--isolated", "--force")
        summary = photonflow("find", *data, *common, *flags, *outputs(tmp_path))
        check_outputs(tmp_path, summary, want, 8, layout=layout)


def test_with_no_maps_the_image_has_pixels_and_the_windows_adu(photonflow, lit, device, tmp_path):
    mask = np.zeros(SHAPE, np.uint8)
    mask[3, 5:9] = 1
    np.save(tmp_path / "mask.npy", mask)
    flags = ("--energy", "900:1500", "--mask", tmp_path / "mask.npy", "--device", device)
    summary = photonflow("find", lit / "data.clust", *flags, *outputs(tmp_path))
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, windows=[(900, 1500)], mask=mask)
    assert want.cuts["masked"] > 0
    check_outputs(tmp_path, summary, want, 1, "ADU")


@pytest.mark.parametrize("source", ["frames", "clust"])
def test_eta_counts_several_runs(source, photonflow, lit, gain, eta, device, tmp_path):
    runs = (run_of(lit, "data", source)[0], *run_of(lit, "flat", source))
    flags = ("--gain", lit / "holes.npy", *ENERGY, "--plot", tmp_path / "eta.png", "--device", device)
    summary = photonflow("eta", *runs, *flags, "-o", tmp_path / "eta.npz")
    parts = [Photons(Stored.read(lit / f"{run}.clust"), SHAPE, gain, WINDOWS) for run in ("data", "flat")]
    counts = parts[0].eta() + eta
    with np.load(tmp_path / "eta.npz") as stored:
        assert np.array_equal(stored["counts"], counts)
        assert np.array_equal(stored["windows"], WINDOWS)
        for i, (x, _, y) in enumerate(map(positions.tables, counts)):
            assert np.array_equal(stored["x"][i], x)
            assert np.array_equal(stored["y"][i], y)
    assert summary["eta"]["photons"] == counts.sum((1, 2)).tolist()
    assert all(summary["cuts"][name] == sum(part.cuts[name] for part in parts) for name in parts[0].cuts)
    assert summary["line"]["position"] == pytest.approx(8.04, abs=0.15)


@pytest.mark.parametrize("source", ["frames", "clust"])
@pytest.mark.parametrize(
    ("size", "cut"), [(3, ()), (3, ("--isolated", "--threads", 3, "--batch", 50)), (5, ())], ids=str
)
def test_gains(source, size, cut, photonflow, lit, device, tmp_path):
    mask = np.zeros(SHAPE, np.uint8)
    mask[8, 9] = 1
    np.save(tmp_path / "mask.npy", mask)
    frames = (*run_of(lit, "flat", "frames"), "--size", size, "--mask", tmp_path / "mask.npy")
    photonflow("find", *frames, "-o", tmp_path / "flat.clust")
    flat = frames if source == "frames" else (tmp_path / "flat.clust",)
    summary = photonflow("calibrate", *flat, *cut, "--line", "Cu", "-o", tmp_path / "gain.npz", "--device", device)

    used = Photons(Stored.read(tmp_path / "flat.clust", size), SHAPE, isolated=bool(cut))
    gain, photons = positions.calibrate(used.kept, SHAPE, 8.04)
    with np.load(tmp_path / "gain.npz") as stored:
        np.testing.assert_allclose(stored["gain"], gain, rtol=1e-9)
        assert np.array_equal(stored["photons"], photons)
        assert np.array_equal(stored["calibrated"], photons >= 30)
    assert {name: summary["cuts"][name] for name in used.cuts} == used.cuts
    assert summary["clusters"] == used.cuts["kept"]
    unused = (photons < 30).sum() - (source == "frames")  # a .clust file does not know its mask
    assert summary["gain"]["uncalibrated_pixels"] == unused
    assert ("uncalibrated_pixels" in [w["code"] for w in summary["warnings"]]) == (unused > 0)


def save_tiff(path, values):
    Image.fromarray(values.astype("f4")).save(path, compression="tiff_lzw")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("fortran.npy", lambda path, values: np.save(path, np.asfortranarray(values))),
        ("big_endian.npy", lambda path, values: np.save(path, values.astype(">f4"))),
        ("integers.npy", lambda path, values: np.save(path, values.astype("u2"))),
        ("one_page.npy", lambda path, values: np.save(path, values[None])),
        ("compressed.npz", lambda path, values: np.savez_compressed(path, gain=values, other=[1])),
        ("lzw.tif", save_tiff),
    ],
)
def test_gain_maps_from_other_programs(name, save, photonflow, lit, tmp_path):
    gain = np.load(lit / "gain.npy").round()
    save(tmp_path / name, gain)
    photonflow("find", lit / "data.clust", "--gain", tmp_path / name, "--photons", tmp_path / "p.npy")
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, gain)
    assert np.array_equal(np.load(tmp_path / "p.npy")["energy"], want.energy)


def test_the_parts_of_a_run_add_up_to_the_whole(photonflow, lit, gain, eta, tmp_path):
    common = ("--gain", lit / "holes.npy", "--eta", lit / "eta.npz", "--zoom", 48)  # more than is added at once
    for part, frames in {"a.npy": "0:300", "b.tif": "300:301", "c.npy": "301:"}.items():
        files = ("--image", tmp_path / part, "--write-eta", tmp_path / f"{part}.npz")
        photonflow("find", lit / "data.clust", *common, "--frames", frames, *files)
    want = Photons(Stored.read(lit / "data.clust"), SHAPE, gain, WINDOWS, eta=eta)
    parts = [tmp_path / name for name in ("a.npy", "b.tif", "c.npy")]
    summary = photonflow("merge", "-o", tmp_path / "sum.npy", *parts)
    assert "counted_twice" not in [w["code"] for w in summary["warnings"]]
    assert np.array_equal(np.load(tmp_path / "sum.npy"), want.image(48))
    assert json.loads((tmp_path / "sum.npy.json").read_text())["frames"] == 900
    photonflow("merge", "-o", tmp_path / "sum.npz", *(f"{part}.npz" for part in parts))
    assert np.array_equal(np.load(tmp_path / "sum.npz")["counts"], want.eta())


@pytest.mark.parametrize("source", ["frames", "clust"])
def test_a_scan_adds_its_runs(source, photonflow, lit, gain, eta, device, tmp_path):
    runs = (run_of(lit, "data", source)[0], *run_of(lit, "flat", source))
    flags = ("--gain", lit / "holes.npy", "--eta", lit / "eta.npz", "--photons", "--write-eta", "--device", device)
    summary = photonflow("scan", *runs, *flags, "-o", tmp_path)
    parts = [Photons(Stored.read(lit / f"{run}.clust"), SHAPE, gain, WINDOWS, eta=eta) for run in ("data", "flat")]
    for run, want in zip(summary["runs"], parts, strict=True):
        assert np.array_equal(np.load(f"{run['folder']}/image.npy"), want.image(8))
        assert np.array_equal(np.load(f"{run['folder']}/photons.npy")["x"], want.x)
    assert np.array_equal(np.load(tmp_path / "image.npy"), sum(part.image(8) for part in parts))
    assert np.array_equal(np.load(tmp_path / "eta.npz")["counts"], sum(part.eta() for part in parts))
    table = np.genfromtxt(tmp_path / "spectrum.csv", delimiter=",", names=True)
    assert np.array_equal(table["count"], sum(part.spectrum(40.96) for part in parts))
    assert summary["line"]["unit"] == "keV"
