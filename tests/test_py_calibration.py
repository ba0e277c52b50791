"""aare's functions for JUNGFRAU's gains, against aare's."""

import aare
import numpy as np
import photonflow as pf
import pytest

SHAPE = (70, 131)  # more pixels than one thread takes at a time


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(pf._calibration, "_STEP", 2 * SHAPE[0] * SHAPE[1])


@pytest.fixture(scope="module")
def raw():
    """Words of every gain code. Some pixels never have one of them."""
    return np.random.default_rng(1).integers(0, 1 << 16, (7, *SHAPE), np.uint16)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("planes", [(3,), ()])
def test_apply_calibration_equals_aares(raw, dtype, planes):
    pd, cal = np.random.default_rng(2).uniform(-50, 9000, (2, *planes, *SHAPE)).astype(dtype)
    got, want = (p.apply_calibration(raw, pd=pd, cal=cal) for p in (pf, aare))
    assert got.dtype == want.dtype and np.array_equal(got, want)


@pytest.mark.parametrize(
    "name", [*(f"calculate_pedestal{form}" for form in ("", "_float", "_g0", "_g0_float")), "count_switching_pixels"]
)
def test_sums_by_gain_equal_aares(raw, name):
    got, want = (getattr(p, name)(raw, n_threads=3) for p in (pf, aare))
    assert got.dtype == want.dtype and np.array_equal(got, want) and not got.all()


def test_known_energies_and_refusals():
    words = [[[3400, 0x4000 + 14985, 0xC000 + 14999]]]
    pd, cal = (np.repeat(values, 3).reshape(3, 1, 3) for values in ([3000, 15000, 15000], [40, -1.5, -0.125]))
    assert pf.apply_calibration(words, pd=pd, cal=cal).tolist() == [[[10, 10, 8]]]
    with pytest.raises(ValueError, match=r"both must have \(3, 1, 3\) or \(1, 3\)"):
        pf.apply_calibration(words, pd=pd[:2], cal=cal[:2])
    with pytest.raises(ValueError, match="frames, rows, cols"):
        pf.calculate_pedestal(words[0])


def test_load_calibration_equals_aares(tmp_path):
    gains = np.arange(4.0 * 512 * 1024)
    gains.tofile(path := tmp_path / "gains.bin")
    for hg0 in (False, True):
        assert np.array_equal(pf.load_calibration(path, hg0), aare.load_calibration(path, hg0))
    gains[:-1].tofile(path)
    with pytest.raises(pf.Error, match="gains.bin: 16777208 bytes, and 4 planes"):
        pf.load_calibration(path, hg0=True)
