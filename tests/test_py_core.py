"""What every Python class rests on: lifetimes, conversions, the GIL, signals, processes and other libraries' arrays."""

import copy
import gc
import itertools
import pickle
import subprocess
import sys
import threading
import time
import traceback
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import photonflow as pf
import pytest
from photonflow import _arrays, _native, link

FRAMES = np.random.default_rng(2).integers(0, 16, (50, 6, 8), np.uint16)
COUNTS = (FRAMES[..., None] == np.arange(16)).sum(0)


def histogram(device="cpu", **options):
    return pf.PixelHistogram_u32(6, 8, 16, 0, 16, device=device, **options)


def held():
    gc.collect()
    return _native.call("objects"), len(_native._loans)


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def run(program):
    command = [sys.executable, "-c", "import numpy as np, photonflow as pf\n" + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done


def test_nothing_is_left_behind(device):
    before = held()
    for _ in range(3):
        h = histogram(device)
        h.fill_async(FRAMES.copy())
        results = h.values(), h.bin_edges(), h.spectrum()
        with pytest.raises(pf.Error, match="float128|float96"):
            _native.call("array.copy", array=_arrays.lend("a", np.zeros(3, np.longdouble)), device="cpu")
        with pytest.raises(pf.Error, match="no operation"):
            _native.call("absent", array=_arrays.lend("a", FRAMES))
    assert held() > before
    del h, results
    eventually(lambda: all(np.less_equal(held(), before)))


def test_a_result_outlives_its_source():
    with histogram() as h:
        edges = h.bin_edges()[3:]
    del h
    for _ in range(40):  # enough garbage for Go to collect, and use the memory again
        pf.PixelHistogram_u32(100, 100, 16, 100, 116).bin_edges()
    np.testing.assert_array_equal(edges, np.arange(3, 17))


def test_a_dlpack_tensor_owns_its_memory():
    class Exported:
        def __init__(self, array):
            self.handle, self.lent = array.base.handle, _arrays.lend("array", array)

        def __dlpack__(self, **_):
            return _arrays._capsule(self.handle, self.lent, (1, 0))

    before = held()
    source = Exported(_native.call("array.copy", array=_arrays.lend("a", FRAMES), device="cpu"))
    source.__dlpack__()  # never taken
    taken = np.from_dlpack(source)
    del source
    assert held()[0] == before[0] + 1
    np.testing.assert_array_equal(taken, FRAMES, strict=True)
    del taken
    assert held() == before


@pytest.mark.parametrize("given", [FRAMES.astype(">u2"), FRAMES.astype("i8"), FRAMES.astype("f4"), FRAMES.tolist()])
def test_conversions_without_loss(given):
    np.testing.assert_array_equal(_arrays.host_array("a", given, np.uint16), FRAMES, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(-1, "u2"), (65536, "u2"), (0.5, "u2"), (np.nan, "u2"), (np.inf, "u2"), (2**53 + 1, "f8"), (0.1, "f4")],
)
def test_a_loss_is_refused(value, dtype):
    with pytest.raises(ValueError, match="frames: .* do not fit"):
        _arrays.host_array("frames", [value], dtype)


@pytest.mark.parametrize("given", ["text", None, [1j], np.ma.masked_equal([1, 2], 1)])
def test_what_is_no_plain_array_is_refused(given):
    with pytest.raises(TypeError, match="frames: "):
        histogram().fill_async(given)


@pytest.mark.parametrize("bad", [np.nan, np.inf, np.float32("-inf")])
def test_a_setting_that_is_not_finite_is_named(bad):
    finder, tracking = pf.ClusterFinder((6, 8)), pf.PedestalTrackingPixelHistogram(6, 8, 16, 0, 16)
    for name, act in [
        ("n_sigma", lambda: pf.ClusterFinder((6, 8), n_sigma=bad)),
        ("n_sigma", lambda: pf.ClusterFinderCUDA((6, 8), n_sigma=bad, device="cpu")),
        ("nSigma", lambda: setattr(finder, "nSigma", bad)),
        ("n_sigma", lambda: pf.PedestalTrackingPixelHistogram(6, 8, 16, 0, 16, n_sigma=bad)),
        ("n_sigma", lambda: setattr(tracking, "n_sigma", bad)),
        ("xmin", lambda: pf.PixelHistogram(6, 8, 16, bad, 16)),
        ("xmax", lambda: pf.PixelHistogram(6, 8, 16, 0, bad)),
        ("occupancy", lambda: pf.simulate(rows=6, cols=8, occupancy=bad)),
        ("drift", lambda: pf.simulate(rows=6, cols=8, drift=bad)),
        ("n_sigma", lambda: pf.find(FRAMES, FRAMES, n_sigma=bad, device="cpu")),
        ("spectrum_range", lambda: pf.find(FRAMES, FRAMES, spectrum_range=(0, bad), device="cpu")),
        ("hist_range", lambda: pf.find(FRAMES, FRAMES, hist_range=(0, bad), device="cpu")),
    ]:
        with pytest.raises(ValueError, match=name):
            act()
    assert (finder.nSigma, tracking.n_sigma) == (5, 1)


def test_a_fit_array_is_not_copied():
    assert _arrays.lend("a", FRAMES[3:], np.uint16).address == FRAMES[3:].ctypes.data


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickle.dumps])
def test_a_handle_is_never_duplicated(duplicate):
    with pytest.raises(TypeError, match="pickle"):
        duplicate(histogram())


def test_the_gil_is_released():
    """With no switches by the clock, another thread runs only while the call has let go."""
    frames, seen, state = np.zeros((2000, 6, 8), np.uint16), set(), ["before"]
    h, lent = histogram(dtype=np.uint16), _arrays.lend("frames", frames)

    def watch():
        while state[0] != "after":
            seen.add(state[0])
            time.sleep(1e-4)

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(100)
    try:
        watcher.start()
        state[0], deadline = "during", time.monotonic() + 10
        while "during" not in seen and time.monotonic() < deadline:
            _native.call("histogram.fill", histogram=h._handle, frames=lent)
    finally:
        state[0] = "after"
        sys.setswitchinterval(interval)
    watcher.join()
    assert "during" in seen


@pytest.mark.parametrize("delay", [0.01, 0.2])  # in the first wait for the work, and in a later one
def test_ctrl_c_ends_the_work(delay):
    run(f"""
import signal, time
from photonflow import _native
h = pf.PixelHistogramCUDA(100, 100, 1000, 0, 1, np.uint16, batch_size=1, device="cpu")
frames = np.zeros((100_000, 100, 100), np.uint16)  # never written, so it takes no memory
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, {delay})
try:
    h.fill_async(frames)
except KeyboardInterrupt:
    pass
taken = h.n_frames
time.sleep(0.1)
assert h.n_frames == taken < len(frames), (taken, h.n_frames)
assert (_native.call("objects"), _native._loans) == (1, {{}})
assert h.values_pixel(0, 0)[0] == taken
""")


def interrupt(work, place):
    """Raise Ctrl-C at one of the places where Python looks for signals. Return False if there are too few."""
    places = itertools.count()

    def profile(frame, event, _):
        # Python drops what is raised in __del__, or as it discards a generator expression.
        dropped = any(f.f_code.co_name in ("__del__", "<genexpr>") for f, _ in traceback.walk_stack(frame))
        if event in ("call", "c_return") and not dropped and next(places) == place:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        _kept = work()  # so that its finalizer runs undisturbed
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.filterwarnings("ignore::photonflow.DataWarning", "error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("case", ["fill", "result", "search", "wait", "dlpack", "exporter", "importer"])
def test_ctrl_c_at_any_moment_leaves_nothing_behind(case):
    h, finder, host = histogram(dtype=np.uint16), pf.ClusterFinder((6, 8), n_sigma=1), link.HostAdapter()
    finder.push_pedestal_frame(FRAMES)
    edges, name = h.bin_edges(), f"pf-test-{uuid.uuid4().hex}"
    with link.Exporter(link.FrameSpec(name, 6, 8, 1, "uint16"), cuda=host) as out:
        work = {
            "fill": lambda: h.fill_async(FRAMES),
            "result": h.bin_edges,
            "search": lambda: finder.find_clusters_batched(FRAMES[:1]),
            "wait": lambda: _native.call("link.wait_for_importers", exporter=out._id, count=1, wait=60_000_000),
            "dlpack": lambda: _arrays._capsule(edges.base.handle, _arrays.lend("edges", edges), (1, 0)),
            "exporter": lambda: link.Exporter(link.FrameSpec(name + "-2", 6, 8, 1, "uint16"), cuda=host),
            "importer": lambda: link.Importer(link.ImportSpec(name), cuda=host),
        }[case]
        work()
        before = held()
        for place in itertools.count():
            if not interrupt(work, place):
                break
        assert place > 10
        assert held() == before


def test_fork():
    done = run("""
import os
def child(work):
    if (pid := os.fork()) == 0:
        try:
            print(work(), flush=True)
        except pf.Error as error:
            print(error, flush=True)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

child(lambda: pf.PixelHistogram(2, 2, 2, 0, 1).n_frames)
kept = [pf.PixelHistogram(2, 2, 2, 0, 1)]
child(kept[0].values)
child(kept.clear)
print(kept[0].n_frames)
""")
    before_use, after_use, dropped, parent = done.stdout.splitlines()
    assert (before_use, dropped, parent) == ("0", "None", "0")
    assert "spawn" in after_use


def test_threads_share_an_object(device):
    h = histogram(device)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda frame: (h.fill_async(frame), h.values()), FRAMES))
    np.testing.assert_array_equal(h.values(), COUNTS)


def test_close_under_other_threads(device):
    h = histogram(device, dtype=np.uint16)

    def fill():
        with pytest.raises(pf.Error, match="release"):
            while True:
                h.fill_async(FRAMES)
                h.values()

    with ThreadPoolExecutor(3) as pool:
        fills = [pool.submit(fill) for _ in range(3)]
        try:
            eventually(lambda: h.n_frames > 500)
        finally:
            h.close()
    assert [f.result() for f in fills] == [None] * 3


def test_exit_with_live_objects(device):
    done = run(f"""
import threading
h = pf.PixelHistogram(50, 50, 16, 0, 16, device="{device}")
frames = np.ones((500, 50, 50), np.uint16)
h.register_input_buffer(frames)
h.fill_async(frames)
edges = h.bin_edges()
def work():
    while True:
        h.fill_async(frames)
threading.Thread(target=work, daemon=True).start()
""")
    assert done.stderr == ""


class InterfaceOnly:
    """Hides an array's DLPack methods."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def address(array):
    return array.__cuda_array_interface__["data"][0]


def to_gpu(library, array):
    module = pytest.importorskip(library)
    if library == "torch":
        return module.from_numpy(array).cuda()
    return module.asarray(array) if library == "cupy" else module.device_put(array).block_until_ready()


@pytest.mark.parametrize("interface", [False, True])
@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_gpu_arrays_go_in_with_no_copy(gpu, library, interface):
    array = to_gpu(library, FRAMES)
    given = InterfaceOnly(array) if interface else array
    assert _arrays.lend("frames", given).address == address(array)
    for where in gpu, "cpu":
        h = histogram(where)
        h.fill_async(given)
        np.testing.assert_array_equal(h.values(), COUNTS)


@pytest.mark.parametrize("way", ["torch.from_dlpack", "cupy.from_dlpack", "jax.numpy.from_dlpack", "cupy.asarray"])
def test_gpu_arrays_come_out_with_no_copy(gpu, way):
    module, _, function = way.rpartition(".")
    take, before = getattr(pytest.importorskip(module), function), held()
    with histogram(gpu) as h:
        h.fill_async(FRAMES)
        counts = h.device_values()
    np.testing.assert_array_equal(counts.numpy(), COUNTS)
    taken = take(counts)
    assert address(taken) == address(counts)
    del counts, h
    others = [histogram(gpu).device_values() for _ in range(4)]  # they would reuse freed memory
    host = taken.cpu().numpy() if module == "torch" else taken.get() if module == "cupy" else np.asarray(taken)
    np.testing.assert_array_equal(host, COUNTS)
    del taken, others, host
    if module != "jax.numpy":  # which frees when it pleases
        eventually(lambda: held()[0] <= before[0])


def test_gpu_refusals(gpu):
    h = histogram(gpu, dtype=np.uint16)
    with pytest.raises(ValueError, match="contiguous"):
        h.fill_async(to_gpu("cupy", FRAMES)[::2])
    with pytest.raises(TypeError, match="int32"):
        h.fill_async(to_gpu("cupy", FRAMES.astype(np.int32)))
    with pytest.raises(ValueError, match="read-only"):
        h.values(to_gpu("jax", COUNTS.astype(np.uint32)))
    assert h.n_frames == 0


def stall(cupy):
    """Keeps CuPy's current stream busy for about 0.2 s."""
    source = 'extern "C" __global__ void stall() { long long t = clock64(); while (clock64() - t < 400000000LL) {} }'
    cupy.RawKernel(source, "stall")((1,), (1,), ())


def warm(gpu, batch=None):
    """A histogram that will not allocate or load again, which would wait for the whole GPU and hide a race."""
    h = pf.PixelHistogramCUDA(6, 8, 16, 0, 16, batch_size=batch, device=gpu)
    h.fill_async(FRAMES.astype(np.float32))
    h.reset()
    return h


@pytest.mark.parametrize("batch", [50, 500])  # counted where they are, or copied first
@pytest.mark.parametrize("way", ["torch", "cupy", "interface"])
def test_a_fill_waits_for_the_producer_and_keeps_its_array(gpu, way, batch):
    h = warm(gpu, batch)
    source = to_gpu("torch" if way == "torch" else "cupy", FRAMES.astype(np.float32))
    frames = source * 0
    if way == "torch":
        torch = sys.modules["torch"]
        torch.cuda.synchronize()
        with torch.cuda.stream(side := torch.cuda.Stream()):
            torch.cuda._sleep(400_000_000)
            frames.copy_(source)
            assert not side.query()
            h.fill_async(frames)
    else:
        cupy = sys.modules["cupy"]
        cupy.copyto(frames.copy(), source)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as side:
            stall(cupy)
            cupy.copyto(frames, source)
            assert not side.done
            given = InterfaceOnly(frames) if way == "interface" else frames
            h.fill_async(given)
        if way == "interface":
            alive = weakref.ref(given)
            del given
            assert alive() is not None or side.done
    del frames
    np.testing.assert_array_equal(h.values(), COUNTS)


def test_a_fill_waits_for_jax(gpu):
    jax, h = pytest.importorskip("jax"), warm(gpu)

    @jax.jit
    def slow(frames, matrix):
        for _ in range(20):
            matrix = jax.numpy.tanh(matrix @ matrix)
        return frames + matrix[0, 0]

    h.fill_async(slow(FRAMES.astype(np.float32), jax.numpy.zeros((8192, 8192))))
    np.testing.assert_array_equal(h.values(), COUNTS)


def test_values_come_after_the_work_queued_on_out(gpu):
    cupy, h = pytest.importorskip("cupy"), warm(gpu)
    h.fill_async(FRAMES)
    out = cupy.empty(COUNTS.shape, np.uint32)
    out.fill(7)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as side:
        stall(cupy)
        out.fill(7)
        h.values(out)
    side.synchronize()
    np.testing.assert_array_equal(out.get(), COUNTS)
