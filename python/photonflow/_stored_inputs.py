"""Files for the maps that a scan is given in memory. It knows its inputs by their files."""

import hashlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

from photonflow import _job
from photonflow._arrays import host_array

MAPS = ("pedestal", "mask", "gain", "eta")


def stored(name: str, given: Any, folder: _job.Path) -> Any:
    """Return `given`, or for one of `MAPS` in memory the path of a file in `folder` that has it.

    The file is named by its contents, so a rerun with equal values finds it, and skips its runs.
    """
    if name not in MAPS or _job.is_path(given):
        return given
    archive = _job.archive_of(name, given) if name in ("pedestal", "eta") else None
    contents = io.BytesIO()
    if archive is not None:
        arrays: dict[str, Any] = {key: host_array(name, archive[key]) for key in sorted(archive)}
        np.savez(contents, **arrays)
    elif name == "mask":
        np.save(contents, host_array(name, given) != 0)
    else:
        values = np.ma.asanyarray(getattr(given, "gain", given), np.float64)
        np.save(contents, np.ma.filled(values, np.nan))
    digest = hashlib.sha256(contents.getbuffer()).hexdigest()[:16]
    path = Path(os.fsdecode(folder), f"input-{name}-{digest}.{'npy' if archive is None else 'npz'}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
        partial.write_bytes(contents.getbuffer())
        partial.replace(path)
    return path
