"""Positions and gains from simulated raw frames, against the truth. `pytest -s` prints the figures."""

import shutil

import numpy as np
import pytest

BEAM = ("--line", "Cu", "--gain-spread", 0.04)
BORDER = 2  # pixels, whose photons lose charge over the edge


def raw(folder, run):
    return folder / f"{run}_master_0.json", "--dark", folder / "dark_master_0.json"


@pytest.fixture(scope="module")
def placed(photonflow, tmp_path_factory):
    """A flat field placed by the tables of another: its photons, the truth, its image, and the tables' photons."""
    folder = tmp_path_factory.mktemp("placed")
    photonflow("simulate", folder, *BEAM, "--darks", 500, "--frames", 200, "--flats", 400)
    gain, eta = ("--gain", folder / "gain.npy"), folder / "eta.npz"
    learnt = photonflow("eta", *raw(folder, "flat"), *gain, "--energy", "6:10", "-o", eta)
    files = ("--photons", folder / "photons.npy", "--image", folder / "image.npy")
    photonflow("find", *raw(folder, "data"), *gain, "--eta", eta, *files)
    arrays = [np.load(folder / f"{name}.npy") for name in ("photons", "truth", "image")]
    shutil.rmtree(folder)
    return *arrays, learnt["eta"]["photons"][0]


@pytest.fixture(scope="module")
def calibrated(photonflow, tmp_path_factory):
    """A small sensor with 1000 photons a pixel: the summary, found over true gains, and the line's widths with each."""
    folder = tmp_path_factory.mktemp("calibrated")
    photonflow("simulate", folder, *BEAM, "--rows", 28, "--cols", 28, "--frames", 40_000, "--flats", 80_000)
    summary = photonflow("calibrate", *raw(folder, "flat"), "--line", "Cu", "-o", folder / "gain.npz")
    ratio = np.load(folder / "gain.npz")["gain"] / np.load(folder / "gain.npy")
    lines = [photonflow("find", *raw(folder, "data"), "--gain", folder / g)["line"] for g in ("gain.npz", "gain.npy")]
    shutil.rmtree(folder)
    return summary, ratio, [line["fwhm"] / line["position"] for line in lines]


def squared_errors(photons, truth):
    """Returns each photon's squared distance from the nearest true one of its frame."""
    stride = 1024  # puts the frames one below the other, far apart
    true_x, true_y = truth[:, 1], truth[:, 0] * stride + truth[:, 2]
    order = np.argsort(true_y)
    true_x, true_y, y = true_x[order], true_y[order], photons["frame"] * stride + photons["y"]
    at, least = np.searchsorted(true_y, y), np.full(len(y), np.inf)
    for step in range(-20, 21):  # a row has about 6
        near = (at + step).clip(0, len(order) - 1)
        least = np.minimum(least, (true_x[near] - photons["x"]) ** 2 + (true_y[near] - y) ** 2)
    return least


def test_position_error(placed):
    photons, truth, _, _ = placed
    errors = squared_errors(photons, truth)
    inside = np.maximum(abs(photons["x"] - 200), abs(photons["y"] - 200)) < 200 - BORDER
    rms, with_border = np.sqrt(errors[inside].mean() / 2), np.sqrt(errors.mean() / 2)
    print(f"rms on one axis: {rms:.4f} pixel, and {with_border:.4f} with the border")
    assert len(photons) > 0.75 * len(truth)
    assert rms <= 0.060
    assert with_border <= 0.061


def test_ripple(placed):
    _, _, image, flat_photons = placed
    folded = image.reshape(400, 8, 400, 8).sum((0, 2))
    chance = np.sqrt(63 / folded.sum() + 63 / flat_photons)  # of the image, and of the tables
    print(f"ripple: {folded.std() / folded.mean():.2%}, and by chance {chance:.2%}")
    assert folded.std() / folded.mean() <= 1.2 * chance


def test_gain_error(calibrated):
    summary, ratio, _ = calibrated
    inside, photons = ratio[BORDER:-BORDER, BORDER:-BORDER], summary["gain"]["median_photons"]
    error = np.sqrt(np.mean((inside - 1) ** 2))
    print(f"gain error: {error:.2%}, with a common scale of {inside.mean():.4f}, from {photons} photons a pixel")
    assert photons == pytest.approx(1000, rel=0.02)
    assert error <= 0.014


def test_the_width_of_the_line(calibrated):
    summary, _, (found, true) = calibrated
    print(f"FWHM: {8040 * found:.0f} eV, and {8040 * true:.0f} eV with the true gains")
    assert found == pytest.approx(true, rel=0.01)  # the noise hides the spread: with no map the line is 2 % wider
    assert summary["gain"]["fwhm_after"] < summary["gain"]["fwhm_before"]
