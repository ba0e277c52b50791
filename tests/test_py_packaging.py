"""The wheel, built from the sdist and used from a fresh environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import photonflow as pf
import pytest

RELEASE = pf.__version__.partition("+")[0]
ROOT = Path(__file__).resolve().parent.parent
CLEAN = {name: value for name, value in os.environ.items() if not name.startswith(("PHOTONFLOW", "PYTHON"))}


def run(*command, cwd, check=True, **variables):
    done = subprocess.run(command, cwd=cwd, env=CLEAN | variables, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def build_wheel(source, **options):
    pip = sys.executable, "-m", "pip", "--disable-pip-version-check"
    return run(*pip, "wheel", "--no-build-isolation", "--no-deps", "--no-index", source, cwd=source.parent, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    with tarfile.open(folder / f"photonflow-{RELEASE}.tar.gz") as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(".so") or "/.venv/" in name]
        sdist.extractall(folder, filter="data")
    return folder / f"photonflow-{RELEASE}"


def test_the_wheel_works_without_the_checkout_or_go(source, tmp_path):
    build_wheel(source)
    (wheel,) = source.parent.glob("photonflow-*-py3-none-*.whl")
    assert not wheel.name.endswith("-any.whl")
    with zipfile.ZipFile(wheel) as files:
        assert "photonflow/py.typed" in files.namelist()
        metadata = files.read(f"photonflow-{RELEASE}.dist-info/METADATA").decode().splitlines()
    (required,) = (line for line in metadata if line.startswith("Requires-Dist") and "extra ==" not in line)
    assert "numpy" in required

    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / "bin"
    run(sys.executable, "-m", "pip", "--python", scripts / "python", "install", "--no-deps", wheel, cwd=tmp_path)
    (site,) = (tmp_path / "env" / "lib").glob("python*/site-packages")
    for folder in Path(np.__file__).parent.parent.glob("numpy*"):  # and no other package
        (site / folder.name).symlink_to(folder)

    program = """
import photonflow as pf, photonflow.link
from photonflow._executable import command
h = pf.PixelHistogram(4, 5, 8, 0, 65536)
h.fill_async(pf.simulate(darks=2, frames=3, rows=4, cols=5)[1])
print(h.values().sum(), command())
"""
    printed = run(scripts / "python", "-c", program, cwd=tmp_path, PATH="").stdout
    assert printed == f"60.0 {(scripts / 'photonflow').resolve()}\n"
    version = run(scripts / "python", "-c", "import photonflow; print(photonflow.__version__)", cwd=tmp_path).stdout
    assert run(scripts / "photonflow", "--version", cwd=tmp_path, PATH="").stdout == f"photonflow version {version}"
    if (ROOT / ".git").exists():
        assert version.startswith(f"{RELEASE}+g{run('git', 'rev-parse', 'HEAD', cwd=ROOT).stdout[:12]}")

    # The extra "hdf5" brings h5py, whose library then serves both the package and the command.
    assert [line for line in metadata if line.startswith("Requires-Dist: h5py") and "hdf5" in line]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["frames"] = np.full((3, 4, 5), 2, np.uint16)
    (site / "h5py.libs").symlink_to(Path(h5py.__file__).parent.with_name("h5py.libs"))
    program = "import photonflow as pf; print(pf.File('a.h5').read_n(3).sum())"
    assert run(scripts / "python", "-c", program, cwd=tmp_path, PATH="", VIRTUAL_ENV="").stdout == "120\n"
    assert "4x5" in run(scripts / "photonflow", "info", "a.h5", cwd=tmp_path, PATH="", VIRTUAL_ENV="").stdout


def test_a_missing_tool_is_named(source, tmp_path):
    assert "go is not on PATH" in build_wheel(source, check=False, PATH=str(tmp_path)).stderr
    only_go = str(Path(shutil.which("go")).parent)
    message = build_wheel(source, check=False, PATH=only_go, CC="absent-cc").stderr
    assert "needs Go and a C compiler, and absent-cc is not on PATH" in message
