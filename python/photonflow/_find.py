"""`find`: the command of that name, for paths, arrays and datasets."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from photonflow import _job
from photonflow._arrays import lend_mask
from photonflow._frames import Frames
from photonflow._job import Path, is_path
from photonflow._results import FindResult, adopt
from photonflow._vector import ClusterVector, record_dtype

_ALREADY_MASKED = 128  # the flag of a written mask for the pixels that were ignored


def find(
    data: Any,
    dark: Any = None,
    *,
    dark_frames: int | None = None,
    pedestal: Path | None = None,
    pedestal_window: int | None = None,
    mask: Any = None,
    size: int = 3,
    n_sigma: float = 5,
    dtype: DTypeLike = np.int32,
    epoch: int | None = None,
    track_noise: bool = False,
    spectrum_bins: int | None = None,
    spectrum_range: tuple[float, float] | None = None,
    frames: int | slice | tuple[int | None, int | None] | None = None,
    shape: tuple[int, int] | None = None,
    detector: str | None = None,
    output: Path | None = None,
    spectrum: Path | None = None,
    hitmap: Path | None = None,
    write_mask: Path | None = None,
    save_pedestal: Path | None = None,
    hist: Path | None = None,
    hist_bins: int | None = None,
    hist_range: tuple[float, float] | None = None,
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    batch: int | None = None,
    keep_clusters: bool = True,
    progress: bool | None = None,
) -> FindResult:
    """Find the photon clusters in a run, with the pedestal from one of `dark`, `dark_frames` and `pedestal`.

    `data` and `dark` are each a path, an array of shape (frames, rows, cols) on the host or a GPU, or an h5py
    dataset. `mask` is a path or an image. The other settings are the flags of `photonflow find`, and None is the
    command's default; `output`, `spectrum`, `hitmap`, `write_mask`, `save_pedestal` and `hist` name files to write.

    With `keep_clusters=False`, memory does not grow with the run. `progress` forces the bar on or off; by default it
    shows in a terminal or a notebook.
    """
    settings = dict(locals())
    for name in ("data", "keep_clusters", "progress"):
        del settings[name]

    runs: dict[str, Frames] = {}

    def named(name: str, run: Any) -> str:
        if is_path(run):
            return os.fsdecode(run)
        runs[f"<{name}>"] = Frames(name, run)
        return f"<{name}>"

    source, images = named("data", data), {}
    if dark is not None:
        settings["dark"] = named("dark", dark)
    if mask is not None and not is_path(mask):
        settings["mask"], images["<mask>"] = "<mask>", lend_mask(mask)
    if device == "auto" and source in runs and runs[source].gpu >= 0:
        settings["device"] = f"cuda:{runs[source].gpu}"

    records = bytearray() if keep_clusters else None
    found = _job.run("find", settings, data=[source], lent=runs, images=images, records=records, progress=progress)
    summary, results, kept = found["summary"], adopt(found["results"]), None
    if records is not None:
        used = summary["settings"]
        clusters = np.frombuffer(records, record_dtype((used["size"], used["size"]), used["dtype"]))
        kept = ClusterVector._over(clusters), found["numbers"], found["counts"]
    bad_pixels = results["mask"] & ~np.uint8(_ALREADY_MASKED)
    return FindResult(
        results["spectrum"], results["hitmap"], bad_pixels, summary, _job.warn(summary["warnings"], 1), kept
    )
