"""Running the command's own find, hist and merge in this process, on its files or on Python's arrays."""

import math
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from photonflow._arrays import lend, on_gpu
from photonflow._native import DataWarning, Error, Handle, Lent, call
from photonflow._progress import Bar

Path = str | os.PathLike[str]

_CHUNK_BYTES = 32 << 20
_MOST_CHUNK_BYTES = 1 << 30


def is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _text(name: str, value: Any) -> str:
    if is_path(value):
        return os.fsdecode(value)
    if name in ("dtype", "count_type"):
        return str(np.dtype(value).name)
    if isinstance(value, (slice, range)):
        if value.step not in (None, 1):
            raise ValueError(f"{name} cannot have a step")
        value = value.start, value.stop
    if isinstance(value, (tuple, list, np.ndarray)):
        return ("x" if name == "shape" else ":").join("" if part is None else str(part) for part in value)
    return str(value)


def flags(settings: Mapping[str, Any]) -> list[str]:
    """Return the settings as the command's flags. None is the command's default."""
    return [f"--{name.replace('_', '-')}={_text(name, value)}" for name, value in settings.items() if value is not None]


def _reworded(message: str) -> str:
    """Return a message of the command with Python's names for its flags."""
    message = message.replace("--force", "force=True").replace('"-o, --', '"--').replace('" flag: ', '": ')
    return re.sub(r'(?<![^\s"(])--([a-z][a-z-]*)', lambda m: m[1].replace("-", "_"), message)


def warn(found: Iterable[Mapping[str, str]], stacklevel: int) -> tuple[DataWarning, ...]:
    """Raise the warnings of a summary, `stacklevel` calls above this one's caller, and return them."""
    made = tuple(DataWarning(_reworded(w["message"]), w["code"]) for w in found)
    for warning in made:
        warnings.warn(warning, stacklevel=stacklevel + 2)
    return made


class Frames:
    """A run that Python holds: an array on the host or a GPU, or anything with a shape that slices like one."""

    def __init__(self, name: str, frames: Any) -> None:
        self.name = name
        self.on_gpu = on_gpu(frames)
        if self.on_gpu:
            frames = lend(name, frames, np.uint16)
        elif not (hasattr(frames, "shape") and hasattr(frames, "__getitem__")):
            if not isinstance(frames, (list, tuple)):
                raise TypeError(f"{name} is a {type(frames).__name__}, and must be a path, an array or a dataset")
            frames = np.asarray(frames)
        shape = tuple(int(n) for n in frames.shape or ())
        if len(shape) not in (2, 3) or 0 in shape:
            raise ValueError(f"{name} has the shape {shape}, and must be (frames, rows, cols), none of them 0")
        self.shape = (1, *shape)[-3:]
        self._frames = np.asanyarray(frames)[None] if len(shape) == 2 and not self.on_gpu else frames

    @property
    def gpu(self) -> int:
        """The GPU that has the frames, or -1 if there is none or it is not known."""
        return int(self._frames.gpu) if self.on_gpu else -1

    def chunk(self, start: int, stop: int) -> Lent:
        """Return some frames from `start` on, and at least one."""
        a = self._frames
        if self.on_gpu:
            frame_bytes = 2 * math.prod(self.shape[1:])
            shape = (stop - start, *self.shape[1:])
            return Lent(a.owner, a.address + start * frame_bytes, a.dtype, shape, a.gpu, a.stream)
        if not (
            type(a) in (np.ndarray, np.memmap) and a.dtype == np.uint16 and a.flags.c_contiguous and a.flags.aligned
        ):
            stop = min(stop, self._chunk_end(start))
        return lend(self.name, a[start:stop], np.uint16)

    def _chunk_end(self, start: int) -> int:
        frame_bytes = 2 * math.prod(self.shape[1:])
        count = max(_CHUNK_BYTES // frame_bytes, 1)
        # Ending inside one of HDF5's chunks would decompress it twice.
        stored = (getattr(self._frames, "chunks", None) or (1,))[0]
        if isinstance(stored, int) and stored * frame_bytes <= _MOST_CHUNK_BYTES:
            return -(-(start + count) // stored) * stored
        return start + count


def run(
    args: list[str],
    *,
    runs: Mapping[str, Frames] | None = None,
    records: bytearray | None = None,
    progress: bool | None = False,
    **extra: Any,
) -> dict[str, Any]:
    """Run a command line to its end. `runs` stand in for the files of those names, and `records` gets the clusters."""
    runs, bar, notes = runs or {}, Bar(progress), list[str]()
    shapes = {name: frames.shape for name, frames in runs.items()}
    command: Handle = call("command.start", args=args, runs=shapes, clusters=records is not None, **extra)
    try:
        while True:
            news = call("command.poll", command=command)
            if need := news["need"]:
                call("command.give", command=command, frames=runs[need["run"]].chunk(need["from"], need["to"]))
            if records is not None:
                for piece in news["records"] or ():
                    records += piece.data
            notes += news["notes"] or ()
            bar.update(news["step"], news["done"], news["total"])
            if news["ended"]:
                break
        try:
            result: dict[str, Any] = call("command.result", command=command)
        except (Error, ValueError, OSError) as error:
            raise type(error)(_reworded(str(error))) from None
    except BaseException as error:
        call("command.stop", command=command, failed=not isinstance(error, KeyboardInterrupt))
        raise
    finally:
        command.close()
        bar.close()
    for note in notes:
        if "no NVIDIA driver" not in note:  # a machine without a GPU is nothing to warn of
            warnings.warn(_reworded(note), stacklevel=3)
    return result
