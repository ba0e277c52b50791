"""`ClusterFile`: reading and writing aare's .clust format."""

import builtins
import operator
import os
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from photonflow._arrays import host_array, lend
from photonflow._native import Error, Handle, call, warn_once
from photonflow._vector import ClusterVector, as_vector, format_of, record_dtype

_PURPOSES = {"r": "reading", "wa": "writing"}


@dataclass
class ROI:
    """The pixels with xmin <= x < xmax and ymin <= y < ymax."""

    xmin: int = 0
    xmax: int = 0
    ymin: int = 0
    ymax: int = 0

    def slice(self) -> tuple[builtins.slice, builtins.slice]:
        """Return the rows and the columns, as in `image[roi.slice()]`."""
        return slice(self.ymin, self.ymax, 1), slice(self.xmin, self.xmax, 1)

    def __iter__(self) -> Iterator[int]:
        return iter((self.xmin, self.xmax, self.ymin, self.ymax))


def _commit(file: Handle, process: int, finished: bool = True) -> None:
    if os.getpid() == process:  # a forked child leaves its parent's file alone
        try:
            call("clust.commit", file=file, finished=finished)
        finally:
            file.close()


class ClusterFile:
    """A .clust file, opened to read ("r"), replace ("w") or append ("a").

    `cluster_size` and `dtype` are by default the sidecar's, and without one (3, 3) and int32. What is written
    appears under the file's name at `close`; until then an older file stays as it was.
    """

    def __init__(
        self,
        fname: str | bytes | os.PathLike[str],
        cluster_size: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        chunk_size: int = 1000,
        mode: str = "r",
    ) -> None:
        if mode not in ("r", "w", "a"):
            raise ValueError(f'mode is {mode!r}, and must be "r", "w" or "a"')
        self._path, self._mode, self._chunk_size = os.path.abspath(os.fsdecode(fname)), mode, chunk_size
        asked = record_dtype((3, 3) if cluster_size is None else cluster_size, np.int32 if dtype is None else dtype)
        opened = call(
            "clust.open" if mode == "r" else "clust.create",
            path=self._path,
            append=mode == "a",
            size=None if cluster_size is None else format_of(asked)["size"],
            dtype=None if dtype is None else format_of(asked)["dtype"],
        )
        self._handle: Handle = opened["file"]
        self._record = record_dtype([opened["format"]["size"]] * 2, opened["format"]["dtype"])
        self._shape = tuple(opened.get("shape", (None, None)))  # of the frames, if the sidecar has it
        self._closed = False
        self._written = 0 if mode != "a" or not os.path.exists(self._path) else os.path.getsize(self._path)
        self._warned: set[str] = set()
        # As in aare, a file that is never closed is completed with its object, or at exit.
        self._end = None if mode == "r" else weakref.finalize(self, _commit, self._handle, os.getpid())
        warn_once(opened.get("warnings"), self._warned)

    def _call(self, name: str, modes: str, **args: Any) -> Any:
        if self._closed or self._mode not in modes:
            state = "is closed" if self._closed else f'has the mode "{self._mode}"'
            raise Error(f"{self._path}: the file {state}, so it is not opened for {_PURPOSES[modes]}")
        return call(f"clust.{name}", file=self._handle, **args)

    def _read(self, clusters: int) -> ClusterVector | None:
        read = self._call("read", "r", clusters=min(clusters, 1 << 62))
        if read is None:
            return None
        records, frame_number, dtype = read
        return ClusterVector._over(records.view(record_dtype(self._record["data"].shape, dtype)), frame_number)

    def read_frame(self) -> ClusterVector | None:
        """Return the next frame's selected clusters, or None at the end."""
        return self._read(-1)

    def read_clusters(self, n_clusters: int) -> ClusterVector:
        """Return the next `n_clusters` selected, or as many as are left, with the number of the last frame read."""
        if operator.index(n_clusters) < 0:
            raise ValueError(f"n_clusters is {n_clusters}, and must be at least 0")
        clusters = self._read(n_clusters)
        assert clusters is not None
        return clusters

    def frames(self) -> Iterator[ClusterVector]:
        """Iterate over the frames that are left, empty ones too."""
        while (clusters := self.read_frame()) is not None:
            yield clusters

    def chunks(self, chunk_size: int | None = None) -> Iterator[ClusterVector]:
        """Iterate over the clusters that are left, in chunks that cross the borders of frames."""
        size = self._chunk_size if chunk_size is None else chunk_size
        if size < 1:
            raise ValueError(f"chunk_size is {size}, and must be greater than zero")
        return iter(lambda: chunk if len(chunk := self.read_clusters(size)) else None, None)

    def __iter__(self) -> "ClusterFile":
        return self

    def __next__(self) -> ClusterVector:
        return next(self.chunks())

    def set_roi(self, roi: ROI) -> None:
        """Select the clusters whose centres are in `roi`, which may be aare's."""
        limits = {name: operator.index(getattr(roi, name)) for name in ("xmin", "xmax", "ymin", "ymax")}
        self._call("set_cut", "r", roi=limits)

    def _map(self, name: str, values: ArrayLike) -> NDArray[np.float64]:
        image = host_array(name, values, np.float64)
        if image.ndim != 2 or image.size == 0:
            raise ValueError(f"{name}: the shape is {image.shape}, and must be (rows, cols)")
        if None not in self._shape and image.shape != self._shape:
            raise ValueError(f"{name}: the shape is {image.shape}, and the sidecar of {self._path} says {self._shape}")
        return image

    def _warn(self, code: str, message: str) -> None:
        warn_once([{"code": code, "message": f"{self._path}: {message}"}], self._warned)

    def set_noise_map(self, noise_map: ArrayLike) -> None:
        """Select the clusters whose centre, best 2x2 sum and total are over 1, 2 and 3 times the centre's noise."""
        self._call("set_cut", "r", noise_map=lend("noise_map", self._map("noise_map", noise_map)))

    def set_gain_map(self, gain_map: ArrayLike, *, dtype: DTypeLike | None = None) -> None:
        """Divide each value by its pixel's gain, after the cuts. A pixel whose gain is 0 or NaN reads 0.

        With a `dtype` of float32 or float64, the clusters are read as that. Without one they are as in aare:
        integers lose their fractions, and a cluster that sticks out of the map becomes 0.
        """
        gains = self._map("gain_map", gain_map)
        scaled = None if dtype is None else np.dtype(dtype).name
        if scaled not in (None, "float32", "float64"):
            raise ValueError(f"dtype is {scaled}, and must be float32 or float64")
        self._call("set_cut", "r", gain_map=lend("gain_map", gains), dtype=scaled)
        if scaled is None and (stored := self._record["data"].base).kind == "i":
            advice = "read them as floats, with set_gain_map(gain_map, dtype=np.float32)"
            self._warn("gain_truncates", f"each {stored} value loses its fraction, so energies are too low; {advice}")
        if masked := np.count_nonzero((gains == 0) | np.isnan(gains)):
            self._warn("gain_masked", f"{masked} gains are 0 or NaN; their pixels read 0, which lowers clusters' sums")

    def write_frame(self, clusters: ClusterVector) -> None:
        """Write one frame: our ClusterVector or aare's, with its `frame_number`."""
        vector = as_vector(clusters)
        number = operator.index(vector.frame_number)
        if not -(1 << 31) <= number < 1 << 64:
            raise ValueError(f"frame_number is {number}, which a .clust file cannot hold")
        warnings = self._call("write", "wa", number=number % (1 << 32) if number < 0 else number, **vector._arguments())
        self._written += 8 + vector.size * vector.item_size()
        warn_once(warnings, self._warned)

    def tell(self) -> int:
        """Return the position in bytes."""
        return int(self._call("tell", "r")) if self._mode == "r" or self._closed else self._written

    def estimate_n_clusters(self) -> int:
        """Return an upper limit on the number of clusters, from the file's size."""
        return (os.path.getsize(self._path) if self._mode == "r" else self._written) // self._record.itemsize

    def _close(self, finished: bool) -> None:
        self._closed = True
        if self._end is None:
            self._handle.close()
        elif pending := self._end.detach():
            _commit(self._handle, pending[2][1], finished)

    def close(self) -> None:
        """Close the file. One that was written gets its name and its sidecar."""
        self._close(finished=True)

    def __enter__(self) -> "ClusterFile":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._close(finished=error is None)
