"""`find`: the command of that name, for paths, arrays and datasets."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from photonflow import _command
from photonflow._arrays import lend_mask
from photonflow._command import Frames, Path, is_path
from photonflow._native import call
from photonflow._results import FindResult, HitMap, Spectrum
from photonflow._vector import ClusterVector, record_dtype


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
    output: Path | None = None,
    spectrum: Path | None = None,
    hitmap: Path | None = None,
    write_mask: Path | None = None,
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
    command's default; `output`, `spectrum`, `hitmap`, `write_mask` and `hist` name files to write.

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

    source, extra = named("data", data), {}
    if dark is not None:
        settings["dark"] = named("dark", dark)
    if mask is not None and not is_path(mask):
        settings["mask"], extra = "<mask>", {"mask": lend_mask(mask)}
    if device == "auto" and source in runs and runs[source].gpu >= 0:
        settings["device"] = f"cuda:{runs[source].gpu}"
    call("device.open", device=settings["device"])  # it stays open, so a later call does not start the GPU again

    records = bytearray() if keep_clusters else None
    args = ["find", *_command.flags(settings), "--", source]
    found = _command.run(args, runs=runs, records=records, progress=progress, searched=True, **extra)
    summary, kept = found["summary"], None
    used = summary["settings"]
    image = used["rows"], used["cols"]
    if records is not None:
        clusters = np.frombuffer(records, record_dtype((used["size"], used["size"]), used["dtype"]))
        kept = ClusterVector._over(clusters), found["numbers"], found["counts"]
    return FindResult(
        Spectrum(found["spectrum"], found["lo"], found["hi"], found["below"], found["above"]),
        HitMap(found["hits"].reshape(image)),
        found["bad"].reshape(image),
        summary,
        _command.warn(summary["warnings"], 1),
        kept,
    )
