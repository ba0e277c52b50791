"""aare's `ClusterFinderMT`, and the two classes that take its clusters."""

import collections
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photonflow._cluster_file import ClusterFile
from photonflow._finder import ClusterFinder, _at_least
from photonflow._native import Error
from photonflow._vector import ClusterVector, pair


class ClusterFinderMT:
    """A `ClusterFinder` on `n_threads` threads, whose clusters go to a `ClusterCollector` or a `ClusterFileSink`.

    All threads work on one frame, and `find_clusters` returns when it is done. So there is one pedestal, the frames
    stay in order, and no result depends on `n_threads`. Clusters wait in memory while nothing takes them.
    """

    def __init__(
        self,
        image_size: Sequence[int],
        *,
        cluster_size: Sequence[int] = (3, 3),
        dtype: DTypeLike = np.int32,
        n_sigma: float = 5,
        capacity: int = 1024,
        n_threads: int = 3,
        min_pedestal_samples: int = 1000,
    ) -> None:
        self._threads = _at_least(1, "n_threads", n_threads)
        self._finder = ClusterFinder(
            image_size, cluster_size, n_sigma, dtype, capacity, min_pedestal_samples, threads=self._threads
        )
        self._size, self._dtype = pair("cluster_size", cluster_size), dtype
        self._waiting: collections.deque[ClusterVector] = collections.deque()
        self._take: Callable[[ClusterVector], None] | None = None
        self._lock = threading.RLock()

    def _deliver(self) -> None:
        while self._take and self._waiting:
            self._take(self._waiting[0])
            self._waiting.popleft()

    def _attach(self, take: Callable[[ClusterVector], None]) -> None:
        with self._lock:
            self._need_free()
            self._take = take
            self._deliver()

    def _need_free(self) -> None:
        if self._take:
            raise Error("the finder already has a ClusterCollector or a ClusterFileSink; stop that one first")

    def _detach(self, take: Callable[[ClusterVector], None]) -> None:
        with self._lock:
            if self._take == take:
                try:
                    self._deliver()
                finally:
                    self._take = None

    @property
    def cluster_size(self) -> tuple[int, int]:
        return self._size

    def push_pedestal_frame(self, frame: Any) -> None:
        """Train on a dark frame, or on a stack of them."""
        self._finder.push_pedestal_frame(frame)

    def find_clusters(self, frame: Any, frame_number: int = 0) -> None:
        """Search one frame, and pass its clusters on."""
        with self._lock:
            self._finder.find_clusters(frame, frame_number)
            self._waiting.append(self._finder.steal_clusters())
            self._deliver()

    def set_nSigma(self, nSigma: float) -> None:
        self._finder.nSigma = nSigma

    def pedestal_ready(self) -> bool:
        """Tell whether `min_pedestal_samples` dark frames were pushed."""
        return self._finder.pedestal_ready

    def _check_thread(self, thread_index: int) -> None:
        if not 0 <= thread_index < self._threads:
            raise Error(f"thread_index is {thread_index}, and the finder has {self._threads} threads")

    def pedestal(self, thread_index: int = 0) -> NDArray[np.float64]:
        """Return the mean by which the next frame will be judged. All threads share it."""
        self._check_thread(thread_index)
        return self._finder.pedestal

    def noise(self, thread_index: int = 0) -> NDArray[np.float64]:
        """Return the noise by which the next frame will be judged. All threads share it."""
        self._check_thread(thread_index)
        return self._finder.noise

    def clear_pedestal(self) -> None:
        """Forget the training."""
        self._finder.clear_pedestal()

    def update_threshold(self) -> None:
        """Do nothing, like that of `ClusterFinder`."""

    def start(self) -> None:
        """Do nothing: the finder is always ready."""

    def sync(self) -> None:
        """Wait for a frame that another thread has given."""
        with self._lock:
            self._deliver()

    def stop(self) -> None:
        """`sync`, and give any warning that is still due."""
        self.sync()
        if self._finder._searched > self._finder._checked:
            self._finder.stats()


class ClusterCollector:
    """Keeps a `ClusterVector` for each frame of a `ClusterFinderMT`. Their type is the finder's, not `dtype`."""

    def __init__(self, clusterfindermt: ClusterFinderMT, dtype: DTypeLike = np.int32) -> None:
        self._finder = clusterfindermt
        self._found: list[ClusterVector] = []
        clusterfindermt._attach(self._found.append)

    def stop(self) -> None:
        """Take no more frames."""
        self._finder._detach(self._found.append)

    def steal_clusters(self) -> list[ClusterVector]:
        """Return the frames since the last call, in order."""
        with self._finder._lock:
            found = self._found.copy()
            self._found.clear()
        return found


class ClusterFileSink:
    """Writes the frames of a `ClusterFinderMT` to a .clust file. Its type is the finder's, not `dtype`."""

    def __init__(
        self, clusterfindermt: ClusterFinderMT, cluster_file: str | os.PathLike[str], dtype: DTypeLike = np.int32
    ) -> None:
        self._finder = clusterfindermt
        clusterfindermt._need_free()  # before a file is replaced
        self._file = ClusterFile(cluster_file, clusterfindermt.cluster_size, clusterfindermt._dtype, mode="w")
        clusterfindermt._attach(self._file.write_frame)

    def stop(self) -> None:
        """Take no more frames, and give the file its name."""
        with self._file:
            self._finder._detach(self._file.write_frame)
