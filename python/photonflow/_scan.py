"""`scan`: the command of that name. photonflow.distributed spreads the same work over many machines."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from photonflow import _job
from photonflow._native import DataWarning, Error
from photonflow._results import FrameSum, HitMap, Image, Spectrum, adopt, plot_both
from photonflow._stored_inputs import stored
from photonflow._summary import Lines, Summarized

_OUTPUTS = ("output", "spectrum", "hitmap", "hist", "write_mask", "save_pedestal", "plot")
INPUTS = ("dark", "pedestal", "mask", "range_from", "gain", "eta")


@dataclass(frozen=True)
class Run:
    """One run: where its outputs are, whether they were there already, and the command's summary."""

    data: Path
    folder: Path
    skipped: bool
    stats: dict[str, Any] = field(repr=False)
    error: str | None = None
    """Why it failed, if it did. `stats` is then empty."""


@dataclass(frozen=True, eq=False)
class Merged(Summarized):
    """The sums over all runs. `histogram` is the path of a .npy file, since it may not fit in memory."""

    runs: tuple[Run, ...]
    spectrum: Spectrum | None
    hitmap: HitMap | None
    histogram: Path | None
    warnings: tuple[DataWarning, ...]
    table: Path | None = None
    """The CSV file with a row for each run."""
    image: Image | None = None
    sum: FrameSum | None = None
    """That of all converted frames, with `correct=True`."""
    _lines: Lines = field(default=(), repr=False)

    def plot(self) -> Any:
        """Draw the spectrum and the image, or else the hit map, and return their two axes."""
        if self.sum is not None:
            return self.sum.plot()
        if self.spectrum is None or self.hitmap is None:
            raise Error("hist makes no spectrum and no hit map")
        runs = sum(run.error is None for run in self.runs)
        picture = self.hitmap if self.image is None else self.image
        title = f"{self.hitmap.values().sum()} clusters" + (f" in {runs} runs" if runs else "")
        return plot_both(self.spectrum, picture, title)


def scan(
    runs: _job.Path | Iterable[_job.Path],
    folder: _job.Path,
    *,
    carry_pedestal: bool = False,
    clusters: bool = False,
    correct: bool = False,
    force: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Merged:
    """Search many runs in natural order, and write their outputs, their sums and table.csv in `folder`.

    `runs` are paths of runs, or of folders whose masters are taken; the dark run is left out. `settings` are those of
    `find`. The dark run must be a path; a `pedestal`, `mask`, `gain` or `eta` in memory is saved in `folder`.

    `hist_bins` adds pixel histograms, and `clusters` writes each run's .clust file.
    `image`, `photons`, `write_eta` and `results` are switches here, and each gives every run that file.
    `carry_pedestal` starts each run from the pedestal that the one before it has reached.

    With `correct`, the runs are converted and not searched. `settings` are then those of `correct`, and `write_frames`
    gives every run its frames.h5.

    A run that is finished in `folder` is skipped, unless its settings, inputs or outputs have changed, or `force` is
    set. A run that fails is left out of the sums, with the warning `failed_run`. If all fail, that is an error.
    """
    refuse_outputs(settings)
    for name in INPUTS:
        given: Any = settings.get(name)
        if name in ("dark", "gain") and _job.is_several(given):
            settings[name] = [as_path(name, stored(name, one, folder)) for one in given]
        elif given is not None:
            settings[name] = as_path(name, stored(name, given, folder))
    named: Any = [runs] if _job.is_path(runs) else runs
    paths = [as_path("runs", run) for run in named]
    if not paths:
        raise ValueError("runs is empty")
    settings |= {"carry_pedestal": carry_pedestal or None, "clusters": clusters or None, "force": force}
    job = "correct" if correct else "find"
    done = _job.run("scan", settings, job=job, data=paths, folder=os.fsdecode(folder), progress=progress)
    outcomes = done["summary"]["runs"]
    if all("error" in run for run in outcomes):
        raise Error("every run failed:" + "".join(f"\n{run['run']}: {run['error']}" for run in outcomes))
    return merged(done, Path(os.fsdecode(folder)), stacklevel=2)


def refuse_outputs(settings: dict[str, Any]) -> None:
    for name in settings.keys() & _OUTPUTS:
        raise TypeError(f"{name} is not a setting here: each run's outputs go in a folder of its own")


def as_path(name: str, path: Any) -> str:
    if not _job.is_path(path):
        raise TypeError(f"{name}: a scan reads files, and a {type(path).__name__} is not a path")
    return os.fsdecode(path)


def merged(done: dict[str, Any], folder: Path, stacklevel: int) -> Merged:
    """Return the result of a scan, and raise its warnings `stacklevel` calls above this one."""
    summary, sums = done["summary"], adopt(done["results"])
    runs = tuple(
        Run(Path(run["run"]), Path(run["folder"]), run["skipped"], run.get("summary", {}), run.get("error"))
        for run in summary["runs"]
    )
    histogram = folder / "hist.npy" if "histogram" in summary else None
    warned = _job.warn(summary["warnings"], stacklevel)
    table = folder / "table.csv"
    if "image" in sums:  # a spectrum's file does not have them
        sums["spectrum"].windows = sums["image"].windows
    pictures = sums.get("image"), sums.get("sum")
    return Merged(runs, sums.get("spectrum"), sums.get("hitmap"), histogram, warned, table, *pictures, done["lines"])
