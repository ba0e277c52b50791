"""Cluster finders with aare's interfaces, over the library's one finder."""

import contextlib
import math
import operator
import threading
import time
from collections.abc import Generator, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from photonflow._arrays import lend, lend_mask, on_gpu
from photonflow._batch import BatchToken, BatchView, vectors_of
from photonflow._native import Error, Handle, Lent, call, finite, warn_once
from photonflow._vector import FOUND_SIZES, ClusterVector, format_of, pair, record_dtype

_Self = TypeVar("_Self", bound="_Finder")

# Asking for warnings takes milliseconds. It is done once these counts of frames are passed, which the checks need,
# and otherwise for at most this share of the time.
_CHECK_FRAMES = (1, 64, 1024)
_CHECK_SHARE = 0.005


def _at_least(least: int, name: str, value: int) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{name} is {value}, and must be at least {least}")
    return int(value)


class _Finder:
    """What the two finders share."""

    def __init__(
        self,
        image_size: Sequence[int],
        cluster_size: Sequence[int],
        n_sigma: float,
        dtype: DTypeLike,
        *,
        epoch: int | None,
        mask: ArrayLike | None,
        threads: int | None,
        **options: Any,
    ) -> None:
        self._shape = rows, cols = pair("image_size", image_size)
        self._record = record_dtype(cluster_size, dtype, FOUND_SIZES)
        self._n_sigma = finite("n_sigma", n_sigma)
        if epoch is not None:
            options["epoch"] = _at_least(0, "epoch", epoch) or -1
        if threads is not None:
            options["threads"] = _at_least(1, "threads", threads)
        if mask is not None:
            options["mask"] = lend_mask(mask, self._shape)
        made = call("finder.new", rows=rows, cols=cols, nsigma=self._n_sigma, **format_of(self._record), **options)
        self._handle: Handle = made["finder"]
        self._device: str = made["device"]
        self._lock = threading.Lock()
        self._closed = False
        self._found: list[ClusterVector] = []
        self._warned: set[str] = set()
        self._darks = self._searched = self._checked = 0
        self._next_check = 0.0

    def _call(self, name: str, **args: Any) -> Any:
        if self._closed:
            raise Error("the finder is closed")
        return call(f"finder.{name}", finder=self._handle, **args)

    def _lend(self, name: str, frames: Any, ranks: tuple[int, ...]) -> Lent:
        lent = lend(name, frames, np.uint16)
        if len(lent.shape) not in ranks or lent.shape[-2:] != self._shape:
            rows, cols = self._shape
            wanted = " or ".join(f"({'n, ' * (rank - 2)}{rows}, {cols})" for rank in ranks)
            raise ValueError(f"{name}: the shape is {lent.shape}, and must be {wanted}")
        return lent

    @property
    def device(self) -> str:
        """Where the search runs: "cpu" or "cuda:N"."""
        return self._device

    @property
    def nSigma(self) -> float:
        """The cut, in units of a pixel's noise. A new one applies from the next frame submitted."""
        return self._n_sigma

    @nSigma.setter
    def nSigma(self, value: float) -> None:
        with self._lock:
            self._call("set_n_sigma", nsigma=finite("nSigma", value))
            self._n_sigma = float(value)

    def push_pedestal_frame(self, frame: Any) -> None:
        """Train on a dark frame, or on a stack of them. Tracking starts again from the trained pedestal."""
        darks = self._lend("frame", frame, (2, 3))
        self._call("train", frames=darks)
        with self._lock:
            self._darks += math.prod(darks.shape[:-2])

    def clear_pedestal(self) -> None:
        """Forget the training."""
        self._call("clear_pedestal")
        self._darks = self._searched = self._checked = 0

    def _pedestal(self, *, tracked: bool, noise: bool) -> NDArray[np.float64]:
        values: NDArray[np.float64] = self._call("pedestal", tracked=tracked, noise=noise)
        return values

    def stats(self) -> dict[str, Any]:
        """Return the counts and checks of all frames so far, and give any warning that is still due."""
        start, self._checked = time.monotonic(), self._searched
        reply = self._call("stats")
        self._next_check = start + (time.monotonic() - start) / _CHECK_SHARE
        warn_once(reply["warnings"], self._warned)
        return {**reply["stats"], "warnings": reply["warnings"] or []}

    def _check(self) -> None:
        passed = self._checked < _CHECK_FRAMES[-1] and any(self._checked < n <= self._searched for n in _CHECK_FRAMES)
        if passed or (self._searched > self._checked and time.monotonic() > self._next_check):
            self.stats()

    def _feed(self, frames: Lent, first_frame: int, **options: int) -> "contextlib.closing[Handle]":
        first = _at_least(0, "the frame number", first_frame)
        return contextlib.closing(self._call("feed", frames=frames, first=first, **options))

    def _views(self, frames: Lent, first_frame: int, chunk: int) -> Generator[BatchView, None, None]:
        with self._feed(frames, first_frame, chunk=chunk) as feed:
            while collected := call("finder.step", feed=feed):
                self._searched += len(collected["counts"])
                with BatchView(collected, self._record) as view:
                    yield view
                if collected["last"]:
                    break
        self._check()

    def find_clusters(self, frame: Any, frame_number: int = 0) -> None:
        """Search one frame, and add its clusters to those that `steal_clusters` returns."""
        number = _at_least(0, "the frame number", frame_number)
        collected = self._call("find_one", frames=self._lend("frame", frame, (2,)), first=number)
        found = ClusterVector._over(collected["copy"].view(self._record), number)
        with self._lock:
            self._found.append(found)
            self._searched += 1
        self._check()

    def find_clusters_batched(self, frames: Any, first_frame: int = 0) -> list[ClusterVector]:
        """Search a stack of frames, and return the clusters of each."""
        found: list[ClusterVector] = []
        with self._feed(self._lend("frames", frames, (3,)), first_frame, own=True) as feed:
            while chunks := call("finder.steps", feed=feed):
                for collected in chunks:
                    self._searched += len(collected["counts"])
                    found += vectors_of(collected, self._record)
        self._check()
        return found

    def steal_clusters(self, realloc_same_capacity: bool = False) -> ClusterVector:
        """Return what `find_clusters` has found since the last call, with the number of the last frame."""
        with self._lock:
            found, self._found = self._found, []
        if len(found) == 1:
            return found[0]
        parts = [np.empty(0, np.uint8), *(np.asarray(vector).view(np.uint8) for vector in found)]
        return ClusterVector._over(np.concatenate(parts).view(self._record), found[-1].frame_number if found else 0)

    def close(self) -> None:
        """Give any warning that is still due, and free the finder. Its results stay valid."""
        try:
            if not self._closed and self._searched > self._checked:
                self.stats()
        finally:
            self._closed = True
            self._handle.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ClusterFinder(_Finder):
    """aare's ClusterFinder, on all cores. docs/aare.md has the settings and the differences."""

    def __init__(
        self,
        image_size: Sequence[int],
        cluster_size: Sequence[int] = (3, 3),
        n_sigma: float = 5,
        dtype: DTypeLike = np.int32,
        capacity: int = 1024,
        min_pedestal_samples: int = 1000,
        *,
        device: str = "cpu",
        epoch: int | None = None,
        mask: ArrayLike | None = None,
        track_noise: bool = False,
        gain_bits: bool = False,
        threads: int | None = None,
    ) -> None:
        _at_least(0, "capacity", capacity)
        self._window = _at_least(2, "min_pedestal_samples", min_pedestal_samples)
        super().__init__(
            image_size,
            cluster_size,
            n_sigma,
            dtype,
            device=device,
            epoch=epoch,
            mask=mask,
            threads=threads,
            pedestalwindow=self._window,
            tracknoise=bool(track_noise),
            gainbits=bool(gain_bits),
        )

    @property
    def pedestal(self) -> NDArray[np.float64]:
        """The mean by which the next frame will be judged."""
        return self._pedestal(tracked=True, noise=False)

    @property
    def noise(self) -> NDArray[np.float64]:
        """The noise by which the next frame will be judged."""
        return self._pedestal(tracked=True, noise=True)

    @property
    def pedestal_ready(self) -> bool:
        """Whether `min_pedestal_samples` dark frames were pushed."""
        return self._darks >= self._window

    def update_threshold(self) -> None:
        """Do nothing: the cut is always `nSigma` times `noise`, so there is no stale one to update."""


class ClusterFinderCUDA(_Finder):
    """aare's ClusterFinderCUDA. docs/aare.md has the settings and the differences.

    Frames are NumPy arrays, or PyTorch, CuPy or JAX arrays on the GPU.
    """

    def __init__(
        self,
        image_size: Sequence[int],
        cluster_size: Sequence[int] = (3, 3),
        n_sigma: float = 5,
        dtype: DTypeLike = np.int32,
        max_clusters_per_frame: int = 2048,
        n_streams: int = 4,
        time_kernels: bool = False,
        *,
        device: str = "cuda",
        pedestal_window: int = 1000,
        epoch: int | None = None,
        mask: ArrayLike | None = None,
        track_noise: bool = False,
        gain_bits: bool = False,
        threads: int | None = None,
        in_flight: int = 4,
        records: Literal["host", "device"] = "host",
    ) -> None:
        if records not in ("host", "device"):
            raise ValueError(f'records is {records!r}, and must be "host" or "device"')
        self._expected = _at_least(0, "max_clusters_per_frame", max_clusters_per_frame)
        self._streams = _at_least(1, "n_streams", n_streams)
        self._timed, self._chunk = bool(time_kernels), 0
        self._registered: Handle | None = None
        self._pinned: dict[int, Handle] = {}
        super().__init__(
            image_size,
            cluster_size,
            n_sigma,
            dtype,
            device=device,
            epoch=epoch,
            mask=mask,
            threads=threads,
            pedestalwindow=_at_least(2, "pedestal_window", pedestal_window),
            tracknoise=bool(track_noise),
            gainbits=bool(gain_bits),
            streams=min(self._streams, 4),
            timing=self._timed,
            inflight=_at_least(1, "in_flight", in_flight),
            ondevice=records == "device",
        )

    @property
    def pedestal(self) -> NDArray[np.float64]:
        """The mean as trained, which the search leaves unchanged."""
        return self._pedestal(tracked=False, noise=False)

    @property
    def noise(self) -> NDArray[np.float64]:
        """The noise as trained."""
        return self._pedestal(tracked=False, noise=True)

    def _tracked(self, stream: int, *, noise: bool) -> NDArray[np.float64]:
        if not 0 <= stream < self._streams:
            raise IndexError(f"stream is {stream}, and the finder has {self._streams}")
        return self._pedestal(tracked=True, noise=noise)

    def device_pedestal(self, stream: int = 0) -> NDArray[np.float64]:
        """Return the mean by which the next frame will be judged. All streams share it."""
        return self._tracked(stream, noise=False)

    def device_noise(self, stream: int = 0) -> NDArray[np.float64]:
        """Return the noise by which the next frame will be judged. All streams share it."""
        return self._tracked(stream, noise=True)

    def steal_clusters(self, realloc_same_capacity: bool = True) -> ClusterVector:
        """Return what `find_clusters` has found since the last call, with the number of the last frame."""
        return super().steal_clusters(realloc_same_capacity)

    def submit_batch(self, frames: Any, first_frame: int = 0) -> BatchToken:
        """Start on a stack of frames. The finder keeps them alive; leave them unchanged until they are collected."""
        first = _at_least(0, "first_frame", first_frame)
        return BatchToken(self._call("submit", frames=self._lend("frames", frames, (3,)), first=first), first)

    def _collect(self, token: BatchToken, *, own: bool) -> dict[str, Any]:
        if not isinstance(token, BatchToken):
            raise TypeError(f"token is a {type(token).__name__}, and must be what submit_batch returned")
        collected: dict[str, Any] = self._call("collect", token=token._handle, first=token._first, own=own)
        self._searched += len(collected["counts"])
        self._check()
        return collected

    def collect_view(self, token: BatchToken) -> BatchView:
        """Wait for a batch, and return its clusters without a copy."""
        return BatchView(self._collect(token, own=False), self._record)

    def collect(self, token: BatchToken) -> list[ClusterVector]:
        """Wait for a batch, and return the clusters of each frame."""
        return vectors_of(self._collect(token, own=True), self._record)

    @property
    def batch_chunk(self) -> int:
        """The frames in each chunk of `find_clusters_batched`, or 0 for about 20 MB. It changes no result."""
        return self._chunk

    @batch_chunk.setter
    def batch_chunk(self, frames: int) -> None:
        with self._lock:
            self._call("set_chunk", frames=_at_least(0, "batch_chunk", frames))
            self._chunk = int(frames)

    def chunk_size_for(self, n_frames: int) -> int:
        """Return the length of the chunks into which so many frames on the host are cut."""
        return min(int(self._call("chunk")), _at_least(0, "n_frames", n_frames))

    def reserve_output_slots(self, n_frames: int) -> None:
        """Allocate now for batches of so many frames, with `max_clusters_per_frame` each. It sets no limit."""
        self._call("reserve", frames=_at_least(0, "n_frames", n_frames), clusters=self._expected)

    def kernel_timing_enabled(self) -> bool:
        return self._timed

    def avg_kernel_time_ms(self) -> float:
        """Return the kernels' time for a frame, or NaN without `time_kernels` or before the first frame."""
        frames, seconds = self._call("timing") if self._timed else (0, 0)
        return 1e3 * seconds / frames if frames else math.nan

    def reset_timers(self) -> None:
        if self._timed:
            self._call("reset_timing")

    def _pin(self, array: Any) -> Handle:
        if not (isinstance(array, np.ndarray) and array.flags.c_contiguous):
            raise ValueError("only a C-contiguous NumPy array can be pinned")
        pinned: Handle = self._call("pin", array=lend("array", array.reshape(-1).view(np.uint8)))
        return pinned

    def register_input_buffer(self, array: Any) -> None:
        """Pin and keep `array` in place of the last one registered, so that its slices upload at full speed."""
        self.unregister_input_buffer()
        self._registered = None if on_gpu(array) else self._pin(array)

    def unregister_input_buffer(self) -> None:
        self._registered = None

    def pin_buffer(self, array: Any) -> None:
        """Pin and keep `array`, beside any others, until `unpin_buffer`."""
        if not on_gpu(array):
            pinned = self._pin(array)
            self._pinned.setdefault(array.ctypes.data, pinned)

    def unpin_buffer(self, array: Any) -> None:
        if not on_gpu(array) and self._pinned.pop(np.asarray(array).ctypes.data, None) is None:
            raise ValueError("the array was not pinned with this finder's pin_buffer")

    def close(self) -> None:
        """Give any warning that is still due, and free the finder and its pins. Its results stay valid."""
        try:
            super().close()
        finally:
            self._registered, self._pinned = None, {}


def find_cluster_views_batched_iter(
    cf: ClusterFinderCUDA, frames: Any, first_frame: int = 0, chunk: int | None = None
) -> Generator[BatchView, None, None]:
    """Search a stack in chunks that overlap, and yield a view of each, which is released when the loop moves on.

    Leaving the loop early drops the chunks in flight, which have already moved the pedestal.
    """
    return cf._views(cf._lend("frames", frames, (3,)), first_frame, _at_least(0, "chunk", chunk or 0))
