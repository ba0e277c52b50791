"""The command against a stand-in for libcuda, which fails as a real driver can."""

import json
import os
import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from photonflow import _arrays

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("PHOTONFLOW", ROOT / "build" / "photonflow")

# It has one GPU of compute capability 9.9. Every call that is not here succeeds and does nothing.
DRIVER = """
#include <stdlib.h>
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetAttribute(int *value) { *value = 9; return 0; }
int cuModuleLoadDataEx() { return atoi(getenv("LOAD_RESULT")); }
int cuMemGetInfo_v2() { return atoi(getenv("LATER_RESULT")); }
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """Returns the environment in which the stand-in gives those results."""
    folder = tmp_path_factory.mktemp("driver")
    binding = "".join(path.read_text() for path in (ROOT / "internal" / "cuda").glob("*.go"))
    names = re.findall(r'declare\("(\w+)"\)', binding)
    others = [name for name in names if f" {name}(" not in DRIVER]
    rest = "".join(f"int {name}() {{ return 0; }}\n" for name in others)
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(compiler, input=DRIVER + rest, text=True, check=True)

    def environment(load=0, later=0):
        results = {"LOAD_RESULT": str(load), "LATER_RESULT": str(later)}
        return os.environ | results | {"LD_LIBRARY_PATH": str(folder)}

    return environment


@pytest.mark.parametrize("code", [218, 221, 222, 223])  # cuda.h's failures to compile PTX
def test_auto_takes_the_cpu_if_ptx_does_not_load(photonflow, driver, small, code):
    find = ["find", small / "data.npy", "--dark", small / "dark.npy"]
    command = [BINARY, *find, "--json"]
    auto = subprocess.run(command, env=driver(load=code), capture_output=True, text=True)
    assert json.loads(auto.stdout)["clusters"] == photonflow(*find, "--device", "cpu")["clusters"]
    assert f"error {code}" in auto.stderr


@pytest.mark.parametrize("code", [0, 2, 226, 700, 721, 810, 911])
def test_health_tells_of_a_lost_gpu(driver, code):
    command = [BINARY, "serve", "double", "--listen", "127.0.0.1:0", "--device", "cuda"]
    with subprocess.Popen(command, env=driver(later=code), stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().split()[-1].decode()
            urllib.request.urlopen(url + "/health").close()
            healthy = True
        except urllib.error.HTTPError as error:
            healthy = b"cannot be used again" not in error.read()
        finally:
            server.kill()
    assert healthy == (code in (0, 2))


@pytest.mark.parametrize(("kind", "on_gpu"), [(1, False), (2, True), (3, False), (13, True)])
def test_dlpack_device_types(kind, on_gpu):
    """They are kDLCPU, kDLCUDA, kDLCUDAHost and kDLCUDAManaged."""

    class Array:
        def __dlpack_device__(self):
            return kind, 0

    assert _arrays.on_gpu(Array()) == on_gpu


def test_managed_memory_is_read_on_the_gpu(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        array = cupy.arange(6, dtype="uint16").reshape(2, 3)
    lent = _arrays.lend("frame", array)
    assert (lent.gpu, lent.address) == (0, array.data.ptr)
    copy = _arrays.call("array.copy", array=lent, device="cpu")
    np.testing.assert_array_equal(copy, np.arange(6).reshape(2, 3))
