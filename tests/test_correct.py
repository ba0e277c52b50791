"""The conversion to keV and photons, against NumPy, aare and the true photons."""

import json
import os
import subprocess
import warnings

import h5py
import numpy as np
import photonflow as pf
import pytest
from jungfrau import FORCED, PHOTON, Detector, convert, gather, spread, unmark, write_raw
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::photonflow.DataWarning")


def warned(*args, **settings):
    """Return a result of correct, and its warnings by code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = pf.correct(*args, **settings)
    return result, {w.code: str(w) for w in result.warnings}


@pytest.fixture(scope="module")
def two():
    """Two modules, one above the other."""
    d = Detector(1024, 1024)
    photons = d.photons(2)
    return d, photons, d.words(photons)


def known(d, **more):
    return {"pedestal": d.pedestal, "gain": d.gain} | more


def test_kev_agree_with_aare(device):
    aare = pytest.importorskip("aare")
    d = Detector(40, 72)
    words = d.words(d.photons(9, bright=0.3))
    pedestal, gain = d.pedestal.astype(np.float32), d.gain.astype(np.float32)
    got = pf.correct(words, pedestal=pedestal, gain=gain, device=device).frames
    assert got.dtype == np.float32
    assert_allclose(got, aare.apply_calibration(words, pd=pedestal, cal=gain), rtol=1e-6)
    exact = aare.apply_calibration(words, pd=d.pedestal, cal=d.gain)
    assert_allclose(pf.correct(words, **known(d), device=device).frames, exact, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32"])
@pytest.mark.parametrize("length", [1, 3])
def test_every_word_follows_the_docs(device, dtype, length):
    d = Detector(33, 50)
    words = d.rng.integers(0, 1 << 16, (40, 33, 50)).astype(np.uint16)
    words[:, :20] = d.words(d.photons(40, bright=0.1))[:, :20]
    words[3, 0, :4] = 0xFFFF, 0x4000, 0xC000, 0x8001
    d.gain[1, 30, 3] = 0
    d.pedestal[2, 31, 4] = np.nan
    want = convert(words, d.pedestal, d.gain, PHOTON).astype(np.float64)
    want = np.add.reduceat(want if dtype == "float32" else np.rint(want), np.arange(0, 40, length)).astype(np.float32)

    result, said = warned(words, **known(d), photon_energy=PHOTON, dtype=dtype, sum=length, batch=7, device=device)
    assert result.frames.dtype == dtype
    assert_array_equal(unmark(result.frames), want)
    assert_array_equal(result.frame_numbers - result.frame_numbers[0], np.arange(0, 40, length))
    assert_array_equal(unmark(result.image.values()), want.sum(0, np.float64))
    marked = result.stats["conversion"]["marked"]
    assert marked["invalid_code"] == (words >> 14 == 2).sum()
    assert marked["saturated"] == (words == 0xC000).sum()
    assert marked["uncalibrated_g2"] == (words[:, 31, 4] > 0xC000).sum()
    assert said.keys() >= {"saturated_pixels", "invalid_readings", "uncalibrated_readings"}
    assert ("short_sum" in said) == (length == 3)


def test_gaps_lose_no_photon(two, device):
    d, photons, words = two
    result = pf.correct(words, **known(d), photon_energy=PHOTON, device=device)
    assert result.frames.shape == (2, 1064, 1030) and result.frames.dtype == np.int32
    assert (result.frames[:, 514:550] == np.iinfo(np.int32).min).all()
    for module, top in enumerate((0, 550)):
        placed, true = result.frames[:, top : top + 514], photons[:, 512 * module :][:, :512]
        assert_array_equal(gather(placed), true)
        repeated, squares = spread(true)
        assert np.abs(placed - repeated / squares).max() < 1
    assert_array_equal(unmark(result.image.values()), unmark(result.frames).sum(0))
    assert result.image.masked().sum() == photons.sum() == result.stats["sum"]["total"]


def test_keep_and_mask(two):
    d, photons, words = two
    repeated, squares = spread(photons[0, :512])
    settings = known(d, photon_energy=PHOTON, frames=1)
    kept = pf.correct(words, **settings, double_pixels="keep").frames[0, :514]
    want = repeated.copy()
    want[[256, 257]] = want[:, [256, 257, 514, 515, 772, 773]] = 0
    assert_array_equal(kept, want)
    masked = pf.correct(words, **settings, double_pixels="mask").frames[0, :514]
    assert_array_equal(unmark(masked), np.where(squares > 1, np.nan, repeated))


def test_layout_file(two, device, tmp_path):
    d, _, words = two
    modules = [{"origin": [600.0, 5], "turn": 90.0}, {"origin": [0, 0], "turn": 270, "flip": True}]
    (tmp_path / "layout.json").write_text(json.dumps({"modules": modules}), "utf-8-sig")
    got = pf.correct(words[0], **known(d), layout=tmp_path / "layout.json", device=device).frames[0]
    first, second = (np.divide(*spread(m)) for m in np.split(convert(words[0], d.pedestal, d.gain), 2))
    want = np.full((1035, 1114), np.nan)
    want[5:, 600:], want[:1030, :514] = np.rot90(first), np.rot90(second[::-1], 3)
    assert_array_equal(got, want)


def test_command_from_raw_files_to_hdf5(photonflow, two, device, tmp_path):
    pytest.importorskip("hdf5plugin")
    d, photons, words = two
    files = [tmp_path / f"{name}.bin" for name in "ab"]
    for file, module in zip(files, np.split(d.gain, 2, axis=1), strict=True):
        module.tofile(file)
    data = write_raw(tmp_path / "data_master_0.json", words, numbers=[7, 9])
    np.save(tmp_path / "means.npy", d.pedestal)
    mask = np.zeros((1024, 1024), bool)
    mask[600, 300] = True
    np.save(tmp_path / "mask.npy", mask)
    inputs = "--gain", *files, "--pedestal", tmp_path / "means.npy", "--mask", tmp_path / "mask.npy"
    outputs = [("-o", tmp_path / name) for name in ("run.h5", "run.npy")]
    outputs += [("--image", tmp_path / f"sum.{ending}") for ending in ("npy", "tif", "png")]
    settings = "--photon-energy", PHOTON, "--dtype", "int16", "--device", device
    summary = photonflow("correct", *inputs, *settings, *sum(outputs, ()), data)
    assert "missing_frames" in {w["code"] for w in summary["warnings"]}

    frames = np.load(tmp_path / "run.npy")
    assert_array_equal(gather(frames[:, :514]), photons[:, :512])
    assert (frames[:, 638, 302] == -32768).all()
    with h5py.File(tmp_path / "run.h5") as file:
        assert_array_equal(file["entry/data/data"], frames)
        assert_array_equal(file["entry/instrument/detector/pixel_mask"][()] != 0, frames[0] == -32768)
    total = unmark(np.load(tmp_path / "sum.npy"))
    assert_array_equal(total, unmark(frames).sum(0))
    assert_array_equal(unmark(np.asarray(pytest.importorskip("PIL.Image").open(tmp_path / "sum.tif"))), total)
    assert json.loads((tmp_path / "run.npy.json").read_text())["settings"]["photon_energy"] == PHOTON


def test_high_gain(tmp_path):
    d = Detector(512, 1024)
    normal = d.gain.copy()
    d.gain[0] = normal[0] * 2.4
    photons = np.minimum(d.photons(1), 8)
    words = d.words(photons)
    words[0, 0, 0] = 0x3FFF
    data = write_raw(tmp_path / "high_master_0.json", words, states=1)
    normal.tofile(tmp_path / "three.bin")
    np.concatenate([normal, d.gain[:1]]).tofile(tmp_path / "four.bin")
    with h5py.File(tmp_path / "six.h5", "w") as file:
        file["gains"] = np.concatenate([normal, d.gain])
    settings = {"pedestal": d.pedestal, "photon_energy": PHOTON, "layout": "raw"}
    want = np.where(words == 0x3FFF, np.inf, photons)
    for gain in ("four.bin", "six.h5"):
        assert_array_equal(unmark(warned(data, gain=tmp_path / gain, **settings)[0].frames), want)
    assert_array_equal(unmark(warned(words, gain=tmp_path / "four.bin", high_gain=True, **settings)[0].frames), want)
    with pytest.raises(pf.Error, match="three.bin has no HG0"):
        pf.correct(data, gain=tmp_path / "three.bin", **settings)
    dark = write_raw(tmp_path / "dark_master_0.json", d.darks(2, 0))
    assert "highgain0" in warned(data, dark, gain=tmp_path / "four.bin")[1]["mixed_gain_settings"]


def test_convert_keeps_or_tells_of_high_gain(photonflow, tmp_path):
    d = Detector(20, 30)
    normal = d.gain.copy()
    d.gain[0] *= 2.4
    photons = np.minimum(d.photons(2), 8)
    data = write_raw(tmp_path / "high_master_0.json", d.words(photons), states=1)
    assert not photonflow("convert", data, tmp_path / "high.h5")["warnings"]
    gain = np.concatenate([normal, d.gain[:1]])
    got = pf.correct(tmp_path / "high.h5", **known(d, gain=gain), photon_energy=PHOTON)
    assert_array_equal(got.frames, photons)
    said = photonflow("convert", data, tmp_path / "high.npy")["warnings"]
    assert [w["code"] for w in said] == ["unmarked_high_gain"]


def test_darks_of_three_gains_at_the_start_and_through_convert(photonflow, tmp_path):
    d = Detector(20, 30)
    d.pedestal = np.rint(d.pedestal)
    photons = d.photons(12)
    words = np.concatenate([d.darks(200, 0), d.darks(4, 1), d.darks(4, 2), d.words(photons)])
    states = np.repeat([*FORCED, 0], [200, 4, 4, 12])
    data = write_raw(tmp_path / "all_master_0.json", words, states)
    photonflow("convert", data, tmp_path / "all.h5", "--keep-forced-gain")
    for run in (data, tmp_path / "all.h5"):
        got = pf.correct(run, dark_frames=208, gain=d.gain, photon_energy=PHOTON)
        assert_array_equal(got.frames, photons)


@pytest.mark.parametrize("roi", [np.s_[500:530, 10:50], np.s_[256:768, 0:1024]])
def test_an_roi_takes_the_gains_of_whole_modules(two, roi, tmp_path):
    d, photons, words = two
    files = [tmp_path / f"{name}.bin" for name in "ab"]
    for file, module in zip(files, np.split(d.gain, 2, axis=1), strict=True):
        module.tofile(file)
    data = write_raw(tmp_path / "data_master_0.json", words, roi=roi)
    settings = {"pedestal": d.pedestal[(..., *roi)], "photon_energy": PHOTON}
    for gain in (files, d.gain[(..., *roi)]):
        assert_array_equal(pf.correct(data, gain=gain, **settings).frames, photons[(..., *roi)])
    with pytest.raises(pf.Error, match="has 2 modules"):
        pf.correct(data, gain=files[0], **settings)

    moved = slice(roi[0].start + 1, roi[0].stop + 1), roi[1]
    dark = write_raw(tmp_path / "dark_master_0.json", words, roi=moved)
    with pytest.raises(pf.Error, match=f"starts at row {moved[0].start}, column"):
        pf.correct(data, dark, gain=files)


def test_a_gain_file_for_two_modules(two, tmp_path):
    d, _, words = two
    d.gain[:, :512].tofile(tmp_path / "a.bin")
    _, said = warned(words[:1], **known(d, gain=[tmp_path / "a.bin"] * 2), layout="raw")
    assert said.keys() == {"repeated_gain"}


@pytest.mark.parametrize(("pulses", "absent"), [([4, 8, 12], 0), ([4, 8, 20], 2), ([4, 6, 9], 3)])
def test_absent_frames_are_those_off_the_step(pulses, absent, tmp_path):
    d = Detector(20, 30)
    with h5py.File(tmp_path / "run.h5", "w") as file:
        group = file.create_group("data/JF01T01V01")
        group["data"], group["is_good_frame"] = d.darks(3, 0), np.ones((3, 1), np.uint8)
        group["pulse_id"] = np.array(pulses, np.uint64)[:, None]
    _, said = warned(tmp_path / "run.h5", **known(d))
    assert said.get("absent_frames", "0 frames").startswith(f"{absent} frames")
    assert len(said) == (absent > 0)


def test_a_pedestal_of_0_is_lacking():
    d = Detector(20, 30)
    photons = d.photons(2, bright=0).astype(float)
    words = d.words(photons)
    d.pedestal[0, 3, 4], photons[:, 3, 4] = 0, np.nan
    result = pf.correct(words, **known(d), photon_energy=PHOTON)
    assert_array_equal(unmark(result.frames), photons)
    assert result.stats["conversion"]["bad_pixels"]["no_pedestal"] == 1


def test_geometry_that_is_too_little_for_dials(tmp_path):
    d = Detector(20, 30)
    settings = known(d, output=tmp_path / "run.h5", force=True, distance=90, beam_center=(3, 4))
    assert "give --photon-energy too" in warned(d.darks(1, 0), **settings)[1]["incomplete_geometry"]
    assert not warned(d.darks(1, 0), **settings, photon_energy=PHOTON)[1]


def test_moench_integrates_with_one_plane(device):
    rng = np.random.default_rng(2)
    gain, dark = rng.uniform(140, 160, (20, 30)), rng.integers(3000, 3010, (120, 20, 30)).astype(np.uint16)
    data = rng.integers(9000, 16383, (5, 20, 30)).astype(np.uint16)
    data[1, 2, 3] = 16383
    result, said = warned(data, dark, gain=gain, detector="moench", device=device)
    want = np.where(data == 16383, np.inf, (data - dark.mean(0)) / gain)
    assert_allclose(result.frames, want, rtol=1e-6)
    assert said.keys() == {"saturated_pixels"}


@pytest.mark.parametrize("mean", [0, 0.1, 2, 5, 9, 15])
@pytest.mark.parametrize("offset", [-1.2, -0.3, 0, 0.2, 0.3, 1])
def test_zero_peak(mean, offset):
    d = Detector(100, 120)
    words = d.words(d.photons(3, mean))
    d.pedestal[0] -= offset * PHOTON * d.gain[0]
    result, said = warned(words, **known(d), photon_energy=PHOTON)
    if mean <= 2:
        assert result.stats["conversion"]["zero_peak_kev"] == pytest.approx(offset * PHOTON, abs=0.3)
        assert ("zero_peak" in said) == (abs(offset) > 0.25)
    elif abs(offset) < 0.25:
        assert not said


def test_a_gain_with_no_pedestal():
    d = Detector(20, 30)
    photons = d.photons(4, bright=0.1)
    result, said = warned(d.words(photons), [d.darks(200, 0), d.darks(3, 1)], gain=d.gain, photon_energy=PHOTON)
    assert_array_equal(unmark(result.frames), np.where(photons >= 600, np.nan, photons))
    assert (
        said.keys() == {"no_pedestal"}
        and f"G2, so bright pixels are marked bad: {(photons >= 600).sum()} " in said["no_pedestal"]
    )


def test_scan_and_merge(photonflow, tmp_path):
    d = Detector(20, 30)
    d.pedestal = np.rint(d.pedestal)  # the darks of G2 have no noise to average its rounding away
    runs = [d.photons(n) for n in (3, 4)]
    for i, photons in enumerate(runs):
        words = d.words(photons)
        words[0, 0, i] = (0xC000, 0x8000)[i]
        np.save(tmp_path / f"run{i}.npy", words)
    darks = [tmp_path / f"g{stage}.npy" for stage in range(3)]
    for stage, dark in enumerate(darks):
        np.save(dark, d.darks(200, stage))
    np.save(tmp_path / "gain.npy", d.gain)
    paths = [tmp_path / "run0.npy", tmp_path / "run1.npy"]
    settings = {"dark": darks, "gain": tmp_path / "gain.npy", "photon_energy": PHOTON}
    with pytest.warns(pf.DataWarning):
        done = pf.scan([*paths, darks[1]], tmp_path / "out", correct=True, write_frames=True, **settings)
    want = np.concatenate(runs).sum(0).astype(float)
    want[0, :2] = np.inf, np.nan
    assert_array_equal(unmark(done.sum.values()), want)
    assert [(run.folder / "frames.h5").exists() for run in done.runs] == [True, True]

    flags = [word for dark in darks for word in ("--dark", dark)] + [
        "--gain",
        settings["gain"],
        "--photon-energy",
        PHOTON,
    ]
    again = photonflow("scan", "--correct", *paths, "-o", tmp_path / "out", *flags)
    assert [run["skipped"] for run in again["runs"]] == [True, True]
    line = [os.environ.get("PHOTONFLOW", "build/photonflow"), "scan", "--correct", *paths, *flags]
    shown = subprocess.check_output([*map(str, line), "-o", tmp_path / "out"], text=True)
    assert "0 converted, 2 finished before" in shown and "clusters" not in shown
    photonflow("merge", "-o", tmp_path / "both.npy", *(run.folder / "sum.npy" for run in done.runs))
    assert_array_equal(unmark(np.load(tmp_path / "both.npy")), want)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dtype": "int16"}, "needs photon_energy"),
        ({"photon_energy": 12400}, "want keV"),
        ({"layout": "gaps"}, "whole JUNGFRAU modules"),
        ({"layout": "raw", "double_pixels": "split"}, "no room"),
        ({"gain": np.ones((3, 4, 5))}, r"shape \[3 4 5\]"),
        ({"gain": np.ones((2, 8, 8))}, r"shape \[2 8 8\]"),
        ({"gain": np.zeros((3, 8, 8))}, "only 0 and NaN"),
        ({"pedestal": np.ones((3, 4, 5))}, "4×5 pixels"),
        ({"output": "frames.tif"}, "must end in"),
    ],
)
def test_refusals(settings, cause):
    d = Detector(8, 8)
    with pytest.raises((pf.Error, ValueError), match=cause):
        pf.correct(d.darks(2, 0), **known(d, **settings))
