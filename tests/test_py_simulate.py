"""photonflow.simulate against the command."""

import numpy as np
import photonflow as pf
import pytest

SMALL = {"rows": 32, "cols": 35, "darks": 3, "frames": 20}


@pytest.mark.parametrize(
    ("line", "flag"),
    [("Mo", "mo"), (np.float32(12.5), "12.5"), (["Fe", 9], "Fe,9"), ({"Fe": 1, 17.4: 2.5}, "Fe,17.4:2.5")],
)
def test_keywords_equal_the_flags(photonflow, tmp_path, line, flag):
    shape = [f"--{name}={value}" for name, value in SMALL.items()]
    options = ("--flats", 5, "--sample", "both", "--gain-spread", 0.04, "--line", flag)
    files = photonflow("simulate", tmp_path, "--format", "npy", *shape, *options)
    runs = pf.simulate(**SMALL, flats=5, sample="both", gain_spread=0.04, line=line)
    for name, run in zip(("dark", "data", "flat"), runs, strict=True):
        assert np.array_equal(run, np.load(files[name])), name


def test_only_flats_add_a_run():
    assert len(pf.simulate(**SMALL, sample="edge", gain_spread=0.1, line="Cu")) == 2
    assert pf.simulate(**SMALL, flats=0)[2].shape == (0, 32, 35)


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"line": "copper"}, '"line": want an energy'),
        ({"line": []}, '"line": want an energy'),
        ({"sample": "star"}, '"sample": want one of none, edge'),
        ({"gain_spread": float("nan")}, "gain_spread is nan"),
        ({"common_mode": (25, "pixels")}, "want frame, rows"),
        ({"step": 40}, "want ADU:FRAME"),
        ({"step": (40, -1)}, "want ADU:FRAME"),
    ],
)
def test_refusals(keywords, text):
    with pytest.raises(ValueError, match=text):
        pf.simulate(**SMALL, **keywords)


@pytest.mark.parametrize(
    ("fault", "flags"),
    [
        ({"common_mode": 25}, "--common-mode 25:frame"),
        ({"common_mode": (np.float32(25), "adc")}, "--common-mode 25:200x25"),
        ({"step": (-200, 5), "ramp": 30, "region": (0, 25, 3, 9)}, "--step -200:5 --ramp 30 --region 0:25,3:9"),
        ({"jumps": (0.1, 1100, 5)}, "--jumps 0.1:1100:5"),
        ({"spot": (4, 9, 5, 7), "spot_occupancy": 2}, "--spot 4:9,5:7 --spot-occupancy 2"),
        ({"lit_darks": True, "negative": True}, "--lit-darks --negative"),
    ],
)
def test_faults_equal_the_flags(photonflow, tmp_path, fault, flags):
    shape = [f"--{name}={value}" for name, value in SMALL.items()]
    files = photonflow("simulate", tmp_path, "--format", "npy", *shape, *flags.split())
    dark, data = pf.simulate(**SMALL, **fault)
    assert np.array_equal(dark, np.load(files["dark"]))
    assert np.array_equal(data, np.load(files["data"]))
    assert not np.array_equal(data, pf.simulate(**SMALL)[1])


def added(**fault):
    """What a fault adds to the dark, data and flat frames, to within 1 ADU of rounding."""
    shape = {"rows": 32, "cols": 35, "darks": 300, "frames": 300, "flats": 300}
    return [a.astype(int) - b for a, b in zip(pf.simulate(**shape, **fault), pf.simulate(**shape), strict=True)]


@pytest.mark.parametrize(("shape", "block"), [("frame", (32, 35)), ("rows", (1, 35)), ("10x8", (10, 8))])
def test_common_mode_is_drawn_for_each_block_frame_and_run(shape, block):
    runs = np.array(added(common_mode=(30, shape)))
    offsets = runs[..., :: block[0], :: block[1]]
    assert abs(runs - offsets.repeat(block[0], 2).repeat(block[1], 3)[..., :32, :35]).max() <= 1
    assert offsets.std() == pytest.approx(30, rel=0.07)
    for axis in np.flatnonzero(np.array(offsets.shape) > 1):
        assert np.diff(offsets, axis=axis).std() == pytest.approx(30 * 2**0.5, rel=0.1)


def test_a_step_and_a_ramp_move_their_region_of_the_data():
    dark, data, flat = added(step=(-200, 100), ramp=500, region=(3, 25, 4, 9))
    want, frames = np.zeros(data.shape), np.arange(300)[:, None, None]
    want[:, 4:9, 3:25] = frames / 2 - 200 * (frames >= 100)
    assert abs(data - want).max() <= 1
    assert not dark.any()
    assert not flat.any()


def test_a_share_of_the_pixels_jumps():
    _, data, _ = added(jumps=(0.1, 1100, 70))
    jumped = data[70] > 0
    assert jumped.mean() == pytest.approx(0.1, abs=0.025)
    assert not data[:70].any()
    assert abs(data[70:] - 1100 * jumped).max() <= 1


def test_a_spot_has_the_light_of_its_photons():
    _, data, flat = added(spot=(4, 14, 20, 26), spot_occupancy=2)
    assert data[:, 21:25, 5:13].mean() == pytest.approx(2 * 1215, rel=0.02)
    data[:, 19:27, 3:15] = 0
    assert not data.any()
    assert not flat.any()


def test_lit_darks_and_negative_pulses():
    light = added(occupancy=0)[1]
    dark, data, _ = added(lit_darks=True)
    assert dark.mean() == pytest.approx(-light.mean(), rel=0.05)
    assert abs(np.corrcoef(dark.ravel(), light.ravel())[0, 1]) < 0.02
    assert not data.any()
    assert abs(added(negative=True)[1] - 2 * light).max() <= 2


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ({"common_mode": -1}, "common mode -1: want 0 to"),
        ({"ramp": float("nan")}, "ramp NaN"),
        ({"jumps": (2, 100, 0)}, "want 0 to 1"),
        ({"region": (0, 36, 0, 5)}, "35 columns and 32 rows"),
        ({"spot": (0, 5, 0, 5), "spot_occupancy": 17}, "want 0 to 16"),
    ],
)
def test_faults_out_of_range(fault, text):
    with pytest.raises(pf.Error, match=text):
        pf.simulate(**SMALL, **fault)
