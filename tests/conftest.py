"""Fixtures for the tests of the command and of the Python package.

PHOTONFLOW names the binary, which `make test` builds. PHOTONFLOW_DEVICE is the default --device of the commands.
Tests that need a GPU are skipped without one, or fail if PHOTONFLOW_REQUIRE_GPU is 1.
"""

import ctypes
import functools
import json
import os
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

pytest.register_assert_rewrite("beamline")

# A shell starts its background jobs with SIGINT ignored, and Python then never raises
# KeyboardInterrupt. With a handler here, the programs that tests start do not inherit that either.
signal.signal(signal.SIGINT, signal.default_int_handler)
# JAX would take three quarters of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The interpreters that tests start import the same package as pytest does.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).resolve().parent.parent / "python"), os.environ.get("PYTHONPATH")])
)
# The command in build/ is not installed beside h5py, so it would not find that one's libhdf5.
if (_wheel := Path(sysconfig.get_path("platlib"), "h5py.libs")).is_dir():
    os.environ.setdefault("PHOTONFLOW_HDF5", str(_wheel))


@functools.cache
def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def need_gpu():
    if not has_gpu():
        (pytest.fail if os.environ.get("PHOTONFLOW_REQUIRE_GPU") == "1" else pytest.skip)("no GPU")


def pytest_collection_modifyitems(items):
    """Marks the tests that need a GPU, so that `-m gpu` selects them."""
    for item in items:
        if "gpu" in item.fixturenames:
            item.add_marker("gpu")


@pytest.fixture(scope="session")
def gpu():
    """The name of the GPU."""
    need_gpu()
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The name of each device in turn."""
    if request.param == "cuda":
        need_gpu()
    return request.param


@pytest.fixture(scope="session")
def photonflow():
    """Runs a command line that must succeed, and returns its JSON summary."""
    binary = os.environ.get("PHOTONFLOW", Path(__file__).parent.parent / "build" / "photonflow")

    def run(*args):
        if args[0] in ("find", "hist", "calibrate", "eta") and "--device" not in args:
            args += ("--device", os.environ.get("PHOTONFLOW_DEVICE", "auto"))
        done = subprocess.run([binary, *map(str, args), "--json"], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def small(photonflow, tmp_path_factory):
    """A folder with dark.npy and data.npy, of an odd shape and with a strong drift."""
    folder = tmp_path_factory.mktemp("small")
    shape = ("--rows", 23, "--cols", 37, "--darks", 150, "--frames", 140)
    photonflow("simulate", folder, "--format", "npy", "--drift", 400, *shape)
    return folder


@pytest.fixture(scope="session")
def lit(photonflow, tmp_path_factory):
    """A folder with dark.npy, data.npy, flat.npy and the true gain.npy of two lines, and both runs' .clust files."""
    folder = tmp_path_factory.mktemp("lit")
    shape = ("--rows", 19, "--cols", 26, "--darks", 300, "--frames", 900, "--flats", 9000)
    beam = ("--line", "Cu:4", "--line", "Mo:1", "--gain-spread", 0.04)
    photonflow("simulate", folder, "--format", "npy", *shape, *beam)
    for run in ("data", "flat"):
        photonflow("find", folder / f"{run}.npy", "--dark", folder / "dark.npy", "-o", folder / f"{run}.clust")
    return folder
