"""The API of the public Go packages, which apidiff stores and compares. scripts/_apidiff/go.mod pins it."""

import functools
import os
import shutil
import subprocess

from release import drive, promises

BASELINE = promises.BASELINE / "go"

# -trimpath keeps this machine's paths out of the baseline. `make build` has the same settings, so they share a cache.
_AS_MAKE_BUILD = {"CGO_ENABLED": "0", "GOFLAGS": f"{os.environ.get('GOFLAGS', '')} -trimpath"}


def save(checkout):
    """Stores each package of `checkout` that another module can import."""
    shutil.rmtree(BASELINE, ignore_errors=True)
    BASELINE.mkdir()
    module = _run(checkout, "go", "list", "-m").strip()
    listing = _run(checkout, "go", "list", "-f", '{{if ne .Name "main"}}{{.ImportPath}}{{end}}', "./...")
    for package in listing.split():
        if "internal" not in package.split("/"):
            name = package.removeprefix(f"{module}/").replace("/", "-") if package != module else "root"
            _run(checkout, _apidiff(), "-w", BASELINE / f"{name}.export", package)


def broken(stored):
    """Returns apidiff's incompatible changes from a stored package to today's."""
    package = stored.read_bytes().partition(b"\n")[0].decode()  # apidiff puts the import path on the first line
    report = _run(drive.ROOT, _apidiff(), "-incompatible", stored, package)
    return [f"{package} {line}" for line in report.splitlines()]


@functools.cache
def _apidiff():
    """Builds the tool into Go's cache, and returns its path."""
    return _run(drive.ROOT / "scripts" / "_apidiff", "go", "tool", "-n", "apidiff").strip()


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, env=os.environ | _AS_MAKE_BUILD, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
