"""Clusters in memory: their record type, `Cluster`, `ClusterVector` and `hitmap`."""

import functools
import operator
import threading
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from photonflow._arrays import host_array, lend, lend_output
from photonflow._native import call

FOUND_SIZES = (3, 5, 7, 9)
_STORED_SIZES = (2, *FOUND_SIZES)
_CODES = {"int32": "i", "int16": "h", "float32": "f", "float64": "d"}
TYPE_SUFFIXES = {"int32": "i", "int16": "i16", "float32": "f", "float64": "d"}  # in the names of aare's classes
_growing = threading.Lock()


def pair(name: str, value: Sequence[int]) -> tuple[int, int]:
    """Return `value` as two integers."""
    try:
        first, second = value
        return operator.index(first), operator.index(second)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is {value!r}, and must be two integers") from None


def record_dtype(cluster_size: Sequence[int], dtype: DTypeLike, sizes: Sequence[int] = _STORED_SIZES) -> np.dtype[Any]:
    """Return the layout of a record, with the fields x, y and data. `sizes` are those allowed."""
    rows, cols = pair("cluster_size", cluster_size)
    if rows != cols or rows not in sizes:
        raise ValueError(f"cluster_size is {(rows, cols)}, and must be one of {', '.join(str((s, s)) for s in sizes)}")
    name = np.dtype(dtype).name
    if name not in _CODES:
        raise ValueError(f"dtype is {name}, and must be one of {', '.join(_CODES)}")
    return _layout(rows, name)


@functools.cache
def _layout(size: int, dtype: str) -> np.dtype[Any]:
    return np.dtype([("x", "u2"), ("y", "u2"), ("data", dtype, (size, size))], align=True)


@functools.cache
def format_of(record: np.dtype[Any]) -> dict[str, Any]:
    """Return the library's description of a record type."""
    return {"size": record["data"].shape[0], "dtype": record["data"].base.name}


def typed_sums(sums: NDArray[Any], record: np.dtype[Any]) -> NDArray[Any]:
    """Return float64 sums in the type of the values; those of int16, which would overflow, in int32."""
    value = record["data"].base
    return sums.astype(value, copy=False) if value.kind == "f" else host_array("the sums", sums, np.int32)


class Cluster:
    """One cluster: the column `x` and the row `y` of its centre, and its values `data`, given flat or as a square."""

    __slots__ = ("_records",)

    def __init__(
        self, x: int, y: int, data: ArrayLike, cluster_size: Sequence[int] = (3, 3), dtype: DTypeLike = np.int32
    ) -> None:
        self._records: NDArray[Any] = np.zeros(1, record_dtype(cluster_size, dtype))
        field = self._records.dtype["data"]
        values = host_array("data", data, None if field.base.kind == "f" else field.base)
        if values.shape not in (field.shape, (self.data.size,)):
            raise ValueError(f"data has the shape {values.shape}, and must be {self.data.size} values")
        self._records[0] = *host_array("x and y", [x, y], np.uint16), values.reshape(field.shape)

    @classmethod
    def _over(cls, records: NDArray[Any]) -> "Cluster":
        """Wrap an array of one record."""
        self = cls.__new__(cls)
        self._records = records
        return self

    def _vector(self) -> "ClusterVector":
        return ClusterVector._over(self._records)

    @property
    def x(self) -> int:
        return int(self._records["x"][0])

    @property
    def y(self) -> int:
        return int(self._records["y"][0])

    @property
    def data(self) -> NDArray[Any]:
        values: NDArray[Any] = self._records["data"][0]
        return values

    def max_sum_2x2(self) -> tuple[Any, int]:
        """Return the sum and the corner of the best 2x2 square at the centre."""
        total, corner = self._vector().sum_2x2()[0].item()
        return total, corner

    def __repr__(self) -> str:
        return f"{_aare_name(self._records.dtype)}(x={self.x}, y={self.y}, data={self.data.tolist()})"


def _aare_name(record: np.dtype[Any]) -> str:
    size, dtype = format_of(record).values()
    return f"Cluster{size}x{size}{TYPE_SUFFIXES[dtype]}"


class ClusterVector:
    """Clusters of one size and type. `np.asarray` gives a view with the fields x (the column), y and data."""

    __slots__ = ("_room", "_size", "frame_number")

    def __init__(self, cluster_size: Sequence[int] = (3, 3), dtype: DTypeLike = np.int32) -> None:
        self._room: NDArray[Any] = np.zeros(1024, record_dtype(cluster_size, dtype))
        self._size = 0
        self.frame_number = 0

    @classmethod
    def _over(cls, records: NDArray[Any], frame_number: int = 0) -> "ClusterVector":
        """Wrap contiguous records of a `record_dtype`, unchecked and without a copy."""
        self = cls.__new__(cls)
        self._room, self._size, self.frame_number = records, len(records), frame_number
        return self

    @classmethod
    def from_array(cls, records: ArrayLike, frame_number: int = 0) -> "ClusterVector":
        """Return a copy of an array with the fields x, y and data, or of aare's ClusterVector."""
        given = np.asarray(records)
        if given.ndim != 1 or not {"x", "y", "data"} <= set(given.dtype.names or ()):
            raise TypeError("clusters must be a ClusterVector, or a 1-D array with the fields x, y and data")
        copy = np.zeros(len(given), record_dtype(given.dtype["data"].shape, given.dtype["data"].base))
        for field in ("x", "y", "data"):
            copy[field] = host_array(field, given[field], copy.dtype[field].base)
        return cls._over(copy, frame_number)

    @property
    def size(self) -> int:
        """The number of clusters."""
        return self._size

    @property
    def capacity(self) -> int:
        """How many clusters fit before `push_back` moves them."""
        return len(self._room)

    @property
    def cluster_size_x(self) -> int:
        return int(self._room.dtype["data"].shape[1])

    @property
    def cluster_size_y(self) -> int:
        return int(self._room.dtype["data"].shape[0])

    @property
    def fmt(self) -> str:
        """The format of a record, as in PEP 3118."""
        size, code = self.cluster_size_x, _CODES[self._room.dtype["data"].base.name]
        return f"T{{H:x:H:y:({size},{size}){code}:data:}}"

    def item_size(self) -> int:
        """Return the bytes in a record."""
        return self._room.itemsize

    def empty(self) -> bool:
        return self._size == 0

    def __len__(self) -> int:
        return self._size

    def __bool__(self) -> bool:
        return True  # as in aare, or `while clusters := file.read_frame()` would end at the first empty frame

    def __repr__(self) -> str:
        size, dtype = format_of(self._room.dtype).values()
        return f"<ClusterVector of {self._size} clusters, {size}x{size} {dtype}, frame {self.frame_number}>"

    def __reduce__(self) -> Any:
        return ClusterVector.from_array, (np.asarray(self), self.frame_number)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        records = self._room[: self._size]
        if dtype is None or dtype == records.dtype:
            return records.view(np.uint8).copy().view(records.dtype) if copy else records  # with the padding
        if copy is False:
            raise ValueError("another dtype needs a copy")
        return records.astype(dtype)

    def __call__(self, mask: ArrayLike) -> "ClusterVector":
        """Return a copy of the clusters where the Boolean `mask` is true."""
        records, chosen = np.asarray(self), np.asarray(mask)
        if chosen.dtype != np.bool_ or chosen.shape != records.shape:
            raise ValueError(f"mask is {chosen.dtype} of shape {chosen.shape}, and must be {len(records)} Booleans")
        selected: ClusterVector = self[chosen]
        return selected

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> Cluster: ...

    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any]) -> "ClusterVector": ...

    def __getitem__(self, key: Any) -> Any:
        """Return a copy of one `Cluster`, or of those that a slice, a Boolean mask or a list of indices selects."""
        records = np.asarray(self)
        if isinstance(key, (str, tuple)):
            raise TypeError(f"a ClusterVector has one axis, and no index {key!r}; np.asarray of it has x, y and data")
        chosen = records.view(f"V{records.itemsize}")[key]  # as bytes, which NumPy copies with their padding
        if chosen.ndim == 0:
            return Cluster._over(np.array([chosen]).view(records.dtype))
        if chosen.ndim != 1:
            raise IndexError(f"a ClusterVector has one axis, and the index gives {chosen.ndim}")
        owned = chosen if chosen.base is None else chosen.copy()
        return self._over(owned.view(records.dtype), self.frame_number)

    def __iter__(self) -> Iterator[Cluster]:
        """Iterate over copies of the clusters. Work on `np.asarray` of the vector is far faster."""
        return (self[i] for i in range(self._size))

    def to_aare(self) -> Any:
        """Return a copy as aare's ClusterVector. Its frame number has 32 bits, as in a .clust file."""
        import aare

        records, size = np.asarray(self), (self.cluster_size_x, self.cluster_size_y)
        values = records.dtype["data"].base
        vector = aare.ClusterVector(size, values)
        # aare's vector grows only by single clusters, but its memory can then be filled at once.
        blank = aare.Cluster(0, 0, np.zeros(size[0] * size[1], values), size, values)
        for _ in range(len(records)):
            vector.push_back(blank)
        np.asarray(vector).view(np.uint8)[:] = records.view(np.uint8)
        vector.frame_number = (int(self.frame_number) + (1 << 31)) % (1 << 32) - (1 << 31)
        return vector

    def push_back(self, cluster: Any) -> None:
        """Append a `Cluster`, ours or aare's, an (x, y, data) tuple or a record. Arrays taken earlier stay valid."""
        if isinstance(cluster, Cluster) and cluster._records.dtype != self._room.dtype:
            raise TypeError(f"a {_aare_name(cluster._records.dtype)} cannot join {_aare_name(self._room.dtype)}")
        x, y, data = (cluster.x, cluster.y, cluster.data) if hasattr(cluster, "x") else cluster
        field = self._room.dtype["data"]
        values = host_array("data", data, field.base).reshape(field.shape)
        x, y = host_array("x and y", [x, y], np.uint16)
        with _growing:
            if self._size == len(self._room):
                room = np.zeros(max(2 * self._size, 1024), self._room.dtype)
                room[: self._size] = self._room
                self._room = room
            self._room[self._size] = x, y, values
            self._size += 1

    def _arguments(self) -> dict[str, Any]:
        return {"records": lend("clusters", np.asarray(self).view(np.uint8)), **format_of(self._room.dtype)}

    def sum(self) -> NDArray[Any]:
        """Return the sum of each cluster's values."""
        return typed_sums(call("clusters.sum", **self._arguments()), self._room.dtype)

    def sum_2x2(self) -> NDArray[Any]:
        """Return the `sum` and `index` of each cluster's best 2x2 square at its centre, counted row by row."""
        pairs = call("clusters.sum_2x2", **self._arguments())
        sums = typed_sums(pairs[:, 0], self._room.dtype)
        best = np.zeros(len(pairs), np.dtype([("sum", sums.dtype), ("index", np.int32)], align=True))
        best["sum"], best["index"] = sums, pairs[:, 1]
        return best


def as_vector(clusters: Any) -> ClusterVector:
    """Return ours as it is, and a copy of aare's vector or of an array of records."""
    if isinstance(clusters, ClusterVector):
        return clusters
    return ClusterVector.from_array(clusters, getattr(clusters, "frame_number", 0))


def hitmap(image_size: Sequence[int], clusters: ClusterVector) -> NDArray[np.int32]:
    """Count the centres in each pixel of an image of (rows, cols). Those outside it are left out."""
    hits = np.zeros(pair("image_size", image_size), np.int32)
    call("clusters.hitmap", hits=lend_output("hits", hits), **as_vector(clusters)._arguments())
    return hits
