"""Many runs at once, on a `dask.distributed` cluster whose workers and client share a file system."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from photonflow import _command, _spread
from photonflow._native import DataWarning, Error, call
from photonflow._progress import Bar
from photonflow._results import HitMap, Spectrum, plot_both

__all__ = ["Merged", "Run", "find", "hist"]

_INPUTS = ("dark", "pedestal", "mask", "range_from")
_OUTPUTS = ("output", "spectrum", "hitmap", "hist", "write_mask", "plot")
_SPEED_ONLY = ("device", "threads", "batch")
_SUMS = ("spectrum.csv", "hitmap.npy", "hist.npy")
_RECORD = "photonflow.json"

_one_run = threading.Lock()


@dataclass(frozen=True)
class Run:
    """One run: where its outputs are, whether they were there already, and the command's summary."""

    data: Path
    folder: Path
    skipped: bool
    stats: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Merged:
    """The sums over all runs. `histogram` is the path of a .npy file, since it may not fit in memory."""

    runs: tuple[Run, ...]
    spectrum: Spectrum | None
    hitmap: HitMap | None
    histogram: Path | None
    warnings: tuple[DataWarning, ...]

    def plot(self) -> Any:
        """Draw the spectrum and the hit map, and return their two axes."""
        if self.spectrum is None or self.hitmap is None:
            raise Error("hist makes no spectrum and no hit map")
        return plot_both(self.spectrum, self.hitmap, f"{self.hitmap.values().sum()} clusters in {len(self.runs)} runs")


def find(
    client: Any,
    runs: Iterable[_command.Path],
    folder: _command.Path,
    *,
    write_clusters: bool = True,
    force: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Merged:
    """Search each run on a worker of `client`, and add up the spectra and hit maps in `folder`.

    `settings` are those of `photonflow.find`, with paths for inputs. `dark`, `pedestal` and `mask` may be lists, with
    one for each run. `hist_bins` adds pixel histograms, and `write_clusters=False` writes no .clust files. A run that
    is already finished in `folder` is skipped, unless its settings, inputs or outputs have changed, or `force` is set.
    """
    outputs = {"spectrum": "spectrum.csv", "hitmap": "hitmap.npy"}
    if write_clusters:
        outputs["output"] = "clusters.clust"
    if settings.get("hist_bins") is not None:
        outputs["hist"] = "hist.npy"
    open_range = "hist_range" if "hist" in outputs and settings.get("hist_range") is None else None
    return _map(client, _plan("find", runs, folder, outputs, settings, force), open_range, progress)


def hist(
    client: Any,
    runs: Iterable[_command.Path],
    folder: _command.Path,
    *,
    force: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Merged:
    """Like `find`, for pixel histograms alone. `settings` are the flags of `photonflow hist`, such as `bins`."""
    open_range = "range" if settings.get("range") is None and settings.get("range_from") is None else None
    return _map(client, _plan("hist", runs, folder, {"output": "hist.npy"}, settings, force), open_range, progress)


@dataclass(frozen=True)
class _Job:
    command: str
    data: Path
    folder: Path
    outputs: dict[str, str]
    settings: dict[str, Any]
    force: bool

    def __call__(self, slot: int, threads: int) -> Run:
        """Run on a worker, which is the `slot`th of its host."""
        with _one_run:  # a job taken over from a dead worker waits its turn
            identity, record = self._identity(), _read(self.folder)
            if not self.force and record.get("identity") == identity and record.get("outputs") == self._outputs():
                return Run(self.data, self.folder, True, record["summary"])
            _claim(self.folder, self.outputs.values(), self.force)
            settings = {"threads": threads, **self.settings, "device": _device(self.settings.get("device"), slot)}
            settings |= {flag: self.folder / name for flag, name in self.outputs.items()}
            call("device.open", device=settings["device"])  # it stays open for the worker's next run
            summary = _command.run([self.command, "--force", *_command.flags(settings), "--", str(self.data)])[
                "summary"
            ]
            _write(self.folder, {"identity": identity, "outputs": self._outputs(), "summary": summary})
            return Run(self.data, self.folder, False, summary)

    def _identity(self) -> dict[str, Any]:
        """Return all that decides the outputs."""
        from photonflow import __version__

        inputs = [self.data, *(self.settings[name] for name in _INPUTS if name in self.settings)]
        return {
            "version": __version__,
            "command": self.command,
            "flags": sorted(_command.flags({k: v for k, v in self.settings.items() if k not in _SPEED_ONLY})),
            "inputs": _stamps(file for path in inputs for file in _files_of(path)),
        }

    def _outputs(self) -> dict[str, Any]:
        return _stamps(self.folder / (name + end) for name in self.outputs.values() for end in ("", ".json"))


def _plan(
    command: str,
    runs: Iterable[_command.Path],
    folder: _command.Path,
    outputs: dict[str, str],
    settings: dict[str, Any],
    force: bool,
) -> list[_Job]:
    if _command.is_path(runs):
        raise TypeError("runs is one path, and must be a list of them")
    paths = [_input("runs", run) for run in runs]
    if not paths:
        raise ValueError("runs is empty")
    for name in settings.keys() & _OUTPUTS:
        raise TypeError(f"{name} is not a setting here: each run's outputs go in a folder of its own")
    each = {name: [value] * len(paths) for name, value in settings.items() if value is not None}
    for name in each.keys() & _INPUTS:
        given = settings[name] if isinstance(settings[name], (list, tuple)) else each[name]
        if len(given) != len(paths):
            raise ValueError(f"{name} has {len(given)} paths, and there are {len(paths)} runs")
        each[name] = [_input(name, path) for path in given]
    jobs: dict[Path, _Job] = {}
    for i, path in enumerate(paths):
        real = path.resolve()
        if real in jobs:
            raise ValueError(f"{path} is among the runs twice, and would count twice")
        # The hash tells apart runs of one name in different folders.
        own = Path(folder).resolve() / f"{real.stem}-{hashlib.sha256(os.fsencode(real)).hexdigest()[:8]}"
        jobs[real] = _Job(command, path, own, outputs, {name: values[i] for name, values in each.items()}, force)
    return list(jobs.values())


def _input(name: str, path: Any) -> Path:
    if not _command.is_path(path):
        raise TypeError(f"{name}: the workers read files, and a {type(path).__name__} is not a path")
    absolute = Path(os.fsdecode(path)).absolute()  # a worker has a working directory of its own
    absolute.stat()
    return absolute


def _map(client: Any, jobs: list[_Job], open_range: str | None, progress: bool | None) -> Merged:
    folder, names = jobs[0].folder.parent, [name for name in _SUMS if name in jobs[0].outputs.values()]
    _claim(folder, names, jobs[0].force)
    for name, end in itertools.product(names, ("", ".json")):  # or a failure would leave the sums of an earlier call
        (folder / (name + end)).unlink(missing_ok=True)
    runs: list[Run] = []
    with contextlib.closing(Bar(progress, "runs")) as bar:

        def spread(some: Sequence[_Job]) -> None:
            before = len(runs)
            results = _spread.spread(client, some, lambda done: bar.update(jobs[0].command, before + done, len(jobs)))
            if failed := [(job, r) for job, r in zip(some, results, strict=True) if isinstance(r, BaseException)]:
                lines = "".join(f"\n{job.data}: {error}" for job, error in failed)
                raise Error(f"{len(failed)} of {len(jobs)} runs failed, so nothing was merged:{lines}") from failed[0][
                    1
                ]
            runs.extend(results)

        if open_range:  # the first run chooses the axis for all
            spread(jobs[:1])
            axis = runs[0].stats["histogram"]["axis"]
            spread([replace(job, settings=job.settings | {open_range: (axis["lo"], axis["hi"])}) for job in jobs[1:]])
        else:
            spread(jobs)

    found = [{**w, "message": f"{run.data}: {w['message']}"} for run in runs for w in run.stats["warnings"]]
    inherited = {w["code"] for w in found} - {"saturated_counts"}
    sums = {}
    for name in names:
        args = ["merge", "--force", f"--output={folder / name}", "--", *(str(run.folder / name) for run in runs)]
        sums[name] = _command.run(args)["summary"]
        found += [w for w in sums[name]["warnings"] if w["code"] not in inherited]
    spectrum = hitmap = None
    if "spectrum.csv" in sums:
        s = sums["spectrum.csv"]["spectrum"]
        counts = np.loadtxt(folder / "spectrum.csv", np.uint64, delimiter=",", skiprows=1, usecols=2, ndmin=1)
        spectrum = Spectrum(counts, s["lo"], s["hi"], s["below"], s["above"])
        hitmap = HitMap(np.load(folder / "hitmap.npy"))
    histogram = folder / "hist.npy" if "hist.npy" in sums else None
    return Merged(tuple(runs), spectrum, hitmap, histogram, _command.warn(found, 2))


def _device(asked: str | None, slot: int) -> str:
    """Return a worker's device. The workers of a host take the GPUs that they see in turn."""
    gpus = [d["id"] for d in call("device.list")[1:]] if asked in (None, "auto", "cuda") else []
    return gpus[slot % len(gpus)] if gpus else asked or "auto"


def _files_of(path: Path) -> list[Path]:
    """Return the files that may belong to the run that `path` names."""
    if raw := re.fullmatch(r"(.*)_(?:master|d\d+_f\d+)_(\d+)\.(?:json|raw)", path.name):
        pattern = rf"{re.escape(raw[1])}_(?:master|d\d+_f\d+)_{raw[2]}\.(?:json|raw)"
    elif dat := re.fullmatch(r"(.*?)\d+\.dat", path.name):
        pattern = rf"{re.escape(dat[1])}\d+\.dat"
    else:
        return [path]
    return [path, *(path.parent / name for name in os.listdir(path.parent) if re.fullmatch(pattern, name))]


def _stamps(files: Iterable[Path]) -> dict[str, Any]:
    stamps: dict[str, Any] = {}
    for file in files:
        try:
            info = file.stat()
            stamps[str(file)] = [info.st_size, info.st_mtime_ns]
        except FileNotFoundError:
            stamps[str(file)] = None
    return stamps


def _claim(folder: Path, names: Iterable[str], force: bool) -> None:
    """Mark a folder as ours and unfinished, so that a retry may replace whatever is then in it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (force or (folder / _RECORD).exists()):
        for name in names:
            if (folder / name).exists():
                raise FileExistsError(
                    f"{folder / name} exists, and is not from an earlier call; force=True replaces it"
                )
    _write(folder, {})


def _read(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / _RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return record if isinstance(record, dict) else {}


def _write(folder: Path, record: dict[str, Any]) -> None:
    partial = folder / (_RECORD + ".partial")
    partial.write_text(json.dumps(record, indent=2) + "\n")
    partial.replace(folder / _RECORD)
