"""A run that Python holds, which the library borrows a chunk at a time."""

import math
from typing import Any

import numpy as np

from photonflow._arrays import lend, on_gpu
from photonflow._native import Lent

_CHUNK_BYTES = 32 << 20
_MOST_CHUNK_BYTES = 1 << 30


class Frames:
    """A run that Python holds: an array on the host or a GPU, or anything with a shape that slices like one."""

    def __init__(self, name: str, frames: Any, floats: bool = False) -> None:
        """The frames are lent as uint16. With `floats`, float32 and float64 keep their type."""
        self.name = name
        self.on_gpu = on_gpu(frames)
        if self.on_gpu:
            frames = lend(name, frames, None if floats else np.uint16)
        elif not (hasattr(frames, "shape") and hasattr(frames, "__getitem__")):
            if not isinstance(frames, (list, tuple)):
                raise TypeError(f"{name} is a {type(frames).__name__}, and must be a path, an array or a dataset")
            frames = np.asarray(frames)
        shape = tuple(int(n) for n in frames.shape or ())
        if len(shape) not in (2, 3) or 0 in shape:
            raise ValueError(f"{name} has the shape {shape}, and must be (frames, rows, cols), none of them 0")
        self.shape = (1, *shape)[-3:]
        own = getattr(frames, "dtype", "")
        own = str(getattr(own, "name", own)).removeprefix("torch.")
        self.dtype = np.dtype(own if floats and own in ("float32", "float64") else np.uint16)
        self._frames = np.asanyarray(frames)[None] if len(shape) == 2 and not self.on_gpu else frames

    @property
    def gpu(self) -> int:
        """The GPU that has the frames, or -1 if there is none or it is not known."""
        return int(self._frames.gpu) if self.on_gpu else -1

    def chunk(self, start: int, stop: int) -> Lent:
        """Return some frames from `start` on, and at least one."""
        a = self._frames
        if self.on_gpu:
            frame_bytes = np.dtype(a.dtype).itemsize * math.prod(self.shape[1:])
            shape = (stop - start, *self.shape[1:])
            return Lent(a.owner, a.address + start * frame_bytes, a.dtype, shape, a.gpu, a.stream)
        if not (
            type(a) in (np.ndarray, np.memmap) and a.dtype == self.dtype and a.flags.c_contiguous and a.flags.aligned
        ):
            stop = min(stop, self._chunk_end(start))
        return lend(self.name, a[start:stop], self.dtype)

    def _chunk_end(self, start: int) -> int:
        frame_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        count = max(_CHUNK_BYTES // frame_bytes, 1)
        # Ending inside one of HDF5's chunks would decompress it twice.
        stored = (getattr(self._frames, "chunks", None) or (1,))[0]
        if isinstance(stored, int) and stored * frame_bytes <= _MOST_CHUNK_BYTES:
            return -(-(start + count) // stored) * stored
        return start + count
