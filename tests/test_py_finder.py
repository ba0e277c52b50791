"""The finders of the Python package, against the command and against NumPy."""

import gc
import math
import os
import signal
import threading
import warnings
import weakref

import numpy as np
import photonflow as pf
import pytest

SHAPE = (23, 37)
pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")


@pytest.fixture(scope="module")
def dark(small):
    return np.load(small / "dark.npy")


@pytest.fixture(scope="module")
def data(small):
    return np.load(small / "data.npy")


@pytest.fixture(scope="module")
def command(photonflow, small, tmp_path_factory):
    """The bytes of the .clust file that the command writes with some flags."""

    def run(*flags):
        out = tmp_path_factory.mktemp("command") / "run.clust"
        photonflow("find", small / "data.npy", "--dark", small / "dark.npy", "-o", out, *flags)
        return out.read_bytes()

    return run


@pytest.fixture(scope="module")
def want(command):
    return command()


@pytest.fixture
def trained(device, dark):
    def make(kind=pf.ClusterFinderCUDA, **settings):
        cf = kind(SHAPE, device=device, **settings)
        cf.push_pedestal_frame(dark)
        return cf

    return make


def packed(vectors):
    return b"".join(np.uint32([v.frame_number, v.size]).tobytes() + np.asarray(v).tobytes() for v in vectors)


def unpacked(view):
    """The view's frames, from its arrays alone."""
    for i in range(view.n_frames):
        records = np.zeros(view.count(i), [("x", "u2"), ("y", "u2"), ("data", "i4", (3, 3))])
        records["x"], records["y"] = view.frame_xy(i).T
        records["data"] = view.frame_data(i).reshape(-1, 3, 3)
        yield pf.ClusterVector.from_array(records, view.first_frame + i)


@pytest.mark.parametrize(("size", "dtype"), [(3, "int16"), (5, "float64"), (7, "float32"), (9, "int32")])
def test_sizes_and_types(trained, command, data, size, dtype):
    found = trained(cluster_size=(size, size), dtype=dtype, n_sigma=4).find_clusters_batched(data)
    assert packed(found) == command("--size", size, "--dtype", dtype, "--n-sigma", 4)


def test_our_own_settings(trained, command, data, tmp_path):
    mask = np.random.default_rng(1).random(SHAPE) < 0.1
    np.save(tmp_path / "mask.npy", mask)
    found = trained(mask=mask, epoch=7, pedestal_window=100, track_noise=True).find_clusters_batched(data)
    assert packed(found) == command(
        "--mask", tmp_path / "mask.npy", "--epoch", 7, "--pedestal-window", 100, "--track-noise"
    )
    assert packed(trained(epoch=0).find_clusters_batched(data)) == command("--epoch", 0)


@pytest.mark.parametrize(("streams", "chunk"), [(1, 0), (2, 1), (4, 33), (16, 1000)])
def test_streams_chunks_and_room_change_nothing(trained, want, data, streams, chunk):
    cf = trained(n_streams=streams, max_clusters_per_frame=1)
    cf.batch_chunk = chunk
    assert cf.chunk_size_for(100) == min(chunk or 100, 100)
    cf.reserve_output_slots(10)
    cf.register_input_buffer(data)
    assert packed(cf.find_clusters_batched(data[:50]) + cf.find_clusters_batched(data[50:], first_frame=50)) == want
    cf.unregister_input_buffer()


@pytest.mark.parametrize("kind", [pf.ClusterFinder, pf.ClusterFinderCUDA])
def test_frame_by_frame(kind, device, want, dark, data):
    cf, found = kind(SHAPE, device=device), []
    for frame in dark:
        cf.push_pedestal_frame(frame)
    for i, frame in enumerate(data):
        cf.find_clusters(frame, i)
        found.append(cf.steal_clusters())
    assert packed(found) == want
    assert cf.steal_clusters().empty()

    cf.clear_pedestal()
    with pytest.raises(pf.Error, match="dark"):
        cf.find_clusters(data[0])
    cf.push_pedestal_frame(dark)
    for i in range(3):
        cf.find_clusters(data[i], i)
    together = cf.steal_clusters()
    assert together.frame_number == 2
    assert np.array_equal(together, np.concatenate(found[:3]))


@pytest.mark.parametrize("records", ["host", "device"])
def test_views(trained, want, data, records):
    cf, found = trained(records=records), []
    for view in pf.find_cluster_views_batched_iter(cf, data, chunk=11):
        frames = list(unpacked(view))
        assert view.valid and view.counts.tolist() == [f.size for f in frames]
        assert np.array_equal(view.sums(), np.concatenate(frames)["data"].sum((1, 2)))
        assert view.total_clusters == view.counts.sum()
        found += frames
    assert packed(found) == want
    assert not view.valid
    with pytest.raises(pf.Error, match="released"):
        view.frame_data(0)
    with pytest.raises(IndexError):
        view.count(view.n_frames)


def test_nothing_to_find(trained, data):
    cf = trained(n_sigma=1e4)
    assert cf.find_clusters_batched(data[:0]) == []
    with cf.collect_view(cf.submit_batch(data[:2])) as view:
        assert (view.frame_data(1).shape, view.frame_xy(1).shape, view.sums().shape) == ((0, 9), (0, 2), (0,))
    cf.nSigma = 5
    assert cf.nSigma == 5 and cf.find_clusters_batched(data[:1])[0].size > 0


def test_tokens(trained, want, data):
    cf = trained(in_flight=2)
    first, second = cf.submit_batch(data[:70]), cf.submit_batch(data[70:], first_frame=70)
    with pytest.raises(pf.Error, match="in flight"):
        cf.submit_batch(data)
    with pytest.raises(pf.Error, match="another finder"):
        trained().collect(first)
    late = cf.collect(second)
    assert packed(cf.collect(first) + late) == want
    with pytest.raises(pf.Error, match="already collected"):
        cf.collect(first)


def test_what_is_dropped_frees_its_slot(trained, data):
    cf = trained(in_flight=1)
    for _ in range(3):
        cf.submit_batch(data)
        next(pf.find_cluster_views_batched_iter(cf, data, chunk=5))
    assert len(cf.find_clusters_batched(data)) == len(data)


def test_arrays_outlive_their_view_and_finder(trained, data):
    cf = trained()
    frames = data.copy()
    alive, token = weakref.ref(frames), cf.submit_batch(frames)
    del frames
    assert alive() is not None
    with cf.collect_view(token) as view:
        kept = view.frame_data(0)
    assert alive() is None
    before = kept.copy()
    for _ in range(8):
        cf.find_clusters_batched(data[::-1])
    cf.close()
    with pytest.raises(pf.Error, match="closed"):
        cf.find_clusters(data[0])
    del cf, view, token
    gc.collect()
    assert before.size > 0 and np.array_equal(kept, before)


def test_frames_are_converted_without_loss_or_refused(trained, want, data):
    for frames in (data.astype(">u2"), np.asfortranarray(data), data.astype(float), list(data)):
        assert packed(trained().find_clusters_batched(frames)) == want
    cf = trained()
    for frames in (data + 0.5, data.astype(int) + 65000, data[0], data[:, 1:]):
        with pytest.raises(ValueError, match="frames"):
            cf.find_clusters_batched(frames)
    assert packed(cf.find_clusters_batched(data)) == want


def test_bad_settings():
    for size in [(2, 2), (4, 4), (3, 5)]:
        with pytest.raises(ValueError, match=r"\(3, 3\), \(5, 5\), \(7, 7\), \(9, 9\)"):
            pf.ClusterFinderCUDA(SHAPE, size, device="cpu")
    for bad in [{"n_sigma": 0}, {"n_streams": 0}, {"dtype": "u1"}, {"mask": np.zeros(SHAPE[::-1])}, {"epoch": -1}]:
        with pytest.raises((ValueError, pf.Error), match="(?i)" + next(iter(bad)).replace("_", ".?")):
            pf.ClusterFinderCUDA(SHAPE, device="cpu", **bad)


def test_pedestals(trained, dark, data):
    cf, plain = trained(), trained(pf.ClusterFinder, min_pedestal_samples=1000)
    assert not plain.pedestal_ready and trained(pf.ClusterFinder, min_pedestal_samples=len(dark)).pedestal_ready
    for finder in (cf, plain):
        finder.find_clusters_batched(data)
    np.testing.assert_allclose(cf.pedestal, dark.mean(0))
    np.testing.assert_allclose(cf.noise, dark.std(0))
    np.testing.assert_allclose(cf.device_noise(), dark.std(0))
    assert (cf.device_pedestal() != cf.pedestal).any()
    assert np.array_equal(cf.device_pedestal(3), plain.pedestal)


def test_timing_and_pins(trained, want, data):
    assert math.isnan(trained().avg_kernel_time_ms())
    cf, buffers = trained(time_kernels=True), [data[:70].copy(), data[70:].copy()]
    for buffer in buffers:
        cf.pin_buffer(buffer)
    assert packed(cf.find_clusters_batched(buffers[0]) + cf.find_clusters_batched(buffers[1], 70)) == want
    assert cf.kernel_timing_enabled() and cf.avg_kernel_time_ms() > 0
    cf.reset_timers()
    assert math.isnan(cf.avg_kernel_time_ms())
    cf.unpin_buffer(buffers[0])
    with pytest.raises(ValueError, match="not pinned"):
        cf.unpin_buffer(buffers[0])


def test_a_wrong_dark_warns_once(trained, data):
    cf = trained()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for frame in data:
            cf.find_clusters(frame + 500)
        cf.close()
    assert [w.filename for w in seen if w.message.code == "dark_mismatch"] == [__file__]


def test_threads_lose_nothing(trained, data):
    cf = trained(epoch=0, in_flight=1)
    alone = np.concatenate(cf.find_clusters_batched(data))
    threads = [threading.Thread(target=lambda i=i: [cf.find_clusters(f) for f in data[i::8]]) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(r.tobytes() for r in np.asarray(cf.steal_clusters())) == sorted(r.tobytes() for r in alone)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_leaves_the_finder_usable(trained, data):
    cf = trained(in_flight=1)
    for _ in range(5):
        with pytest.raises(KeyboardInterrupt):
            for _ in range(10):  # Python drops an interrupt that lands in a __del__
                timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
                timer.start()
                while timer.is_alive():
                    cf.find_clusters_batched(data)
        gc.collect()
        assert len(cf.find_clusters_batched(data)) == len(data)


@pytest.mark.parametrize("name", ["torch", "cupy", "jax"])
def test_arrays_on_the_gpu(gpu, want, dark, data, name):
    lib = pytest.importorskip("jax.numpy" if name == "jax" else name)
    up = (lambda a: lib.from_numpy(a).cuda()) if name == "torch" else lib.asarray
    if not pf._arrays.on_gpu(up(dark)):
        pytest.skip(f"this {name} has no GPU")
    cf = pf.ClusterFinderCUDA(SHAPE, device=gpu, records="device")
    cf.push_pedestal_frame(up(dark))
    with cf.collect_view(cf.submit_batch(up(data))) as view:
        records, found = view.records, list(unpacked(view))
    assert packed(found) == want
    assert isinstance(records, pf.DeviceArray)
    theirs = lib.from_dlpack(records)
    del records
    cf.find_clusters_batched(up(data[::-1].copy()))
    cf.close()
    host = theirs.cpu().numpy() if name == "torch" else theirs.get() if name == "cupy" else np.asarray(theirs)
    assert host.tobytes() == np.concatenate(found).tobytes()


def test_room_for_too_many_frames_is_refused_at_once(dark, data):
    cf = pf.ClusterFinderCUDA(SHAPE, device="cpu")
    cf.push_pedestal_frame(dark)
    with pytest.raises(MemoryError, match="batches of"):
        cf.reserve_output_slots(10**12)
    assert len(cf.find_clusters_batched(data)) == len(data)


def test_frames_too_large_for_the_host_are_refused_at_once():
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 90 << 30:
        pytest.skip("the largest frames may fit this host")
    with pytest.raises(MemoryError, match="32767×32767"):
        pf.ClusterFinder((32767, 32767))
    with pytest.raises(MemoryError, match="32767×32767"):
        pf.PedestalTrackingPixelHistogram(32767, 32767, 1, 0, 1)


def test_ctrl_c_while_a_reply_is_read_loses_no_slot(dark, data, monkeypatch):
    cf, decoder = pf.ClusterFinderCUDA(SHAPE, in_flight=1, device="cpu"), pf._native._decoder
    cf.push_pedestal_frame(dark)

    def interrupted(text):
        if "$handle" not in text:
            return type(decoder).decode(decoder, text)
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(decoder, "decode", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cf.submit_batch(data)
    gc.collect()
    assert len(cf.collect(cf.submit_batch(data))) == len(data)
