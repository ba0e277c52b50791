"""`info` and `convert`: the commands of those names, for paths, arrays and datasets."""

import os
from typing import Any

from numpy.typing import DTypeLike

from photonflow import _job
from photonflow._job import Path
from photonflow._summary import Summary


def info(
    data: Any,
    *,
    shape: tuple[int, int] | None = None,
    size: int | None = None,
    dtype: DTypeLike | None = None,
) -> Summary:
    """Describe a run, a .clust file, or an array of frames as the other functions would take it.

    `shape` is that of a frame, for a run with no master file. `size` and `dtype` say what the
    clusters of a .clust file are, if it has no .json file beside it.
    """
    inputs = _job.Inputs()
    source = inputs.run("data", data, floats=True)
    settings = {"shape": shape, "size": size, "dtype": dtype}
    return _summary(_job.run("info", settings, data=[source], inputs=inputs))


def convert(
    data: Any,
    output: Path,
    *,
    frames: int | slice | tuple[int | None, int | None] | None = None,
    shape: tuple[int, int] | None = None,
    write_mask: Path | None = None,
    keep_forced_gain: bool = False,
    force: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> Summary:
    """Write the complete frames of a run, with their values unchanged, as a .npy or a .h5 file.

    `data` is a path, an array of shape (frames, rows, cols) or an h5py dataset. The other settings
    are the flags of `photonflow convert`. To get keV or photons, use `correct`.
    """
    settings = dict(locals())
    for name in ("data", "output", "progress"):
        del settings[name]

    inputs = _job.Inputs()
    names = [inputs.run("data", data, floats=True), os.fsdecode(output)]
    return _summary(_job.run("convert", settings, data=names, inputs=inputs, progress=progress))


def _summary(done: dict[str, Any]) -> Summary:
    return Summary(done["summary"], done["lines"], _job.warn(done["summary"]["warnings"], 2))
