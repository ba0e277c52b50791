"""The batches of a finder: tokens for those in flight, and views of those collected."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import DeviceArray, lend_output
from photonflow._native import Error, Handle, call
from photonflow._vector import ClusterVector


class BatchToken:
    """A batch in flight, to be collected once. Dropping the token drops the batch's clusters."""

    __slots__ = ("_first", "_handle")

    def __init__(self, handle: Handle, first: int) -> None:
        self._handle, self._first = handle, first


def vectors_of(collected: dict[str, Any], record: np.dtype[Any]) -> list[ClusterVector]:
    """Return the clusters of each frame of a batch that was collected as a copy."""
    records, over = collected["copy"].view(record), ClusterVector._over
    spans = itertools.pairwise(itertools.accumulate(collected["counts"], initial=0))
    return [over(records[start:end], number) for number, (start, end) in enumerate(spans, collected["first"])]


class BatchView:
    """The clusters of consecutive frames, in the finder's memory.

    An array taken from it keeps that memory alive and unchanged, also after `release`.
    """

    __slots__ = ("_counts", "_first", "_handle", "_host", "_record", "_starts")

    def __init__(self, collected: dict[str, Any], record: np.dtype[Any]) -> None:
        self._handle: Handle | None = collected["records"]
        self._counts: list[int] = collected["counts"]
        self._first: int = collected["first"]
        self._starts = [0, *itertools.accumulate(self._counts)]
        self._record = record
        self._host: NDArray[Any] | None = None

    @property
    def n_frames(self) -> int:
        return len(self._counts)

    @property
    def first_frame(self) -> int:
        return self._first

    @property
    def valid(self) -> bool:
        """False after `release`, when only the counts are left."""
        return self._handle is not None

    @property
    def total_clusters(self) -> int:
        return self._starts[-1]

    @property
    def counts(self) -> NDArray[np.uint32]:
        """The number of clusters in each frame."""
        return np.array(self._counts, np.uint32)

    def _index(self, frame_index: int) -> int:
        if not 0 <= operator.index(frame_index) < len(self._counts):
            raise IndexError(f"frame_index is {frame_index}, and the view has {len(self._counts)} frames")
        return int(frame_index)

    def count(self, frame_index: int) -> int:
        """Return the number of clusters in one frame."""
        return self._counts[self._index(frame_index)]

    def _held(self) -> Handle:
        if (handle := self._handle) is None:
            raise Error("the view was released; take its arrays before that")
        return handle

    @property
    def records(self) -> NDArray[Any] | DeviceArray:
        """All the records, without a copy, with the fields x, y and data.

        With records="device" on a GPU they are a DeviceArray of uint8, with a row for each record.
        """
        records: NDArray[Any] | DeviceArray = call("finder.records", records=self._held())
        return records if isinstance(records, DeviceArray) else records.reshape(-1).view(self._record)

    def _on_host(self) -> NDArray[Any]:
        self._held()
        if (host := self._host) is None:
            records = self.records
            host = self._host = self._copy() if isinstance(records, DeviceArray) else records
        return host

    def _copy(self) -> NDArray[Any]:
        copy = np.empty(self.total_clusters * self._record.itemsize, np.uint8)
        call("finder.copy_records", records=self._held(), into=lend_output("into", copy))
        return copy.view(self._record)

    def _frame(self, frame_index: int) -> NDArray[Any]:
        i = self._index(frame_index)
        return self._on_host()[self._starts[i] : self._starts[i + 1]]

    def sums(self) -> NDArray[Any]:
        """Return the sum of each cluster's values."""
        return ClusterVector._over(self._on_host()).sum()

    def frame_data(self, frame_index: int) -> NDArray[Any]:
        """Return one frame's values, with a row for each cluster."""
        data = self._frame(frame_index)["data"]
        return data.reshape(len(data), data.shape[1] * data.shape[2])

    def frame_xy(self, frame_index: int) -> NDArray[np.uint16]:
        """Return one frame's centres, with a row (x, y) for each cluster."""
        return self._frame(frame_index).view(np.uint16).reshape(-1, self._record.itemsize // 2)[:, :2]

    def release(self) -> None:
        """Let the finder use the memory again, once no array has it."""
        handle, self._handle, self._host = self._handle, None, None
        if handle is not None:
            handle.close()

    def __enter__(self) -> "BatchView":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
