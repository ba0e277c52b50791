"""simulate --gain-switching, against correct and against NumPy."""

import numpy as np
import photonflow as pf
import pytest
from scipy import stats

SMALL = {"rows": 130, "cols": 141, "darks": 100, "frames": 12}
SMALL_FLAGS = ["--gain-switching", *(f"--{name}={value}" for name, value in SMALL.items())]


def convert(photonflow, files, *flags):
    inputs = ("--dark", *files["dark_runs"], "--gain", *files["gain_files"])
    return photonflow("correct", files["data"], *inputs, "--photon-energy", 12.4, *flags)


@pytest.mark.parametrize("flags", [(), ("--pedestal-mode",), ("--format", "npy")])
def test_correct_gives_back_the_photons(photonflow, tmp_path, flags):
    files = photonflow("simulate", tmp_path, *SMALL_FLAGS, *flags)
    summary = convert(photonflow, files, "-o", tmp_path / "out.npy")
    assert not summary["warnings"]
    got, truth = np.load(tmp_path / "out.npy"), np.load(files["truth"])
    in_g1, in_g2 = truth * 12.4 > 300, truth * 12.4 > 8500
    assert in_g1.sum() > in_g2.sum() > 0
    assert np.array_equal(got[~in_g2], truth[~in_g2])
    assert np.abs(got - truth)[in_g2].max() <= 5
    assert files["photons"] == truth.sum()


def test_headers_name_the_forced_gain(photonflow, tmp_path):
    flags = ("--gain-switching", "--rows", 4, "--cols", 6, "--darks", 2, "--frames", 1)
    photonflow("simulate", tmp_path, *flags)
    photonflow("simulate", tmp_path, *flags, "--pedestal-mode", "--force")
    record = np.dtype({"names": ["daq", "words"], "formats": ["<u4", "24<u2"], "offsets": [40, 112]})
    runs = {"dark_g0": [0, 0], "dark_g1": [1, 1], "dark_g2": [3, 3], "dark": [0, 0, 1] * 2 + [0, 0, 3] * 2}
    for name, codes in runs.items():
        records = np.fromfile(tmp_path / f"{name}_d0_f0_0.raw", record)
        assert list(records["daq"] >> 12 & 3) == codes
        assert (codes == records["words"].T >> 14).all()


def test_modules_have_gain_files_and_round_rings(photonflow, tmp_path):
    flags = ("--rows", 1024, "--darks", 8, "--frames", 2, "--flux", 40, "--summed-truth")
    files = photonflow("simulate", tmp_path, "--detector", "jungfrau", "--gain-switching", *flags)
    assert [np.fromfile(name).size for name in files["gain_files"]] == [3 * 512 * 1024] * 2
    convert(photonflow, files, "--image", tmp_path / "sum.npy")
    image, truth = np.load(tmp_path / "sum.npy"), np.load(files["truth"])
    seen = image != np.iinfo(np.int64).min
    assert image[seen].sum() == pytest.approx(truth.sum(), rel=1e-5)
    assert truth.mean() == pytest.approx(2 * 40, rel=0.01)
    assert np.median(truth[:, 255]) == pytest.approx(2 * np.median(truth[:, 250]), rel=0.1)

    assert files["beam_center"] == [515, 532]
    rows, cols = np.indices(image.shape) + 0.5
    off = np.hypot(cols - 515, rows - 532) - files["ring_radii"][0]
    ring, beside = image[seen & (abs(off) < 1)], image[seen & (abs(off - 30) < 1)]
    assert ring.min() > 20 * np.median(beside)


def test_python_equals_the_command_on_any_threads(photonflow, tmp_path):
    made = pf.simulate(gain_switching=True, **SMALL, photon_energy=9, flux=3, seed=5)
    for threads in (1, 3):
        flags = ("--photon-energy", 9, "--flux", 3, "--seed", 5, "--threads", threads)
        files = photonflow("simulate", tmp_path / str(threads), *SMALL_FLAGS, "--format", "npy", *flags)
        assert np.array_equal(made.dark, np.concatenate([np.load(name) for name in files["dark_runs"]]))
        assert np.array_equal(made.data, np.load(files["data"]))
        assert np.array_equal(made.gain, np.load(files["gain_files"][0]))
        assert np.array_equal(made.photons, np.load(files["truth"]))
    assert not np.array_equal(made.data, pf.simulate(gain_switching=True, **SMALL, seed=6).data)
    assert not pf.correct(made.data, made.dark, gain=made.gain, photon_energy=9).warnings


def test_counts_are_poisson():
    photons = pf.simulate(gain_switching=True, rows=24, cols=24, darks=1, frames=4000).photons
    mean, variance = photons.mean(axis=0), photons.var(axis=0)
    assert np.abs(variance / mean - 1).max() < 0.2
    faint = mean < 3
    zeros = (photons == 0).mean(axis=0)
    assert np.abs(zeros - stats.poisson.pmf(0, mean))[faint].max() < 0.03


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"flux": 2}, "flux needs gain_switching"),
        ({"gain_switching": True, "occupancy": 1}, "occupancy does not go"),
        ({"gain_switching": True, "negative": True}, "negative does not go"),
        ({"gain_switching": True, "photon_energy": 12400}, "1 to 100 keV"),
        ({"gain_switching": True, "flux": 1e4}, "at most 1000"),
    ],
)
def test_refusals(keywords, text):
    with pytest.raises(ValueError, match=text):
        pf.simulate(rows=4, cols=4, **keywords)
