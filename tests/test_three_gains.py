"""Pedestals of JUNGFRAU's three gains, and the files that hold those and the gains."""

import h5py
import numpy as np
import photonflow as pf
import pytest
from jungfrau import CODES, FORCED, PHOTON, Detector, unmark, write_raw
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::photonflow.DataWarning")

BY_HAND = np.repeat([0, 1, 2], [150, 20, 20])
PEDESTAL_MODE = np.where(np.arange(200) % 10 == 9, 1 + np.arange(200) // 100, 0)


def codes(summary):
    return {w["code"] for w in summary["warnings"]}


@pytest.mark.parametrize("form", ["raw", "npy", "h5"])
@pytest.mark.parametrize("kind", ["three runs", "by hand", "pedestalmode"])
def test_each_kind_of_dark_run(photonflow, tmp_path, kind, form):
    d = Detector(16, 24)
    stages = PEDESTAL_MODE if kind == "pedestalmode" else BY_HAND
    frames = np.concatenate([d.darks(1, stage) for stage in stages])
    frames[stages > 0] += d.rng.integers(0, 9, frames[stages > 0].shape, np.uint16)
    frames[3, 1, 1] = CODES[1] | 9000  # a cosmic ray
    frames[stages == 2, 2, 2] = 3000  # a pixel that does not switch
    paths = []
    for i, taken in enumerate([stages == s for s in (2, 0, 1)] if kind == "three runs" else [stages >= 0]):
        paths.append(tmp_path / {"raw": f"dark{i}_master_0.json", "npy": f"{i}.npy", "h5": f"{i}.h5"}[form])
        if form == "raw":
            write_raw(paths[-1], frames[taken], np.take(FORCED, stages[taken]))
        elif form == "npy":
            np.save(paths[-1], frames[taken])
        else:
            with h5py.File(paths[-1], "w") as file:
                file["frames"] = frames[taken]

    summary = photonflow("pedestal", *paths, "-o", tmp_path / "p.npz", "--write-mask", tmp_path / "bad.npy")
    assert summary["stats"]["gain_frames"] == list(np.bincount(stages)) and summary["skipped_frames"] == 0
    assert codes(summary) - {"noisy_pixels"} == {"wrong_gain_pixels"}
    saved = np.load(tmp_path / "p.npz")
    assert_allclose(saved["mean"], frames[stages == 0].mean(0))
    for stage, means in enumerate(saved["means"]):
        own = frames[stages == stage]
        want = np.ma.MaskedArray(own & 0x3FFF, own & 0xC000 != CODES[stage]).mean(0)
        assert_allclose(means, want.filled(np.nan))
    assert np.argwhere(saved["wrong_gain"]).tolist() == [[2, 2]] and np.load(tmp_path / "bad.npy")[2, 2] == 16

    data = d.words(d.photons(3, bright=0.2))
    with pytest.warns(pf.DataWarning, match="noisy"):
        direct = pf.correct(data, paths, gain=d.gain).frames
        assert_array_equal(pf.correct(data, pedestal=tmp_path / "p.npz", gain=d.gain).frames, direct)
    assert np.argwhere(np.isnan(direct).any(0)).tolist() == [[2, 2]]


def test_headers_that_disagree_with_the_pixels(photonflow, tmp_path):
    dark = write_raw(tmp_path / "dark_master_0.json", Detector(8, 8).darks(190, 0), np.take(FORCED, BY_HAND))
    assert codes(photonflow("pedestal", dark)) == {"unforced_darks"}


def test_swissfel_pedestal(tmp_path):
    d = Detector(16, 24)
    photons = d.photons(3, bright=0.2)
    mask = np.zeros((16, 24), np.int64)
    mask[5, 6] = 1 << 9
    with h5py.File(tmp_path / "run.res.h5", "w") as file:
        file["gains"], file["gainsRMS"], file["pixel_mask"] = d.pedestal, np.full((3, 16, 24), 12.0), mask
    got = pf.correct(d.words(photons), pedestal=tmp_path / "run.res.h5", gain=d.gain, photon_energy=PHOTON).frames
    assert_array_equal(unmark(got), np.where(mask, np.nan, photons))

    single = np.zeros((1, 16, 24))
    single[0, 5, 6] = single[0, 10, 10] = 1
    found = pf.find(d.words(single), pedestal=tmp_path / "run.res.h5")
    assert np.argwhere(found.hitmap.values()).tolist() == [[10, 10]]
    with pytest.raises(pf.Error, match="needs the noise too"):
        pf.find(d.words(single), pedestal=d.pedestal)


def test_modules_are_numbered_down_the_columns(photonflow, tmp_path):
    keV = np.array([[1.0, 3], [2, 4]]).repeat(512, 0).repeat(1024, 1)
    files = [tmp_path / f"m{i}.npy" for i in range(4)]
    for i, file in enumerate(files):
        np.save(file, np.full((512, 1024), 120 / (i + 1), np.float32))
    with h5py.File(tmp_path / "stacked.h5", "w") as file:
        file["gains"] = np.concatenate([np.load(f) for f in files])
    words = np.full((1, 1024, 2048), 1120, np.uint16)
    for gain in (files, tmp_path / "stacked.h5"):
        settings = {"pedestal": np.full((1024, 2048), 1000), "gain": gain, "layout": "raw", "photon_energy": 100}
        assert_allclose(pf.correct(words, **settings, dtype="float32").frames[0], keV / 100, rtol=1e-6)
    with pytest.raises(pf.Error, match="has 4 modules, and gain has gains for 3"):
        pf.correct(words, **settings | {"gain": files[:3]})


def test_find_takes_a_module_file(photonflow, tmp_path):
    d = Detector(512, 1024, noise=3)
    d.gain.tofile(tmp_path / "gain.bin")
    photons = np.zeros((1, 512, 1024))
    photons[0, 5::10, 5::10] = 1
    np.save(tmp_path / "data.npy", d.words(photons))
    np.savez(tmp_path / "p.npz", mean=d.pedestal[0], noise=np.full((512, 1024), 4))
    summary = photonflow(
        "find", tmp_path / "data.npy", "--pedestal", tmp_path / "p.npz", "--gain", tmp_path / "gain.bin"
    )
    assert summary["line"]["unit"] == "keV" and summary["line"]["position"] == pytest.approx(PHOTON, abs=0.05)
