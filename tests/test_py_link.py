"""photonflow.link, against the arrays that went in and against the command."""

import contextlib
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from photonflow import DataWarning, link
from photonflow.link import Exporter, ExportPolicy, FrameOutcome, FrameSpec, GpuFrame, Importer, ImportSpec
from photonflow.link import ImportOutcome as Got

LOSSLESS = ExportPolicy(mode="lossless", timeout_ms=20_000)
FRAMES = np.random.default_rng(1).integers(0, 1 << 15, (23, 5, 7, 1), dtype=np.uint16)
WAIT = {"timeout_ms": 20_000}


@pytest.fixture
def name():
    return f"pf-test-{uuid.uuid4().hex}"


@pytest.fixture
def cuda(device):
    return link.FakeCUDAAdapter(0) if device == "cpu" else link.CTypesCUDAAdapter.for_device(0)


def pair(name, cuda, policy=None, **spec):
    spec = FrameSpec(name, **{"height": 5, "width": 7, "channels": 1, "dtype": "uint16", **spec})
    return Exporter.open(spec, policy or ExportPolicy.for_testing(), cuda), Importer.open(ImportSpec(name), cuda=cuda)


def host(view):
    return np.array(view) if isinstance(view, np.ndarray) else (view.cpu() if hasattr(view, "cpu") else view).numpy()


def upload(cuda, array):
    ptr = cuda.malloc(array.nbytes)
    cuda.memcpy(dst=ptr, src=ctypes.c_void_p(array.ctypes.data), count=array.nbytes, kind=1)
    return ptr.value


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_signed_counts_arrive(name, cuda, dtype):
    limits = np.iinfo(dtype)
    counts = np.linspace(limits.min, limits.max, 35).astype(dtype).reshape(5, 7, 1)
    out, into = pair(name, cuda, dtype=dtype)
    with out, into:
        assert out.export(GpuFrame(upload(cuda, counts), counts.nbytes)) is FrameOutcome.PUBLISHED
        np.testing.assert_array_equal(into.get_frame_numpy(**WAIT).frame, counts, strict=True)


def test_raw_frames_arrive_with_their_meta(name, cuda, caplog):
    out, into = pair(name, cuda, ExportPolicy(export_profile=True, barrier_enabled=False))
    ptr, size = upload(cuda, FRAMES), out.data_size
    with out, into:
        assert into.get_frame_numpy().outcome is Got.NO_FRAME
        out.record_source_sync(0)
        for i in range(3):
            assert out.export(GpuFrame(ptr + i * size, size, None, 40 + i, 99, 7)) is FrameOutcome.PUBLISHED
        got = into.get_frame_numpy(**WAIT)
        np.testing.assert_array_equal(got.frame, FRAMES[2], strict=True)
        assert got.meta == link.SlotMeta((42,), 99, 7, missed=2)
        assert out.last_slot_meta == link.SlotMeta((42,), 99, 7)
        for bad in GpuFrame(ptr, size - 2), GpuFrame(ptr, 2 * size), GpuFrame(0, size), GpuFrame(0x1000, size):
            assert out.export(bad) is FrameOutcome.FAILED
        assert "want whole frames" in caplog.text
        with pytest.raises(ValueError, match="stream_id"):
            out.export(GpuFrame(ptr, size, stream_id=1 << 32))
    assert (out.frame_count, into.frame_count, into.get_stats()["missed"]) == (3, 1, 2)
    assert out.get_stats()["avg_total_us"] > 0
    with pytest.raises(link.CudaLinkError, match="closed"):
        out.export(GpuFrame(ptr, size))
    with pytest.raises(link.CudaLinkError, match="closed"):
        into.get_frame()
    back = np.empty_like(FRAMES)
    cuda.memcpy(back.ctypes.data, ptr, back.nbytes, 2)
    np.testing.assert_array_equal(back, FRAMES)
    cuda.free(ptr)
    with pytest.raises(link.CudaIpcError):
        cuda.free(ptr)


@pytest.mark.parametrize("read", ["get_frame", "get_frame_numpy"])
@pytest.mark.parametrize("doorbell", [False, True])
def test_lossless_stacks_arrive_in_order(name, cuda, read, doorbell):
    out, into = pair(name, cuda, LOSSLESS, stack=4, num_slots=2)
    ptr = upload(cuda, FRAMES)

    def write():
        with out:
            out.wait_for_importers(1)
            for i in range(0, len(FRAMES), 4):
                if i % 8:
                    out.export(FRAMES[i : i + 4, :, :, 0].astype(">i8"))
                else:
                    out.export(GpuFrame(ptr + i * out.data_size, FRAMES[i : i + 4].nbytes, 0))

    stacks, numbers = [], []
    with ThreadPoolExecutor() as pool, into:
        writer = pool.submit(write)
        while not doorbell or into.wait_for_doorbell(20_000):
            if (got := getattr(into, read)(**WAIT)).outcome is not Got.NEW_FRAME:
                break
            time.sleep(0.005)
            stacks.append(host(got.frame))
            numbers += got.meta.numbers
        assert got.outcome is Got.SHUTDOWN
        writer.result()
    np.testing.assert_array_equal(np.concatenate(stacks), FRAMES)
    assert numbers == list(range(1, 24))


def test_a_kept_view_frees_its_slot_and_stays_mapped(name, cuda):
    out, into = pair(name, cuda, LOSSLESS, num_slots=1)
    out.export(FRAMES[0])
    view = into.get_frame(**WAIT).frame
    np.testing.assert_array_equal(host(view), FRAMES[0])
    assert into.get_frame().outcome is Got.NO_FRAME
    out.export(FRAMES[1])
    copy = into.get_frame_numpy(**WAIT).frame
    out.export(FRAMES[2])
    into.close()
    with pytest.warns(DataWarning, match="no importer took 1 "):
        out.close()
    del out, into
    gc.collect()
    time.sleep(0.3)
    np.testing.assert_array_equal(host(view), FRAMES[2])
    np.testing.assert_array_equal(copy, FRAMES[1])


def test_overwritten_views_are_counted_and_warned_of_once(name, cuda):
    out, into = pair(name, cuda, num_slots=1)
    with warnings.catch_warnings(record=True) as caught, out, into:
        warnings.simplefilter("always")
        for frame in FRAMES[:4]:
            out.export(frame)
            assert into.get_frame(**WAIT).outcome is Got.NEW_FRAME
            time.sleep(0.05)  # on a GPU the release is in the background
    assert [w.message.code for w in caught if w.category is DataWarning] == ["overwritten"]
    assert into.get_stats()["overwritten"] == 3


def test_acquire_and_publish(name, cuda):
    out, into = pair(name, cuda, stack=3)
    with out, into:
        slot = out.acquire()
        face = getattr(slot, "__cuda_array_interface__", None) or slot.__array_interface__
        assert face["shape"] == (3, 5, 7, 1)
        cuda.memcpy(face["data"][0], FRAMES.ctypes.data, 2 * out.data_size, 1)
        out.publish(2, numbers=[10, 20])
        got = into.get_frame_numpy(**WAIT)
        np.testing.assert_array_equal(got.frame, FRAMES[:2])
        assert got.meta.numbers == (10, 20)
        with pytest.raises(link.CudaLinkError, match="no slot"):
            out.publish()


def test_ctrl_c_ends_every_wait(name):
    cuda = link.HostAdapter()
    out, into = pair(name, cuda, LOSSLESS, num_slots=1)

    def interrupted(wait):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            wait()

    interrupted(lambda: into.get_frame(timeout_ms=None))
    interrupted(lambda: out.wait_for_importers(2))
    out.export(FRAMES[0])
    interrupted(lambda: out.export(GpuFrame(FRAMES[1].ctypes.data, out.data_size, 0)))
    interrupted(lambda: out.export(FRAMES[1]))
    interrupted(out.close)
    np.testing.assert_array_equal(into.get_frame_numpy().frame, FRAMES[0])
    assert into.get_frame_numpy(**WAIT).outcome is Got.SHUTDOWN
    out.close()


def test_close_ends_another_threads_wait(name):
    out, into = pair(name, link.HostAdapter())
    with ThreadPoolExecutor() as pool:
        for side, wait in (into, lambda: into.get_frame(timeout_ms=None)), (out, lambda: out.wait_for_importers(2)):
            waiting = pool.submit(wait)
            time.sleep(0.05)
            side.close()
            with pytest.raises(link.CudaLinkError):
                waiting.result(20)


def test_refusals(name, monkeypatch):
    cuda = link.HostAdapter()
    with pytest.raises(FileNotFoundError):
        Importer.open(ImportSpec(name), link.ImportPolicy(reconnect_enabled=False), cuda)
    monkeypatch.setenv("CUDALINK_REQUIRE_SOURCE_SYNC", "1")
    out, into = pair(name, cuda, ExportPolicy.from_env())
    with out, into:
        for error, text, act in [
            (link.CudaLinkError, "no stream", lambda: out.export(GpuFrame(FRAMES.ctypes.data, out.data_size))),
            (link.CudaLinkError, "another exporter", lambda: pair(name, cuda)),
            (link.IncompatiblePeerError, "uint16", lambda: Importer(ImportSpec(name, dtype="uint8"), cuda=cuda)),
            (link.IncompatiblePeerError, "7, 5", lambda: Importer(ImportSpec(name, shape=(7, 5)), cuda=cuda)),
            (ValueError, "shape", lambda: out.export(FRAMES[0, :, :, 0].T)),
            (ValueError, "do not fit", lambda: out.export(FRAMES[0] + 0.5)),
            (ValueError, "mode", lambda: pair(name, cuda, ExportPolicy(mode="all"))),
            (TimeoutError, "fewer", lambda: out.wait_for_importers(9, timeout_ms=1)),
        ]:
            with pytest.raises(error, match=text):
                act()
        assert out.frame_count == 0


def test_a_stalled_lossless_ring_raises_and_an_abort_is_seen(name):
    out, into = pair(name, link.HostAdapter(), ExportPolicy(mode="lossless", timeout_ms=50), num_slots=1)
    with pytest.raises(link.CudaLinkError, match="timed out"), out:
        for frame in FRAMES:
            out.export(GpuFrame(frame.ctypes.data, frame.nbytes, 0))
    assert into.get_frame().outcome is Got.NEW_FRAME
    with pytest.warns(DataWarning, match="without closing"):
        assert into.get_frame().outcome is Got.SHUTDOWN


@pytest.mark.parametrize("fails", [False, True])
def test_frames_that_nobody_took_are_counted(name, fails):
    out, into = pair(name, link.HostAdapter(), LOSSLESS)
    with contextlib.suppress(ZeroDivisionError), into:
        out.export(FRAMES[0])
        assert into.get_frame_numpy(**WAIT).outcome is Got.NEW_FRAME
        if fails:
            raise ZeroDivisionError
    for frame in FRAMES[1:]:
        out.export(frame)
    with Importer.open(ImportSpec(name), cuda=link.HostAdapter()) as late:
        assert late.get_stats()["earlier"] == 23
    failure = pytest.raises(link.CudaLinkError, match="nobody took 22 of the 23")
    with failure if fails else pytest.warns(DataWarning, match="no importer took 22"):
        out.close()
    assert out.get_stats()["untaken"] == 22


def test_a_ring_is_shared_with_a_group(name):
    policy = ExportPolicy(group=os.getgid())
    with Exporter.open(FrameSpec(name, 2, 2), policy, link.HostAdapter()):
        assert {p.stat().st_mode & 0o777 for p in Path("/dev/shm").glob(name + "*")} == {0o660}


def test_an_exporter_left_open_leaves_no_segment(name):
    code = f"from photonflow.link import *; e = Exporter(FrameSpec('{name}', 2, 2), cuda=HostAdapter())"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not list(Path("/dev/shm").glob(name + "*"))


def test_reads_the_command(name, device, cuda, photonflow, small):
    stacks = []
    with ThreadPoolExecutor() as pool, Importer(ImportSpec(name), cuda=cuda) as into:
        assert into.get_frame().outcome is Got.RECONNECTING
        flags = ("--mode", "lossless", "--stack", 32, "--device", device)
        sender = pool.submit(photonflow, "ring", "send", small / "data.npy", name, *flags)
        while (got := into.get_frame(**WAIT)).outcome is Got.NEW_FRAME:
            stacks.append(host(got.frame))
        sender.result()
    np.testing.assert_array_equal(np.concatenate(stacks)[..., 0], np.load(small / "data.npy"))


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
def test_arrays_on_the_gpu_go_in(name, gpu, library):
    xp, frame = pytest.importorskip(library), FRAMES[0].astype(np.float32)
    out, into = pair(name, None, dtype="float32")
    with out, into:
        out.export((xp.asarray(frame, device=gpu) if library == "torch" else xp.asarray(frame)) + 1)
        np.testing.assert_array_equal(into.get_frame_numpy(**WAIT).frame, frame + 1)


def test_cupy_views(name, gpu):
    cupy = pytest.importorskip("cupy")
    out, into = pair(name, None)
    with out, into:
        for frame in FRAMES[:5]:
            out.export(frame)
            np.testing.assert_array_equal(cupy.asnumpy(into.get_frame_cupy(**WAIT).frame), frame)


def test_a_slot_is_held_until_the_readers_stream_is_done(name, gpu):
    torch = pytest.importorskip("torch")
    out, into = pair(name, None, LOSSLESS, dtype="float32", num_slots=1)
    frames, copies = FRAMES[:4].astype(np.float32), []
    with out, into, torch.cuda.stream(torch.cuda.Stream()):
        for frame in frames:
            out.export(frame)
            view = into.get_frame(**WAIT).frame
            torch.cuda._sleep(50_000_000)
            copies.append(view.clone())
            assert into.get_frame().outcome is Got.NO_FRAME
        np.testing.assert_array_equal(torch.stack(copies).cpu().numpy(), frames)
