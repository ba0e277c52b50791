"""`merge`: the command of that name, for files and for results in memory."""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from photonflow import _job
from photonflow._arrays import host_array, lend
from photonflow._correct import CorrectResult
from photonflow._flat import EtaTables
from photonflow._job import Path
from photonflow._results import FindResult, HistResult, HitMap, Spectrum, adopt
from photonflow._scan import Merged
from photonflow._uhi import Counts


def merge(parts: Iterable[Any], output: Path | None = None, *, force: bool = False) -> Any:
    """Add results of one kind, and return a result of that kind.

    Each of `parts` is a file that `photonflow merge` takes, or a result: of `hist` or `eta`, or a
    `Spectrum`, `HitMap`, `Image` or `FrameSum`. An array of shape (rows, cols) counts as a hit map,
    and a result of `correct` as its image. `output` names a file to write the sum to.

    Results of `find` or `scan` give a result like that of `scan`, with the sums of their `spectrum`, `hitmap`
    and `image`. Their clusters are not joined.
    """
    if _job.is_path(parts) or hasattr(parts, "__array__") or not isinstance(parts, Iterable):
        raise TypeError(f"parts is one {type(parts).__name__}, and must be a list")
    listed = list(parts)
    if not listed:
        raise ValueError("parts is empty")
    if not all(isinstance(part, (FindResult, Merged)) for part in listed):
        total, done = _add(listed, output, force)
        warned = _job.warn(done["summary"]["warnings"], 1)
        if done["summary"]["kind"] == "eta":
            return EtaTables(total, done["summary"], warned, done["lines"])
        if isinstance(total, HistResult):
            total.stats, total.warnings, total._lines = done["summary"], warned, done["lines"]
        return total
    if output is not None:
        raise ValueError("output takes one sum: merge the results' spectrum, hitmap or image")
    return _add_searches(listed)


def _add_searches(results: list[FindResult | Merged]) -> Merged:
    sums, lines = dict[str, Any](), [["inputs", f"{len(results)} results"]]
    # A spectrum and a hit map keep no warnings, so those of the searches are passed on here.
    found = [{"code": w.code, "message": f"<part {i}>: {w}"} for i, r in enumerate(results) for w in r.warnings]
    for name in ("spectrum", "hitmap", "image", "sum"):
        parts = [getattr(result, name, None) for result in results]
        lacking = [i for i, part in enumerate(parts) if part is None]
        if len(lacking) == len(parts):
            continue
        if lacking:
            raise ValueError(f"part {lacking[0]} has no {name}, so the results cannot be added")
        sums[name], done = _add(parts, None, False)
        lines += done["lines"][1:]
        found += [w for w in done["summary"]["warnings"] if w not in found]
    if not sums:
        raise ValueError("these results have only histograms: merge the paths in their .histogram")
    spectrum, hitmap = sums.pop("spectrum", None), sums.pop("hitmap", None)
    return Merged((), spectrum, hitmap, None, _job.warn(found, 2), _lines=lines, **sums)


def _add(parts: list[Any], output: Path | None, force: bool) -> tuple[Any, dict[str, Any]]:
    """Return the sum, and the library's reply."""
    inputs, names, records, seen = _job.Inputs(), list[str](), dict[str, Any](), dict[int, int]()
    for i, part in enumerate(parts):
        if _job.is_path(part):
            names.append(os.fsdecode(part))
            continue
        if seen.setdefault(id(part), i) != i:
            raise ValueError(f"parts {seen[id(part)]} and {i} are the same, and would count twice")
        name = f"<part {i}>"
        records[name], values = _take_apart(f"part {i}", part)
        inputs.arrays[name] = lend(name, values)
        names.append(name)
    settings = {"output": output, "force": force}
    done = _job.run("merge", settings, data=names, inputs=inputs, parts=records)
    (total,) = adopt(done["results"]).values()
    return total, done


def _take_apart(name: str, part: Any) -> tuple[dict[str, Any], Any]:
    """Return the record of a result, as internal/result/record.go has it, and its values."""
    if isinstance(part, CorrectResult):
        part = part.image
    if isinstance(part, EtaTables):
        told = json.loads(part._archive["description"].tobytes())
        axes = [{"bins": n, "hi": hi} for n, hi in zip(part.counts.shape, (len(part.counts), 1, 1), strict=True)]
        own = {"axes": axes, "windows": told["settings"].get("energy"), "unfinished": not told["finished"]}
        return told | own, part.counts
    if isinstance(part, Counts) and part._record is not None:
        return part._record, part.values()
    if isinstance(part, Spectrum):  # one that a user has made
        (axis,) = part.axes
        total = {"bins": axis.bins, "lo": axis.lo, "hi": axis.hi, "unit": part.unit, "dtype": "float64"}
        record = {"kind": "spectrum", "axes": [total], "below": part.below, "above": part.above}
        return record, host_array(name, part, np.uint64)
    if isinstance(part, (HitMap, np.ndarray)) and np.ndim(part) == 2:
        axes = [{"bins": n, "hi": n} for n in np.shape(part)]
        return {"kind": "hitmap", "label": "clusters", "axes": axes}, host_array(name, part, np.uint64)
    if isinstance(part, np.ndarray):
        raise TypeError(f"{name} is an array of shape {part.shape}, whose bins are not known; give the result")
    raise TypeError(f"{name} is a {type(part).__name__}, which cannot be added here; see help(photonflow.merge)")
