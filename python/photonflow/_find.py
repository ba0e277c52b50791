"""`find`: the command of that name, for paths, arrays and datasets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from photonflow import _job
from photonflow._job import Path
from photonflow._pedestal import PedestalResult, found_bad
from photonflow._results import FindResult, adopt
from photonflow._vector import ClusterVector, record_dtype


def find(
    data: Any,
    dark: Any = None,
    *,
    dark_frames: int | None = None,
    pedestal: Any = None,
    pedestal_window: int | None = None,
    mask: Any = None,
    size: int = 3,
    n_sigma: float = 5,
    dtype: DTypeLike = np.int32,
    epoch: int | None = None,
    track_noise: bool = False,
    common_mode: str | tuple[int, int] | None = None,
    relock: bool = False,
    lit_darks: bool = False,
    negative: bool = False,
    spectrum_bins: int | None = None,
    spectrum_range: tuple[float, float] | None = None,
    gain: Any = None,
    energy: tuple[float, float] | Sequence[tuple[float, float]] | None = None,
    roi: Any = None,
    isolated: bool = False,
    eta: Any = None,
    zoom: int | None = None,
    frames: int | slice | tuple[int | None, int | None] | None = None,
    shape: tuple[int, int] | None = None,
    detector: str | None = None,
    high_gain: bool = False,
    keep_incomplete: bool = False,
    output: Path | None = None,
    spectrum: Path | None = None,
    hitmap: Path | None = None,
    write_mask: Path | None = None,
    save_pedestal: Path | None = None,
    image: Path | None = None,
    photons: Path | None = None,
    write_eta: Path | None = None,
    results: Path | None = None,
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
    dataset. `data` may also be the path of a .clust file, which needs no pedestal. `mask` is a path or an image.

    `pedestal` is a path, a result of `pedestal`, the `pedestal` of an earlier result of `find`, or
    two images as `{"mean": ..., "noise": ...}`.

    `common_mode` is "frame", "rows", "cols", "adc" or a block (rows, cols). With `lit_darks` and no other source of a
    pedestal, the first frames of `data` train it, and are searched too.

    `gain` is a map in ADU/keV: a path, a list of .bin files, an image or a result of `calibrate`. `energy` is a window
    (lo, hi) or a list of them, and `roi` is (x0, x1, y0, y1). `eta` is a path or a result of `eta`. With `eta`,
    `zoom` or `energy` the result has an `image`.

    The other settings are the flags of `photonflow find`, and None is the command's default. Those from `output` to
    `hist` name files to write; `results` is one .h5 file with all the results.

    With `keep_clusters=False`, memory does not grow with the run. `progress` forces the bar on or off; by default it
    shows in a terminal or a notebook.
    """
    settings = dict(locals())
    for name in ("data", "keep_clusters", "progress"):
        del settings[name]

    inputs = _job.Inputs()
    source = inputs.run("data", data)
    inputs.take(settings, source)
    records = bytearray() if keep_clusters else None
    found = _job.run("find", settings, data=[source], inputs=inputs, records=records, progress=progress)
    summary, made, kept = found["summary"], adopt(found["results"]), None
    if records is not None:
        used = summary["settings"]
        clusters = np.frombuffer(records, record_dtype((used["size"], used["size"]), used["dtype"]))
        kept = ClusterVector._over(clusters), found["numbers"], found["counts"]
    flags = made.get("mask", np.zeros(made["hitmap"].values().shape, np.uint8))  # stored clusters have none
    bad_pixels = found_bad(flags)
    tracked = PedestalResult(made["pedestal"], bad_pixels) if "pedestal" in made else None
    warned = _job.warn(summary["warnings"], 1)
    return FindResult(
        made["spectrum"], made["hitmap"], bad_pixels, summary, warned, kept, made.get("image"), tracked, found["lines"]
    )
