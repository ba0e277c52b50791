"""The Python histograms against aare, NumPy and the command."""

import gc
import weakref

import numpy as np
import photonflow as pf
import pytest

AXIS = {"rows": 7, "cols": 11, "n_bins": 32, "xmin": 0, "xmax": 128}  # its scale is exact in float32
TRACKED = {"rows": 23, "cols": 37, "n_bins": 128, "xmin": -256, "xmax": 1792}
pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")


def frames_of(dtype, n=40):
    return np.random.default_rng(1).uniform(0, 150, (n, 7, 11)).astype(dtype)


def binned(values, axis=AXIS):
    def count(pixel):
        return np.histogram(pixel[pixel < axis["xmax"]], axis["n_bins"], (axis["xmin"], axis["xmax"]))[0]

    return np.apply_along_axis(count, 2, np.moveaxis(values, 0, 2))


@pytest.mark.parametrize("suffix", ["", "_d", "_f", "_u8", "_u16", "_u32", "_u64"])
def test_equals_aare(suffix, device):
    aare = pytest.importorskip("aare")
    axis = AXIS | {"n_bins": 3, "xmin": 0.3, "xmax": 140.1}  # uint8 counts reach their maximum
    theirs = getattr(aare, "PixelHistogram" + suffix)(**axis)
    ours = getattr(pf, "PixelHistogram" + suffix)(**axis, device=device)
    for frame in frames_of(np.float64, 900):
        theirs.fill_async(frame)
        ours.fill_async(frame)
    np.testing.assert_array_equal(ours.values(), theirs.values(), strict=True)
    np.testing.assert_allclose(ours.bin_edges(), theirs.bin_edges(), rtol=1e-14)
    np.testing.assert_allclose(ours.bin_centers(), theirs.bin_centers(), rtol=1e-14)


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64", "int64", ">u2"])
def test_stacks_frames_and_strides_equal_numpy(dtype, device):
    frames = frames_of(dtype)
    h = pf.PixelHistogram_u32(**AXIS, device=device)
    h.fill_async(frames[::2])
    h.fill_async(frames[:0])
    for frame in frames[1::2]:
        h.fill_async(np.asfortranarray(frame))
    want = binned(frames)
    np.testing.assert_array_equal(h.values(), want)
    np.testing.assert_array_equal(h.values_pixel(2, 9), want[2, 9])
    np.testing.assert_array_equal(h.spectrum().values(), want.sum((0, 1)))
    assert (h.n_frames, h.outside()) == (40, {"below": 0, "above": (frames >= 128).sum(), "nan": 0})
    h.reset()
    assert not h.values().any()


def test_a_stack_of_many_batches(device):
    frames = frames_of(np.uint16, 101)
    h = pf.PixelHistogramCUDA(**AXIS, dtype=np.uint16, batch_size=3, device=device)
    h.fill_histogram(frames)
    np.testing.assert_array_equal(h.values(), binned(frames))
    assert (h.rows, h.cols, h.n_bins, h.batch_size, h.dtype) == (7, 11, 32, 3, np.uint16)


def test_a_frame_may_be_rewritten_at_once(device):
    frames, room = frames_of(np.uint16), np.empty((7, 11), np.uint16)
    h = pf.PixelHistogram(**AXIS, device=device)
    for frame in frames:
        room[...] = frame
        h.fill_async(room)
        room[...] = 0
    np.testing.assert_array_equal(h.values(), binned(frames))


@pytest.mark.parametrize("counts", [np.uint32, np.float64])
def test_pinned_arrays_and_values_into_one(counts, device):
    frames, out = frames_of(np.uint16, 4000), np.empty((7, 11, 32), counts)
    want, alive = binned(frames), weakref.ref(frames)
    h = pf.PixelHistogramCUDA(**AXIS, storage_dtype=counts, device=device)
    for _ in range(2):
        h.register_input_buffer(frames)
    h.register_output_buffer(out)
    h.fill_histogram(frames[:1000])
    h.fill_histogram(frames[1000:])
    del frames
    assert h.values(out=out) is out
    np.testing.assert_array_equal(out, want)
    h.close()
    gc.collect()
    assert alive() is None


def test_mask(device):
    mask, frames = np.eye(7, 11, dtype=bool), frames_of(np.uint16)
    h = pf.PixelHistogram(**AXIS, mask=mask, device=device)
    h.fill_async(frames)
    np.testing.assert_array_equal(h.values(), binned(frames) * ~mask[..., None])


def test_refusals_change_nothing():
    h, frames = pf.PixelHistogram_u16(**AXIS), frames_of(np.uint16)
    with pytest.raises(ValueError, match="shape"):
        h.fill_async(np.zeros((11, 7)))
    h.fill_async(frames)
    for refused, error, text in [
        (lambda: h.fill_async(frames + 0.5), ValueError, "do not fit uint16"),
        (lambda: h.values(np.empty((7, 11, 32), np.uint8)), TypeError, "uint8"),
        (lambda: h.values(np.empty((7, 11, 31), np.uint16)), ValueError, "shape"),
        (lambda: h.values(np.empty((7, 11, 64), np.uint16)[..., ::2]), ValueError, "contiguous"),
        (lambda: h.values_pixel(7, 0), IndexError, "row 7"),
        (h.device_values, pf.Error, "CPU"),
        (lambda: pf.PixelHistogram(7, 11, 0, 0, 1), pf.Error, "bins"),
        (lambda: pf.PixelHistogram(7, 11, 5, 0, np.inf), ValueError, "finite"),
        (lambda: pf.PixelHistogram_u64(4000, 4000, 65536, 0, 1), MemoryError, "fewer bins"),
        (lambda: pf.PedestalTrackingPixelHistogram(**AXIS).fill_async(frames), pf.Error, "update_mean"),
        (pf.PedestalTrackingPixelHistogram(**AXIS).update_mean, pf.Error, "dark"),
    ]:
        with pytest.raises(error, match=text):
            refused()
    np.testing.assert_array_equal(h.values(), binned(frames))
    h.close()
    with pytest.raises(pf.Error, match="release"):
        h.fill_async(frames)


def test_plotting_protocol():
    plottable = pytest.importorskip("uhi.typing.plottable")
    h = pf.PixelHistogram(**AXIS)
    for each in h, h.pixel(1, 2), h.spectrum():
        assert isinstance(each, plottable.PlottableHistogram)
        assert each.values().shape == tuple(map(len, each.axes))
        assert each.axes[-1][1] == (4, 8)


def trained(small, **options):
    h = pf.PedestalTrackingPixelHistogram(**TRACKED, **options)
    for dark in np.load(small / "dark.npy"):
        h.push_pedestal_no_update(dark)
    h.update_mean()
    return h


@pytest.mark.parametrize("later", [False, True])
def test_n_sigma_0_subtracts_the_darks_mean(small, later, device):
    h = trained(small, n_sigma=1 if later else 0, device=device)
    if later:
        h.n_sigma = 0
    mean, data = np.load(small / "dark.npy").mean(0), np.load(small / "data.npy")
    h.fill_async(data)
    np.testing.assert_array_equal(h.values(), binned(data - np.floor(mean * 256 + 0.5) / 256, TRACKED))
    np.testing.assert_allclose(h.pedestal_mean(), mean, rtol=0, atol=1 / 256)


def test_tracking_equals_the_command(small, photonflow, tmp_path, device):
    flags = "--bins", 128, "--range", "-256:1792", "--n-sigma", 1
    photonflow("hist", small / "data.npy", "--dark", small / "dark.npy", "-o", tmp_path / "h.npy", *flags)
    h = trained(small, device=device)
    for frame in np.load(small / "data.npy"):
        h.fill_async(frame)
        h.update_mean()  # with no new darks
    from_files = pf.PedestalTrackingPixelHistogram(**TRACKED, device=device)
    from_files.process_pedestal_file(small / "dark.npy")
    from_files.fill_from_file(small / "data.npy")
    for each in h, from_files:
        np.testing.assert_array_equal(each.values(), np.load(tmp_path / "h.npy"))
    for most in 0, 5:
        h.fill_from_file(small / "data.npy", max_frames=most)
    assert h.n_frames == 145


def test_tracking_is_close_to_aare():
    aare = pytest.importorskip("aare")
    darks, data = pf.simulate(darks=1000, frames=500, rows=23, cols=37)
    both = [module.PedestalTrackingPixelHistogram(**TRACKED) for module in (aare, pf)]
    for h in both:
        for dark in darks:
            h.push_pedestal_no_update(dark)
        h.update_mean()
        for frame in data:
            h.fill_async(frame)
    theirs, ours = (h.values() for h in both)
    assert ours.dtype == theirs.dtype
    assert np.abs(ours.astype(int) - theirs).sum() < 0.02 * theirs.sum()
    np.testing.assert_allclose(both[1].pedestal_mean(), both[0].pedestal_mean(), rtol=0, atol=1.5)
    np.testing.assert_array_equal(both[1].bin_edges(), both[0].bin_edges(), strict=True)


def test_wrong_darks_are_warned_of_once(small, recwarn):
    h = trained(small)
    for _ in range(2):
        h.fill_async(np.load(small / "data.npy") + 3000)
        h.flush()
    assert [w.message.code for w in recwarn].count("dark_mismatch") == 1


@pytest.mark.parametrize("result", ["values", "spectrum", "outside"])
def test_each_result_warns_at_its_caller(small, result):
    h = trained(small)
    h.fill_async(np.load(small / "data.npy") + 3000)
    with pytest.warns(pf.DataWarning) as given:
        getattr(h, result)()
    assert {w.filename for w in given} == {__file__}
