"""`RawSubFile`: the records of one port, exactly as they are stored."""

import bisect
import itertools
import operator
import os
import re
from pathlib import Path

import numpy as np

from photonflow._file import DetectorType
from photonflow._native import Error
from photonflow._raw_file import RAW_HEADER, HeaderReader, HeadersAndFrames


class RawSubFile(HeaderReader):
    """One port's data file and those that follow it, with no master. Nothing in the records is checked."""

    def __init__(
        self, fname: str | bytes | os.PathLike[str], detector: DetectorType, rows: int, cols: int, bitdepth: int
    ) -> None:
        first = Path(os.fsdecode(fname)).absolute()
        if detector.name == "Moench03_old":
            raise Error(f"{first}: an old MOENCH03 is stored in ADC order; RawFile and File put it in order")
        if min(operator.index(rows), operator.index(cols)) < 1 or bitdepth not in (8, 16, 32):
            raise ValueError(f"no file holds {rows}×{cols} pixels of {bitdepth} bits; the bits are 8, 16 or 32")
        if not (name := re.fullmatch(r"(.*_d\d+_f)(\d+)(_\d+\.raw)", first.name)):
            raise ValueError(f"{first}: a data file is named NAME_dN_fM_I.raw")
        self._record = np.dtype([("header", RAW_HEADER), ("image", f"<u{bitdepth // 8}", (rows, cols))])
        later = (first.with_name(f"{name[1]}{n}{name[3]}") for n in itertools.count(int(name[2]) + 1))
        self._paths = [first, *itertools.takewhile(Path.exists, later)]
        self._starts = [0]
        for path in self._paths:
            records, rest = divmod(path.stat().st_size, self._record.itemsize)
            if rest:
                raise Error(f"{path}: its size is no whole number of frames of {rows}×{cols} pixels")
            self._starts.append(self._starts[-1] + records)
        super().__init__(str(first), self._starts[-1])

    def _read_at(self, position: int, n: int) -> HeadersAndFrames:
        headers = np.empty((n, 1), RAW_HEADER)
        frames = np.empty(n, self._record["image"])
        for i, record in enumerate(range(position, position + n)):
            index = bisect.bisect_right(self._starts, record) - 1
            with self._paths[index].open("rb") as file:
                file.seek((record - self._starts[index]) * self._record.itemsize)
                if file.readinto(headers[i].data) + file.readinto(frames[i].data) < self._record.itemsize:
                    raise Error(f"{file.name}: the file became shorter, and lacks frame index {record}")
        return headers, frames

    @property
    def frames_in_file(self) -> int:
        return len(self)

    @property
    def rows(self) -> int:
        return int(self._record["image"].shape[0])

    @property
    def cols(self) -> int:
        return int(self._record["image"].shape[1])

    @property
    def pixels_per_frame(self) -> int:
        return self.rows * self.cols

    @property
    def bytes_per_pixel(self) -> int:
        return int(self._record["image"].base.itemsize)

    @property
    def bytes_per_frame(self) -> int:
        return self.pixels_per_frame * self.bytes_per_pixel
