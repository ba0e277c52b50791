"""The reader of `aare.experimental`, over `File`."""

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow._file import File
from photonflow._native import Error

__all__ = ["MultiThreadedFileReader"]


class MultiThreadedFileReader:
    """Reads the first `total_frames` of a run, `n_threads` times `chunk_size` at a time, on all cores."""

    def __init__(
        self, fname: str | bytes | os.PathLike[str], n_threads: int, chunk_size: int, total_frames: int | None = None
    ) -> None:
        self._n_threads, self._chunk_size = operator.index(n_threads), operator.index(chunk_size)
        if min(self._n_threads, self._chunk_size) < 1:
            raise ValueError(f"n_threads is {n_threads} and chunk_size is {chunk_size}; both must be at least 1")
        self._file, self._closed = File(fname), False
        self._total = len(self._file) if total_frames is None else operator.index(total_frames)
        if not 0 <= self._total <= len(self._file):
            raise ValueError(f"total_frames is {total_frames}, and {self._file._path} has {len(self._file)}")

    def _need_open(self) -> None:
        if self._closed:
            raise Error(f"{self._file._path}: the file is closed")

    def _take(self, n: int) -> NDArray[Any]:
        self._need_open()
        with self._file._lock:
            n = min(n, self.remaining_frames)
            return self._file.read_n(n) if n else np.empty((0, self.rows, self.cols), self.dtype)

    def read(self) -> NDArray[Any]:
        """Return the next frames, or an empty stack at the end."""
        return self._take(self._n_threads * self._chunk_size)

    def read_all(self) -> NDArray[Any]:
        """Return all frames that are left."""
        return self._take(self._total)

    def seek(self, frame_index: int) -> None:
        self._need_open()
        if not 0 <= operator.index(frame_index) <= self._total:
            raise IndexError(f"frame_index is {frame_index}, and the reader has {self._total} frames")
        self._file.seek(frame_index)

    def tell(self) -> int:
        return self._file.tell()

    @property
    def n_threads(self) -> int:
        return self._n_threads

    @property
    def chunk_size(self) -> int:
        return self._chunk_size

    @property
    def total_frames(self) -> int:
        return self._total

    @property
    def source_total_frames(self) -> int:
        return len(self._file)

    @property
    def remaining_frames(self) -> int:
        return self._total - self.tell()

    @property
    def next_read_frames(self) -> int:
        return min(self._n_threads * self._chunk_size, self.remaining_frames)

    @property
    def rows(self) -> int:
        return self._file.rows

    @property
    def cols(self) -> int:
        return self._file.cols

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._file._dtype
        return dtype

    @property
    def bitdepth(self) -> int:
        return self._file.bitdepth

    @property
    def bytes_per_frame(self) -> int:
        return self._file.bytes_per_frame

    @property
    def total_bytes(self) -> int:
        return self._total * self.bytes_per_frame

    @property
    def next_read_bytes(self) -> int:
        return self.next_read_frames * self.bytes_per_frame

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._file.close()

    def __len__(self) -> int:
        return self._total

    def __iter__(self) -> "MultiThreadedFileReader":
        return self

    def __next__(self) -> NDArray[Any]:
        if not len(frames := self.read()):
            raise StopIteration
        return frames

    def __enter__(self) -> "MultiThreadedFileReader":
        self._need_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
