"""`File`: the frames of a run on disk."""

import enum
import operator
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import lend_output
from photonflow._native import Error, Handle, call, integer, warn_once


class DetectorType(enum.Enum):
    """The detectors that a master can name. Only the frames of JUNGFRAU and MOENCH are read."""

    Jungfrau = "Jungfrau"
    Moench03 = "Moench03"
    Moench03_old = "Moench03_old"
    Moench = "Moench"
    Eiger = "Eiger"
    Mythen3 = "Mythen3"
    ChipTestBoard = "ChipTestBoard"
    Unknown = "Unknown"


class File:
    """An slsReceiver run, a JUNGFRAU .dat series, a .npy file, or HDF5, as "FILE.h5" or "FILE.h5::/PATH".

    Incomplete frames are delivered with a warning, or left out with `skip_incomplete`; positions count them either
    way. `rows` and `cols` are for a run that has lost its master.
    """

    def __init__(
        self,
        fname: str | bytes | os.PathLike[str],
        mode: str = "r",
        *,
        skip_incomplete: bool = False,
        rows: int | None = None,
        cols: int | None = None,
    ) -> None:
        if mode != "r":
            raise ValueError(f'mode is {mode!r}, and a File can only be read, with "r"')
        self._path = os.path.abspath(os.fsdecode(fname))
        rows, cols = integer("rows", rows), integer("cols", cols)
        opened = call("file.open", path=self._path, keepincomplete=not skip_incomplete, rows=rows, cols=cols)
        self._handle: Handle = opened["run"]
        self._metadata: dict[str, Any] = opened["metadata"]
        self._mask: NDArray[np.uint8] | None = opened["mask"]
        self._dtype = np.dtype(self._metadata["dtype"])
        self._position = 0
        self._lock = threading.RLock()
        self._warned: set[str] = set()
        warn_once(self._metadata.get("warnings"), self._warned)

    @property
    def rows(self) -> int:
        return int(self._metadata["rows"])

    @property
    def cols(self) -> int:
        return int(self._metadata["cols"])

    @property
    def total_frames(self) -> int:
        return int(self._metadata["frames"])

    @property
    def pixels_per_frame(self) -> int:
        return self.rows * self.cols

    @property
    def bytes_per_pixel(self) -> int:
        return int(self._dtype.itemsize)

    @property
    def bitdepth(self) -> int:
        return 8 * self.bytes_per_pixel

    @property
    def bytes_per_frame(self) -> int:
        return self.pixels_per_frame * self.bytes_per_pixel

    @property
    def detector_type(self) -> DetectorType:
        name = self._metadata.get("detector", "Unknown")
        if name == "Moench":
            name = "Moench03_old" if self._metadata.get("adc_order") else "Moench03"
        return DetectorType(name)

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """True where the detector was not read out, for a finder's `mask`; or None."""
        return None if self._mask is None else self._mask.astype(np.bool_)

    def __len__(self) -> int:
        return self.total_frames

    def tell(self) -> int:
        """Return the position of the next frame."""
        return self._position

    def seek(self, frame_index: int) -> None:
        with self._lock:
            call("file.seek", run=self._handle, position=operator.index(frame_index))
            self._position = int(frame_index)

    def _read(self, position: int, n: int) -> tuple[NDArray[Any], dict[str, Any]]:
        if not 0 <= operator.index(position) <= self.total_frames:
            raise Error(f"{self._path}: no frame index {position}; it has {self.total_frames}")
        frames = np.empty((min(n, self.total_frames - position), self.rows, self.cols), self._dtype)
        read = call("file.read", run=self._handle, position=position, into=lend_output("into", frames))
        warn_once(read["warnings"], self._warned)
        return frames[: read["frames"]], read

    def _next(self, n: int, position: int | None = None) -> NDArray[Any]:
        with self._lock:
            frames, read = self._read(self._position if position is None else position, n)
            self._position = read["position"]
        return frames

    def read_frame(self, frame_index: int | None = None) -> NDArray[Any]:
        """Return the next frame, or the one at a position, and move past it."""
        if not len(frames := self._next(1, frame_index)):
            raise Error(f"{self._path}: no frame index {self._position}; it has {self.total_frames}")
        frame: NDArray[Any] = frames[0]
        return frame

    def read_n(self, n_frames: int) -> NDArray[Any]:
        """Return the next `n_frames`, or as many as are left. With none left it is an error."""
        if operator.index(n_frames) < 1:
            raise ValueError(f"n_frames is {n_frames}, and must be at least 1")
        if not len(frames := self._next(n_frames)):
            raise ValueError(f"{self._path}: no frame is left of its {self.total_frames}")
        return frames

    def frame_number(self, frame_index: int | None = None) -> int:
        """Return the detector's number for the next frame, or for the one at a position, without moving."""
        with self._lock:
            frames, read = self._read(self._position if frame_index is None else frame_index, 1)
        if not len(frames):
            raise Error(f"{self._path}: no frame is left of its {self.total_frames}")
        return int(read["first"])

    def __iter__(self) -> "File":
        return self

    def __next__(self) -> NDArray[Any]:
        if not len(frames := self._next(1)):
            raise StopIteration
        frame: NDArray[Any] = frames[0]
        return frame

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> "File":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
