"""The stock Tesseract client against `photonflow serve`, and `photonflow call` against a stock server."""

import functools
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import requests
from algorithm import search, train
from cures import Cures
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError
from tesseract_core import Tesseract
from tesseract_jax import apply_tesseract

# Several processes share the GPU. JAX reads this when it first uses one.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("PHOTONFLOW", ROOT / "build" / "photonflow")


@pytest.fixture(scope="module")
def gpu():
    found = jax.default_backend() == "gpu"
    assert found or os.environ.get("PHOTONFLOW_REQUIRE_GPU") != "1", "JAX has no GPU, and PHOTONFLOW_REQUIRE_GPU is 1"
    return found


@contextmanager
def serve(operation, *flags):
    command = [BINARY, "serve", operation, "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.terminate()
    assert server.returncode == 0, "SIGTERM is a clean stop"


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return tmp_path_factory.mktemp("outputs")


@pytest.fixture(scope="module")
def urls(gpu, outputs):
    """The address of each operation. The servers start side by side."""
    flags = ("--device", "cuda" if gpu else "cpu")
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serve(name, *flags)) for name in ("correct", "find", "histogram")}
        servers["double"] = stack.enter_context(serve("double", *flags, "--output-path", outputs))
        yield {name: server.stdout.readline().split()[-1] for name, server in servers.items()}


@pytest.fixture(params=["base64", "cuda_ipc"])
def connect(request, gpu, urls, monkeypatch):
    """Makes stock clients, and checks that every array of their calls, both ways, had the encoding under test."""
    if request.param == "cuda_ipc" and not gpu:
        pytest.skip("JAX has no GPU")
    sent, received, send = set(), set(), requests.Session.send

    def spy(session, message, **options):
        reply = send(session, message, **options)
        if re.search("/apply|jacobian", message.url):
            sent.update(re.findall(rb'"encoding": ?"(\w+)"', message.body))
            received.update(re.findall(rb'"encoding": ?"(\w+)"', reply.content))
        return reply

    def client(operation):
        tesseract = Tesseract.from_url(urls[operation])  # on a GPU, it chooses cuda_ipc by itself
        return tesseract.with_encoding(gpu_transport="none") if gpu and request.param == "base64" else tesseract

    monkeypatch.setattr(requests.Session, "send", spy)
    yield client
    assert sent == received == {request.param.encode()}


def uniform(seed, *shape, lo=1, hi=2):
    return np.random.default_rng(seed).uniform(lo, hi, shape).astype(np.float32)


def jitted(tesseract, **settings):
    return jax.jit(lambda **arrays: apply_tesseract(tesseract, arrays | settings))


def test_double_under_jit(connect):
    double = jitted(connect("double"))
    for size in (1, 1003, 1_000_001):
        x = uniform(size, size)
        x[size // 2] = -np.inf
        assert_array_equal(double(x=x)["y"], 2 * x, strict=True)


def test_double_derivatives(connect):
    tesseract, x, v = connect("double"), uniform(1, 7), uniform(2, 7)

    def double(x):
        return apply_tesseract(tesseract, {"x": x})["y"]

    assert_array_equal(jax.jit(jax.grad(lambda x: (double(x) ** 2).sum()))(x), 8 * x)
    assert_array_equal(jax.jvp(double, (jnp.asarray(x),), (jnp.asarray(v),)), (2 * x, 2 * v))
    assert_array_equal(jax.jit(jax.jacfwd(double))(x), 2 * np.eye(7))


@pytest.mark.parametrize("transform", ["apply", "grad", "grad of gain", "jvp", "jacfwd", "jacrev"])
def test_correct_equals_jax(connect, transform):
    tesseract = connect("correct")
    inputs = (uniform(1, 3, 4, 5, hi=100), uniform(2, 4, 5), uniform(3, 4, 5))
    tangents, weights = (uniform(4, 3, 4, 5), uniform(5, 4, 5), uniform(6, 4, 5)), uniform(7, 3, 4, 5)

    def served(raw, pedestal, gain):
        return apply_tesseract(tesseract, {"raw": raw, "pedestal": pedestal, "gain": gain})["corrected"]

    def run(f):
        return jax.jit(
            {
                "apply": f,
                "grad": jax.grad(lambda *a: (weights * f(*a)).sum(), (0, 1, 2)),
                "grad of gain": jax.grad(lambda *a: (weights * f(*a)).sum(), 2),
                "jvp": lambda *a: jax.jvp(f, a, tangents),
                "jacfwd": jax.jacfwd(f, (0, 1, 2)),
                "jacrev": jax.jacrev(f, 1),
            }[transform]
        )(*inputs)

    want = run(lambda raw, pedestal, gain: (raw - pedestal) / gain)
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-5, atol=1e-5, strict=True), run(served), want)


@pytest.mark.parametrize("method", ["expand_dims", "broadcast_all", "auto_experimental"])
@pytest.mark.parametrize("axes", [(0, None, None), (None, None, 0), (0, 0, None)])
def test_correct_under_vmap(connect, method, axes):
    tesseract = connect("correct")
    # The batch is as long as the stack, so that mixing up the two would still give a result.
    shapes = [(3, 4, 5), (4, 5), (4, 5)]
    inputs = [uniform(i, *[3][: axes[i] == 0], *shape) for i, shape in enumerate(shapes)]

    def served(raw, pedestal, gain):
        arrays = {"raw": raw, "pedestal": pedestal, "gain": gain}
        return apply_tesseract(tesseract, arrays, vmap_method=method)["corrected"]

    def run(f):
        def gradient(g):
            return jax.grad(lambda *a: (g(*a) ** 2).sum(), (0, 1, 2))

        mapped = jax.vmap(f, axes)
        return (
            mapped(*inputs),
            jax.jvp(mapped, inputs, inputs[:2] + [2 * inputs[2]]),
            gradient(mapped)(*inputs),
            jax.vmap(jax.grad(lambda *a: f(*a).sum(), (1, 2)), axes)(*inputs),
            jax.vmap(mapped, (None, 0, None))(inputs[0], np.stack(2 * [inputs[1]]), inputs[2]),
        )

    want = run(lambda raw, pedestal, gain: (raw - pedestal) / gain)
    close = functools.partial(assert_allclose, rtol=1e-5, atol=1e-5, strict=True)
    jax.tree.map(close, run(served), want)


def test_call_takes_a_saved_pedestal(photonflow, urls, small, tmp_path):
    saved, got = tmp_path / "p.npz", tmp_path / "got.npy"
    photonflow("pedestal", small / "dark.npy", "-o", saved)
    frames, pedestal = np.load(small / "data.npy"), np.load(saved)
    mean, noise = (pedestal[name].astype(np.float32) for name in ("mean", "noise"))

    maps = (f"pedestal={saved}:mean", f"gain={saved}:noise")
    photonflow("call", urls["correct"], f"raw={small}/data.npy", *maps, "-o", f"corrected={got}")
    assert_array_equal(np.load(got), (frames - mean) / noise)

    inputs = (f"frames={small}/data.npy", f"mean={saved}", f"variance={saved}", "epoch=0")
    photonflow("call", urls["find"], *inputs, "-o", f"mean={got}", "--force")
    assert_array_equal(np.load(got), mean)


@pytest.mark.parametrize("room", [100, 5000])
def test_find_equals_the_algorithm(connect, small, monkeypatch, room):
    darks, data = np.load(small / "dark.npy"), np.load(small / "data.npy")
    mean, variance = (a.astype(np.float32) for a in train(darks, 1000))
    monkeypatch.setattr("algorithm.train", lambda *_: (mean.astype(float), variance.astype(float)))
    stream, totals, _ = search(darks, data, Cures(np.zeros(mean.shape, bool)), size=5, dtype="float32")
    record, counts, records = np.dtype([("x", "u2"), ("y", "u2"), ("values", "f4", (5, 5))]), [], []
    while stream:
        counts.append(int.from_bytes(stream[4:8], "little"))
        records.append(np.frombuffer(stream, record, counts[-1], 8))
        stream = stream[8 + records[-1].nbytes :]
    records = np.concatenate(records)
    assert 100 < len(records) < 5000

    find = jitted(connect("find"), size=5, max_clusters=room)
    for _ in range(2):  # the pedestal that the first call tracked is gone
        got = find(frames=data, mean=mean, variance=variance)
        assert got["n_clusters"] == len(records)
        assert_array_equal(got["counts"], counts)
        hits = np.zeros(mean.shape)
        np.add.at(hits, (records["y"], records["x"]), 1)
        assert_array_equal(got["hitmap"], hits)
        assert_array_equal(got["spectrum"], np.histogram(totals[totals < 8192], 2048, (0, 8192))[0])
        assert (got["below"], got["above"]) == ((totals < 0).sum(), (totals >= 8192).sum())
        padded = np.concatenate([records, np.zeros(room, record)])[:room]
        for name in record.names:
            assert_array_equal(got["clusters"][name], padded[name], strict=True)
        frames = np.append(np.repeat(range(len(data)), counts), [-1] * room)
        assert_array_equal(got["clusters"]["frame"], frames[:room])


def test_find_masks_warns_and_tracks_under_jit(connect):
    signs = 1 - 2 * (np.indices((100, 24, 32)).sum(0) % 2)
    frames = (1004 + 4 * signs).astype(np.uint16)
    frames[99, 5, 7] += 900  # after the last whole epoch, so that it moves no mean
    frames[99, 15, 20] += 900
    mask = np.zeros((24, 32), np.uint8)
    mask[15, 20] = 1
    mean, variance = np.full((24, 32), 1003, np.float32), np.full((24, 32), 16, np.float32)
    find = jitted(connect("find"), epoch=8, pedestal_window=64, max_clusters=0, detector="jungfrau")

    def codes(out):
        warnings = json.loads(bytes(np.asarray(out["warnings"])))
        assert out["n_warnings"] == len(warnings)
        return [w["code"] for w in warnings]

    got = find(frames=frames, mean=mean, variance=variance, mask=mask)
    assert (np.argwhere(got["hitmap"]).tolist(), codes(got)) == ([[5, 7]], [])
    assert_allclose(np.asarray(got["mean"])[mask == 0], 1004 - (7 / 8) ** 12, rtol=0, atol=1 / 256)
    assert_array_equal(got["variance"], variance, strict=True)
    assert find(frames=frames, mean=got["mean"], variance=got["variance"])["n_clusters"] == 2
    assert "dark_mismatch" in codes(find(frames=frames, mean=mean - 500, variance=variance))


@pytest.mark.parametrize("subtract", [False, True])
def test_histogram_equals_numpy(connect, subtract):
    frames = np.random.default_rng(1).integers(0, 200, (300, 5, 7), np.uint16)
    arrays = {"mean": uniform(2, 5, 7, hi=30).round()} if subtract else {}
    values = frames - arrays.get("mean", 0.0)
    histogram = jitted(connect("histogram"), bins=32, lo=10.0, hi=138.0)
    for _ in range(2):
        got = histogram(frames=frames, **arrays)
        want = np.apply_along_axis(lambda v: np.histogram(v[v < 138], 32, (10, 138))[0], 0, values)
        assert_array_equal(got["counts"], np.moveaxis(want, 0, -1))
        assert_array_equal(got["edges"], np.arange(10, 139, 4))
        assert (got["below"], got["above"]) == ((values < 10).sum(), (values >= 138).sum())


def test_eight_threads_get_their_own_results(connect):
    tesseract = connect("double")
    direct = tesseract.with_encoding(gpu_transport=tesseract.resolve_gpu_transport())
    double = jitted(tesseract)

    def work(thread):
        for call in range(20):
            x = uniform(100 * thread + call, 50_000)
            # JAX may run its calls one at a time, so most threads go round it.
            y = (double(x=x) if thread < 2 else direct.apply({"x": jnp.asarray(x).block_until_ready()}))["y"]
            assert_array_equal(y if isinstance(y, np.ndarray | jax.Array) else jnp.from_dlpack(y), 2 * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize(
    "encoding",
    [
        {"output_format": "json"},
        {"output_format": "json+base64", "compression": "lz4"},
        {"output_format": "json+binref"},
        {"output_format": "json+binref", "compression": "lz4"},
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [0, 5000])
def test_output_formats(urls, outputs, encoding, size):
    tesseract = Tesseract.from_url(urls["double"], server_output_path=outputs).with_encoding(**encoding)
    x = uniform(1, size)
    assert_array_equal(tesseract.apply({"x": x})["y"], 2 * x, strict=True)


def test_endpoints(urls):
    double = Tesseract.from_url(urls["double"])
    assert double.health() == {"status": "ok"}
    derivatives = {"jacobian", "jacobian_vector_product", "vector_jacobian_product"}
    assert derivatives <= set(double.available_endpoints)
    assert not derivatives & set(Tesseract.from_url(urls["find"]).available_endpoints)
    assert_array_equal(double.jacobian({"x": np.ones(3)}, ["x"], ["y"])["y"]["x"], 2 * np.eye(3))
    y = double.abstract_eval({"x": {"shape": [9], "dtype": "float32"}})["y"]
    assert (list(y["shape"]), y["dtype"]) == ([9], "float32")


@pytest.fixture(scope="module")
def stock(gpu, tmp_path_factory):
    """A stock server of double: its address, and the flags that name its folders."""
    inputs, outputs = tmp_path_factory.mktemp("stock_in"), tmp_path_factory.mktemp("stock_out")
    api, transport = ROOT / "benchmarks" / "stock_double" / "tesseract_api.py", "cuda_ipc" if gpu else "none"
    options = {"gpu_transport": transport, "runtime_config": {"debug": False}, "python_executable": sys.executable}
    with Tesseract.from_source(api, inputs, outputs, **options) as tesseract:
        yield tesseract._client.url, ("--input-path", inputs, "--output-path", outputs)


def problems(call, *args):
    with pytest.raises(ValidationError) as caught:
        call(*args)
    return caught.value.errors()


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("missing", {}),
        ("extra_forbidden", {"x": np.ones(2), "z": 1}),
        ("array_non_numeric", {"x": "text"}),
        ("array_dimensionality_mismatch", {"x": [[1.0], [2.0]]}),
    ],
)
def test_validation_errors_equal_the_stock_server(urls, stock, kind, inputs):
    for url in (stock[0], urls["double"]):
        [problem] = problems(Tesseract.from_url(url).apply, inputs)
        assert (problem["type"], problem["loc"]) == (kind, ("body", "inputs", "z" if "z" in inputs else "x"))


@pytest.mark.parametrize("x", [np.ones((2, 2)), np.ones(2, np.complex64)], ids=["rank", "complex"])
def test_encoded_arrays_that_do_not_fit(urls, stock, x):
    # The stock server calls all of these array_non_numeric, and ours names the cause.
    for url in (stock[0], urls["double"]):
        [problem] = problems(Tesseract.from_url(url).apply, {"x": x})
        assert problem["loc"][:3] == ("body", "inputs", "x")


def test_operations_refuse_with_validation_errors(urls):
    correct, ones = Tesseract.from_url(urls["correct"]), np.ones((400, 400), np.float32)
    [problem] = problems(correct.apply, {"raw": ones, "pedestal": ones, "gain": ones[1:]})
    assert problem["loc"][-1] == "gain"
    [problem] = problems(correct.jacobian, {"raw": ones, "pedestal": ones, "gain": ones}, ["raw"], ["corrected"])
    assert "Jacobian" in problem["msg"]


def call(stock, folder, encoding, seed):
    x = uniform(seed, 100_003)
    folder.mkdir()
    np.save(folder / "x.npy", x)
    command = [BINARY, "call", stock[0], f"x={folder / 'x.npy'}", "--output-dir", folder, "--encoding", encoding]
    done = subprocess.run([*command, *stock[1], "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["encoding"] == encoding
    assert_array_equal(np.load(folder / "y.npy"), 2 * x, strict=True)


@pytest.mark.parametrize("encoding", ["json", "base64", "binref", "cuda_ipc"])
def test_call_a_stock_server(stock, gpu, tmp_path, encoding):
    if encoding == "cuda_ipc" and not gpu:
        pytest.skip("JAX has no GPU")
    call(stock, tmp_path / "alone", encoding, 8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: call(stock, tmp_path / str(i), encoding, i), range(8 if encoding == "cuda_ipc" else 2)))
