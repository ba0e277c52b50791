"""Finding the photonflow command that belongs to this package."""

import importlib.metadata
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_NAME = "photonflow.exe" if sys.platform == "win32" else "photonflow"


def _candidates() -> Iterator[Path]:
    site = Path(__file__).resolve().parent.parent
    yield site / "bin" / _NAME  # pip install --target
    for installed in importlib.metadata.distributions(name="photonflow", path=[str(site)]):
        yield from (Path(file.locate()) for file in installed.files or () if file.name == _NAME)
    yield site.parent / "build" / _NAME  # a checkout


def command() -> str:
    """Return the path of the command: that in the PHOTONFLOW variable, or else the one installed with the package.

    PATH is not searched, since it may have another version.
    """
    if chosen := os.environ.get("PHOTONFLOW"):
        return chosen
    for path in _candidates():
        if path.is_file():
            return str(path.resolve())
    raise FileNotFoundError(
        "the photonflow command is missing: reinstall the package, run 'make build' in a checkout, or set PHOTONFLOW"
    )
