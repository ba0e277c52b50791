"""Running a job of the library, on files or on Python's arrays. internal/capi/job.go is the other end."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from photonflow._arrays import lend, lend_mask
from photonflow._frames import Frames
from photonflow._native import DataWarning, Handle, Lent, call
from photonflow._progress import Bar

Path = str | os.PathLike[str]


def is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _plain(name: str, value: Any) -> Any:
    """Return a setting's value as JSON can carry it. The library checks it."""
    if value is None:
        return None
    if is_path(value):
        return os.fsdecode(value)
    if name in ("dtype", "count_type"):
        return str(np.dtype(value).name)
    if name == "common_mode" and isinstance(value, (tuple, list)):
        value = "x".join(map(str, value))
    if name == "roi" and isinstance(value, slice):  # slices index an array, which has its rows first
        raise TypeError("roi takes no slices; give (x0, x1, y0, y1), with the columns first")
    if isinstance(value, (slice, range)):
        if value.step not in (None, 1):
            raise ValueError(f"{name} cannot have a step")
        value = value.start, value.stop
    if isinstance(value, np.ndarray) and value.ndim:
        value = list(value)
    if isinstance(value, np.floating):  # a float32 is the number that it prints
        value = float(str(value))
    if name == "roi" and hasattr(value, "xmin"):
        value = value.xmin, value.xmax, value.ymin, value.ymax
    if isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if isinstance(value, (tuple, list)):
        return [_plain(name, part) for part in value]
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def is_several(given: Any) -> bool:
    """Tell a list of paths and stacks from one input, which may be a list of images."""
    if not isinstance(given, (list, tuple)):
        return False
    return all(is_path(x) or len(getattr(x, "shape", ())) == 3 for x in given)


def archive_of(role: str, given: Any) -> Mapping[str, Any] | None:
    """Return the arrays of the .npz file that a setting's value stands for, or None for an array."""
    archive = getattr(given, "_archive", given if role == "pedestal" else None)
    # The archive of eta has no mean, and that of a pedestal no counts.
    if isinstance(archive, Mapping) and ("mean" if role == "pedestal" else "counts") in archive:
        return archive
    if role == "eta":
        raise TypeError(f"eta is a {type(given).__name__}, and must be a path or a result of eta")
    if not (hasattr(given, "shape") or isinstance(given, (list, tuple))):
        raise TypeError(
            f"pedestal is a {type(given).__name__}, and must be a path, a result of pedestal, "
            'the .pedestal of a result of find, or {"mean": ..., "noise": ...}'
        )
    if len(shape := np.shape(given)) == 3 and shape[0] > 3:
        raise ValueError(f"pedestal has the shape {tuple(shape)}; give dark frames as dark=")
    return None


def _each(role: str, given: Any, name: Callable[[str, Any], str]) -> str | list[str]:
    """Name one input, or each in a list."""
    if not is_several(given):
        return name(role, given)
    names = [name(f"{role}[{i}]", one) for i, one in enumerate(given)]
    return names[0] if len(names) == 1 else names


class Inputs:
    """What stands in for the files of one job: Python's runs and arrays, by the names that the settings give them."""

    def __init__(self) -> None:
        self.runs: dict[str, Frames] = {}
        self.arrays: dict[str, Lent] = {}

    def run(self, role: str, run: Any, floats: bool = False) -> str:
        """Return the name of a run, which is a path or frames. `floats` is as for `Frames`."""
        if is_path(run):
            return os.fsdecode(run)
        self.runs[f"<{role}>"] = Frames(role, run, floats)
        return f"<{role}>"

    def several(self, role: str, runs: Any) -> list[str]:
        """Return the names of one run, or of a list of them."""
        if not is_several(runs):
            return [self.run(role, runs)]
        if not runs:
            raise ValueError(f"{role} is empty")
        return [self.run(f"{role} {i}", run) for i, run in enumerate(runs)]

    def archive(self, role: str, arrays: Mapping[str, Any]) -> str:
        """Return the name of a .npz file that these arrays stand in for."""
        for name, array in arrays.items():
            self.arrays[f"<{role}>/{name}"] = lend(f"{role}[{name!r}]", array)
        return f"<{role}>"

    def floats(self, role: str, values: Any) -> str:
        """Return the name of a map, which is a path or an array. Masked values become NaN."""
        if is_path(values):
            return os.fsdecode(values)
        filled = np.ma.filled(np.ma.asanyarray(values, np.float64), np.nan)
        self.arrays[f"<{role}>"] = lend(role, filled, np.float64)
        return f"<{role}>"

    def take(self, settings: dict[str, Any], data: str) -> None:
        """Replace the settings that are given in memory by names. The default device is the GPU that has `data`."""
        given = {name: value for name, value in settings.items() if value is not None and not is_path(value)}
        if "dark" in given:
            settings["dark"] = _each("dark", given["dark"], self.run)
        if "pedestal" in given:
            if archive := archive_of("pedestal", given["pedestal"]):
                settings["pedestal"] = self.archive("pedestal", archive)
            else:
                settings["pedestal"] = self.floats("pedestal", given["pedestal"])
        if "mask" in given:
            settings["mask"], self.arrays["<mask>"] = "<mask>", lend_mask(given["mask"])
        if "gain" in given:
            settings["gain"] = _each("gain", getattr(given["gain"], "gain", given["gain"]), self.floats)
        if "eta" in given:
            tables = archive_of("eta", given["eta"]) or {}
            settings["eta"] = self.archive("eta", {k: tables[k] for k in ("description", "counts")})
        if settings.get("device", "auto") == "auto" and data in self.runs and self.runs[data].gpu >= 0:
            settings["device"] = f"cuda:{self.runs[data].gpu}"


def warn(found: Iterable[Mapping[str, str]], stacklevel: int) -> tuple[DataWarning, ...]:
    """Raise the warnings of a summary, `stacklevel` calls above this one's caller, and return them."""
    made = tuple(DataWarning(w["message"], w["code"]) for w in found)
    for warning in made:
        warnings.warn(warning, stacklevel=stacklevel + 2)
    return made


def run(
    task: str,
    settings: Mapping[str, Any],
    /,
    *,
    inputs: Inputs | None = None,
    records: bytearray | None = None,
    progress: bool | None = False,
    **args: Any,
) -> dict[str, Any]:
    """Run a task to its end. `records` gets the clusters."""
    inputs = inputs or Inputs()
    lent, bar, notes = inputs.runs, Bar(progress), list[str]()
    args |= inputs.arrays
    running: Handle = call(
        "job.start",
        task=task,
        settings={name: _plain(name, value) for name, value in settings.items()},
        lent={name: frames.shape for name, frames in lent.items()},
        types={name: frames.dtype.name for name, frames in lent.items()},
        clusters=records is not None,
        **args,
    )
    try:
        while True:
            news = call("job.poll", job=running)
            if need := news["need"]:
                call("job.give", job=running, frames=lent[need["run"]].chunk(need["from"], need["to"]))
            if records is not None:
                for piece in news["records"] or ():
                    records += piece.data
            notes += news["notes"] or ()
            bar.update(news["step"], news["done"], news["total"])
            if news["ended"]:
                break
        result: dict[str, Any] = call("job.result", job=running)
    except BaseException as error:
        call("job.stop", job=running, failed=not isinstance(error, KeyboardInterrupt))
        raise
    finally:
        running.close()
        bar.close()
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return result
