"""`RawFile` and `JungfrauDataFile`: frames with their headers, over the reader of `File`."""

import bisect
import itertools
import operator
import os
import threading
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import lend_output
from photonflow._cluster_file import ROI
from photonflow._file import DetectorType, File
from photonflow._master import Grid, RawMasterFile, ScanParameters
from photonflow._native import Error, call, warn_once

_Self = TypeVar("_Self", bound="HeaderReader")
HeadersAndFrames = tuple[NDArray[Any], NDArray[Any]]

RAW_HEADER = np.dtype(
    [
        ("frameNumber", "<u8"),
        ("expLength", "<u4"),
        ("packetNumber", "<u4"),
        ("bunchId", "<u8"),
        ("timestamp", "<u8"),
        ("modId", "<u2"),
        ("row", "<u2"),
        ("column", "<u2"),
        ("reserved", "<u2"),
        ("debug", "<u4"),
        ("roundRNumber", "<u2"),
        ("detType", "u1"),
        ("version", "u1"),
        ("packetMask", "u1", (64,)),
    ]
)
_DAT_HEADER = np.dtype([("framenum", "<u8"), ("bunchid", "<u8")])


class HeaderReader:
    """The position in a run, and the reads that return headers and frames."""

    def __init__(self, path: str, frames: int, chunk_size: int = 1) -> None:
        if operator.index(chunk_size) < 1:
            raise ValueError(f"chunk_size is {chunk_size}, and must be at least 1")
        self._path, self._frames, self._chunk_size = path, frames, chunk_size
        self._position = 0
        self._lock = threading.RLock()

    def _read_at(self, position: int, n: int) -> HeadersAndFrames:
        """Return headers of shape (n, ports), and n frames. The run has them."""
        raise NotImplementedError

    def _check(self, position: int) -> None:
        if not 0 <= operator.index(position) < self._frames:
            raise Error(f"{self._path}: no frame index {position}; the run has {self._frames} frames")

    def _next(self, n: int) -> HeadersAndFrames:
        if operator.index(n) < 1:
            raise ValueError(f"the number of frames is {n}, and must be at least 1")
        with self._lock:
            self._check(self._position)
            headers, frames = self._read_at(self._position, min(n, self._frames - self._position))
            self._position += len(frames)
        return headers, frames

    def __len__(self) -> int:
        return self._frames

    def tell(self) -> int:
        """Return the position of the next frame."""
        return self._position

    def seek(self, frame_index: int) -> None:
        if operator.index(frame_index) != self._frames:
            self._check(frame_index)
        with self._lock:
            self._position = int(frame_index)

    def read_frame(self) -> HeadersAndFrames:
        """Return the next frame's header, in an array of one, and the frame."""
        headers, frames = self._next(1)
        return headers[0], frames[0]

    def read_n(self, n_frames: int) -> HeadersAndFrames:
        """Return the headers and frames of the next `n_frames`, or of as many as are left."""
        headers, frames = self._next(n_frames)
        return headers[:, 0], frames

    def read(self) -> HeadersAndFrames:
        """Return the headers and frames of the whole run."""
        with self._lock:
            self.seek(0)
            return self.read_n(max(self._frames, 1))

    def __iter__(self: _Self) -> _Self:
        return self

    def __next__(self) -> HeadersAndFrames:
        with self._lock:
            if self._position == self._frames:
                raise StopIteration
            return self.read_frame() if self._chunk_size == 1 else self.read_n(self._chunk_size)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Leave the run open, as aare does. Its files are closed with the object."""


class _RunReader(HeaderReader):
    """A run that the library reads."""

    def __init__(self, file: File, header: np.dtype[Any], ports: int, chunk_size: int = 1) -> None:
        super().__init__(file._path, file.total_frames, chunk_size)
        self._file, self._header, self._n_ports = file, header, ports

    def _read_at(self, position: int, n: int) -> HeadersAndFrames:
        frames = np.empty((n, self._file.rows, self._file.cols), np.uint16)
        headers = np.zeros((n, self._n_ports), self._header)
        read = call(
            "file.read",
            run=self._file._handle,
            position=position,
            into=lend_output("into", frames),
            headers=lend_output("headers", headers.view(np.uint8)),
        )
        warn_once(read["warnings"], self._file._warned)
        return headers[: read["frames"]], frames[: read["frames"]]

    @property
    def total_frames(self) -> int:
        return self._frames

    @property
    def bytes_per_pixel(self) -> int:
        return self._file.bytes_per_pixel

    @property
    def bitdepth(self) -> int:
        return self._file.bitdepth

    def close(self) -> None:
        self._file.close()


class RawFile(_RunReader):
    """A MOENCH or JUNGFRAU run of slsReceiver. Each read returns headers, and then frames.

    The headers are records with the fields frameNumber, bunchId, timestamp and others. Each port has its own.
    Iteration gives `chunk_size` frames at a time.
    """

    def __init__(self, fname: str | bytes | os.PathLike[str], chunk_size: int = 1) -> None:
        self._master = master = RawMasterFile(fname)
        file = File(fname)
        self._rois = master.rois
        ports_of_rois = [master._ports_in(roi) for roi in self._rois]
        ports = sorted(set().union(*ports_of_rois))
        self._header_columns = [[ports.index(port) for port in own] for own in ports_of_rois]
        # The library's frame is the smallest rectangle that holds the receiver's ROIs.
        self._left = min(roi.xmin for roi in master._receiver_rois())
        self._top = min(roi.ymin for roi in master._receiver_rois())
        super().__init__(file, RAW_HEADER, len(ports), chunk_size)

    def _index(self, roi_index: int | None) -> int:
        if roi_index is None and len(self._rois) > 1:
            raise Error(
                f"{self._path}: the run has {len(self._rois)} ROIs; "
                "give a roi_index, or use read_roi, read_rois or read_n_with_roi"
            )
        if not 0 <= (index := operator.index(roi_index or 0)) < len(self._rois):
            raise Error(f"{self._path}: no ROI {index}; the run has {len(self._rois)}")
        return index

    def _crop(self, read: HeadersAndFrames, index: int) -> HeadersAndFrames:
        headers, frames = read
        roi = self._rois[index]
        inside = ROI(roi.xmin - self._left, roi.xmax - self._left, roi.ymin - self._top, roi.ymax - self._top)
        rows, cols = inside.slice()
        return headers.take(self._header_columns[index], axis=1), np.ascontiguousarray(frames[:, rows, cols])

    def read_frame(self) -> HeadersAndFrames:
        """Return the next frame's headers, one for each port, and the frame."""
        return self.read_roi(self._index(None))

    def read_n(self, n_frames: int) -> HeadersAndFrames:
        """Return the next `n_frames`, or as many as are left. With several ports, the headers are [port, frame]."""
        headers, frames = self.read_n_with_roi(n_frames, roi_index=self._index(None))
        return (headers[:, 0] if self.n_modules == 1 else headers.T.copy()), frames

    def read_roi(self, roi_index: int) -> HeadersAndFrames:
        """Return the headers and the image of one ROI in the next frame."""
        headers, frames = self.read_n_with_roi(1, roi_index=roi_index)
        return headers[0], frames[0]

    def read_rois(self) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
        """Return a list of the headers, and a list of the images, of every ROI in the next frame."""
        read = self._next(1)
        parts = [self._crop(read, index) for index in range(len(self._rois))]
        return [headers[0] for headers, _ in parts], [frames[0] for _, frames in parts]

    def read_n_with_roi(self, num_frames: int, *, roi_index: int) -> HeadersAndFrames:
        """Return one ROI of the next `num_frames`, or of as many as are left. The headers are [frame, port]."""
        index = self._index(roi_index)
        return self._crop(self._next(num_frames), index)

    def frame_number(self, frame_index: int) -> int:
        """Return the number in the header of the frame at a position, without moving."""
        self._check(frame_index)
        with self._lock:
            numbers = self._read_at(frame_index, 1)[0][0]["frameNumber"]
        return int(next(filter(None, numbers), 0))  # a port that lacks the frame has 0

    def rows(self, roi_index: int | None = None) -> int:
        roi = self._rois[self._index(roi_index)]
        return roi.ymax - roi.ymin

    def cols(self, roi_index: int | None = None) -> int:
        roi = self._rois[self._index(roi_index)]
        return roi.xmax - roi.xmin

    def pixels_per_frame(self, roi_index: int | None = None) -> int:
        return self.rows(roi_index) * self.cols(roi_index)

    def bytes_per_frame(self, roi_index: int | None = None) -> int:
        return self.pixels_per_frame(roi_index) * self.bytes_per_pixel

    @property
    def master(self) -> RawMasterFile:
        return self._master

    @property
    def detector_type(self) -> DetectorType:
        return self._master.detector_type

    @property
    def scan_parameters(self) -> ScanParameters:
        return self._master.scan_parameters

    @property
    def geometry(self) -> Grid:
        return self._master.detector_layout

    @property
    def n_modules(self) -> int:
        """The ports of the whole detector."""
        return self.geometry.row * self.geometry.col

    @property
    def n_modules_in_roi(self) -> list[int]:
        """The ports that each ROI lies on."""
        return [len(ports) for ports in self._header_columns]

    @property
    def num_rois(self) -> int:
        return len(self._rois)


class JungfrauDataFile(_RunReader):
    """A JUNGFRAU .dat file and those that follow it. Its headers have the fields framenum and bunchid."""

    def __init__(self, fname: str | bytes | os.PathLike[str]) -> None:
        file = File(fname)
        if file._metadata["format"] != "dat":
            raise Error(f"{file._path}: not a JUNGFRAU .dat file; use RawFile or File")
        super().__init__(file, _DAT_HEADER, 1)
        first = Path(file._path)
        name, underscore, number = first.stem.rpartition("_")
        self._base_name = name if underscore else first.stem
        later = range(1, file._metadata["data_files"])
        self._paths = [first, *(first.with_stem(f"{name}_{int(number) + i:06}") for i in later)]
        record = _DAT_HEADER.itemsize + file.bytes_per_frame
        self._ends = list(itertools.accumulate(path.stat().st_size // record for path in self._paths))

    @property
    def rows(self) -> int:
        return self._file.rows

    @property
    def cols(self) -> int:
        return self._file.cols

    @property
    def pixels_per_frame(self) -> int:
        return self._file.pixels_per_frame

    @property
    def bytes_per_frame(self) -> int:
        return self._file.bytes_per_frame

    @property
    def base_name(self) -> str:
        """The files' name, without its number."""
        return self._base_name

    @property
    def n_files(self) -> int:
        return len(self._paths)

    @property
    def current_file(self) -> Path:
        """The file that has the next frame, or at the end the last file."""
        return self._paths[min(bisect.bisect_right(self._ends, self._position), len(self._paths) - 1)]
