"""PyTorch's tensors on the host, against NumPy's arrays. `make test-torch` runs these."""

import gc
import importlib
import os
import uuid

import numpy as np
import photonflow as pf
import pytest
from numpy.testing import assert_array_equal
from photonflow import _arrays, link

required = os.environ.get("PHOTONFLOW_REQUIRE_TORCH") == "1"
torch = (importlib.import_module if required else pytest.importorskip)("torch")
pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")

FRAMES = np.random.default_rng(2).integers(0, 16, (50, 6, 8), np.uint16)


def test_a_tensor_goes_in_with_no_copy():
    tensor = torch.from_numpy(FRAMES)
    assert _arrays.lend("frames", tensor).address == tensor.data_ptr()


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("dtype", ["uint16", "int64"])
def test_histogram(step, dtype):
    h = pf.PixelHistogram_u32(6, 8, 16, 0, 16, device="cpu")
    h.fill_async(torch.from_numpy(FRAMES.astype(dtype))[::step])
    counts = torch.from_dlpack(h.values())
    del h
    gc.collect()
    assert_array_equal(counts.numpy(), (FRAMES[::step, ..., None] == np.arange(16)).sum(0))


def test_find_equals_the_command(photonflow, small, tmp_path):
    files, hitmap = (small / "dark.npy", small / "data.npy"), tmp_path / "hits.npy"
    want = photonflow("find", files[1], "--dark", files[0], "--hitmap", hitmap)["clusters"]
    dark, data = (torch.from_numpy(np.load(file)) for file in files)
    assert_array_equal(pf.find(data, dark=dark, device="cpu").hitmap, np.load(hitmap))

    finder = pf.ClusterFinderCUDA(tuple(dark.shape[1:]), device="cpu")
    finder.push_pedestal_frame(dark)
    assert sum(found.size for found in finder.find_clusters_batched(data)) == want > 0


def test_a_tensor_passes_through_a_ring():
    name, host = f"pf-test-{uuid.uuid4().hex}", link.HostAdapter()
    spec = link.FrameSpec(name, 6, 8, channels=1, dtype="uint16")
    with (
        link.Exporter.open(spec, link.ExportPolicy.for_testing(), host) as out,
        link.Importer.open(link.ImportSpec(name), cuda=host) as into,
    ):
        out.export(torch.from_numpy(FRAMES[0]))
        assert_array_equal(into.get_frame(timeout_ms=None).frame[..., 0], FRAMES[0])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "float32", "float64", "bfloat16"])
def test_the_dlpack_reader_of_gpu_arrays(dtype, monkeypatch):
    """A tensor on the host has the same capsule as one on a GPU, and needs no stream."""
    monkeypatch.setattr(_arrays, "call", lambda *_, **__: None)
    tensor = torch.zeros((4, 3, 2), dtype=getattr(torch, dtype))[1:]
    lent = _arrays._from_dlpack("frames", tensor, 0)
    assert (lent.address, lent.dtype, lent.shape) == (tensor.data_ptr(), dtype, (3, 3, 2))
    with pytest.raises(ValueError, match="contiguous"):
        _arrays._from_dlpack("frames", tensor.transpose(1, 2), 0)
