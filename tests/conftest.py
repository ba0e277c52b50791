"""Fixtures for the tests of the command.

PHOTONFLOW names the binary, which `make test` builds. PHOTONFLOW_DEVICE is the --device of find and hist.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def photonflow():
    """Runs a command line that must succeed, and returns its JSON summary."""
    binary = os.environ.get("PHOTONFLOW", Path(__file__).parent.parent / "build" / "photonflow")

    def run(*args):
        if args[0] in ("find", "hist"):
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
