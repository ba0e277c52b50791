"""Many runs at once, on a `dask.distributed` cluster whose workers and client share a file system.

It is `photonflow.scan` with the runs spread over workers, and writes the same folder.
"""

import contextlib
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from photonflow import _job, _scan, _spread
from photonflow._native import Error, call
from photonflow._progress import Bar
from photonflow._scan import Merged, Run
from photonflow._stored_inputs import stored

__all__ = ["Merged", "Run", "find", "hist"]

_one_run = threading.Lock()


def find(
    client: Any,
    runs: Iterable[_job.Path],
    folder: _job.Path,
    *,
    write_clusters: bool = True,
    force: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Merged:
    """Search each run on a worker of `client`, and add up the spectra, hit maps and images in `folder`.

    `settings` are those of `photonflow.find`, as `scan` takes them. `dark`, `pedestal` and `mask` may be lists, with
    one for each run. `hist_bins` adds pixel histograms, and `write_clusters=False` writes no .clust files. A run that
    is already finished in `folder` is skipped, unless its settings, inputs or outputs have changed, or `force` is set.
    """
    return _map(client, "find", runs, folder, settings | {"clusters": write_clusters, "force": force}, progress)


def hist(
    client: Any,
    runs: Iterable[_job.Path],
    folder: _job.Path,
    *,
    force: bool = False,
    progress: bool | None = None,
    **settings: Any,
) -> Merged:
    """Like `find`, for pixel histograms alone. `settings` are the flags of `photonflow hist`, such as `bins`."""
    return _map(client, "hist", runs, folder, settings | {"force": force}, progress)


@dataclass(frozen=True)
class _Task:
    """One run of a plan, for a worker."""

    job: str
    data: str
    folder: str
    settings: dict[str, Any]

    def __call__(self, slot: int, threads: int) -> dict[str, Any]:
        """Run on a worker, which is the `slot`th of its host."""
        with _one_run:  # a task taken over from a dead worker waits its turn
            settings = {"threads": threads, **self.settings, "device": _device(self.settings.get("device"), slot)}
            done = _job.run("scan.one", settings, job=self.job, data=[self.data], folder=self.folder)
            summary: dict[str, Any] = done["summary"]
            return summary


def _map(
    client: Any, job: str, runs: Iterable[_job.Path], folder: _job.Path, settings: dict[str, Any], progress: bool | None
) -> Merged:
    if _job.is_path(runs):
        raise TypeError("runs is one path, and must be a list of them")
    paths = [_input("runs", run) for run in runs]
    if not paths:
        raise ValueError("runs is empty")
    each, folder = _settings_of_each(settings, len(paths), folder), Path(folder).resolve()
    plan = _job.run("scan.plan", each[0], job=job, data=paths, folder=folder)["summary"]
    tasks = [_Task(job, entry["run"], entry["folder"], own) for entry, own in zip(plan["runs"], each, strict=True)]

    done: list[dict[str, Any]] = []
    with contextlib.closing(Bar(progress, "runs")) as bar:

        def spread(some: Sequence[_Task]) -> None:
            before = len(done)
            results = _spread.spread(client, some, lambda count: bar.update(job, before + count, len(tasks)))
            failed = [(task, r) for task, r in zip(some, results, strict=True) if isinstance(r, BaseException)]
            if failed:
                lines = "".join(f"\n{task.data}: {error}" for task, error in failed)
                message = f"{len(failed)} of {len(tasks)} runs failed, so nothing was merged:{lines}"
                raise Error(message) from failed[0][1]
            done.extend(results)

        if plan["first_chooses"]:  # as the axis of a histogram with no range
            spread(tasks[:1])
            spread([replace(task, settings=task.settings | done[0]["chosen"]) for task in tasks[1:]])
        else:
            spread(tasks)

    outcomes = [result["outcome"] for result in done]
    finished = _job.run("scan.finish", each[0], job=job, folder=folder, outcomes=outcomes)
    return _scan.merged(finished, folder, stacklevel=3)


def _settings_of_each(settings: dict[str, Any], runs: int, folder: _job.Path) -> list[dict[str, Any]]:
    """Return the settings of each run. An input may be a list, with a path for each."""
    _scan.refuse_outputs(settings)
    each = {name: [value] * runs for name, value in settings.items() if value is not None}
    for name in each.keys() & _scan.INPUTS:
        listed = isinstance(settings[name], (list, tuple))
        if listed and name in ("gain", "eta"):
            raise TypeError(f"{name} must be one path, since the results of different ones are not added")
        given = settings[name] if listed else [stored(name, settings[name], folder)] * runs
        if len(given) != runs:
            raise ValueError(f"{name} has {len(given)} paths, and there are {runs} runs")
        each[name] = [_input(name, stored(name, one, folder)) for one in given]
    return [{name: values[i] for name, values in each.items()} for i in range(runs)]


def _input(name: str, path: Any) -> str:
    absolute = Path(_scan.as_path(name, path)).absolute()  # a worker has a working directory of its own
    absolute.stat()
    return str(absolute)


def _device(asked: str | None, slot: int) -> str:
    """Return a worker's device. The workers of a host take the GPUs that they see in turn."""
    gpus = [d["id"] for d in call("device.list")[1:]] if asked in (None, "auto", "cuda") else []
    return gpus[slot % len(gpus)] if gpus else asked or "auto"
