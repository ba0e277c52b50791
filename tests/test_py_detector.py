"""JUNGFRAU's gain checks on frames that do not name their detector."""

import h5py
import numpy as np
import photonflow as pf
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")


@pytest.fixture(scope="module")
def frames():
    """Dark frames, data in G0, and that data with some pixels in G1 and G2."""
    dark, data = pf.simulate(rows=23, cols=37, darks=150, frames=60, drift=0)
    gains = np.random.default_rng(1).choice(np.uint16([0, 1, 3]), data.shape, p=[0.9995, 0.0003, 0.0002])
    return dark, data, data | gains << 14


def checked(result):
    return result.stats["stats"]["switched_pixels"], [w.code for w in result.warnings]


@pytest.mark.parametrize("form", ["array", "h5py"])
def test_a_name_brings_the_gain_checks(frames, form, device, tmp_path):
    dark, plain, switched = frames
    count = np.count_nonzero(switched >> 14)
    with h5py.File(tmp_path / "run.h5", "w") as file:
        data = switched if form == "array" else file.create_dataset("data", data=switched, chunks=(7, 8, 8))
        named = pf.find(data, dark=dark, detector="jungfrau", save_pedestal=tmp_path / "p.npz", device=device)
        assert checked(named) == (count, ["gain_switched"])
        assert checked(pf.find(data, pedestal=tmp_path / "p.npz", device=device)) == (count, ["gain_switched"])
        assert checked(pf.find(data, dark=dark, device=device)) == (0, ["unnamed_detector"])
        assert checked(pf.find(data, dark=dark, detector="moench", device=device)) == (0, [])
    assert checked(pf.find(plain, dark=dark, device=device)) == (0, [])
    assert bytes(np.load(tmp_path / "p.npz")["detector"]).decode() == "Jungfrau"
    with pytest.raises(pf.Error, match="p.npz is from a JUNGFRAU, and detector says moench"):
        pf.find(plain, pedestal=tmp_path / "p.npz", detector="moench")


def test_frames_on_a_gpu_are_sampled_too(frames, gpu):
    import jax

    dark, plain, switched = frames
    assert checked(pf.find(jax.device_put(switched), dark=dark)) == (0, ["unnamed_detector"])
    assert checked(pf.find(jax.device_put(plain), dark=dark)) == (0, [])
