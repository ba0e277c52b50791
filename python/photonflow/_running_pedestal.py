"""aare's `Pedestal` and `FastPedestal`: a running mean and noise for each pixel, apart from any finder."""

import copy
import operator
import os
import threading
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photonflow._arrays import host_array, lend, lend_output
from photonflow._file import File
from photonflow._native import Error, call

_Self = TypeVar("_Self", bound="_Running")
_Fast = TypeVar("_Fast", bound="FastPedestal_d")
_Path = str | bytes | os.PathLike[str]

_READ_BYTES = 16 << 20


def _count(name: str, value: int) -> int:
    """Return a positive integer. The types of the errors are aare's."""
    if not 0 <= operator.index(value) < 1 << 32:
        raise TypeError(f"{name} is {value}, and must be a 32-bit count")
    if value == 0:
        raise Error(f"{name} is 0, and must be at least 1")
    return int(value)


class _Running:
    """What the two pedestals share. NumPy takes one for its mean, as in `frame - pedestal`."""

    _dtype = "float64"

    def __init__(self, rows: int, cols: int, n_samples: int = 1000) -> None:
        shape = _count("rows", rows), _count("cols", cols)
        self._window = _count("n_samples", n_samples)
        self._moments = np.zeros((*shape, 3))  # the count, the sum, and the sum of squares
        self._mean: NDArray[Any] = np.zeros(shape, self._dtype)
        self._lock = threading.RLock()

    def _image(self, name: str, given: Any, dtype: DTypeLike) -> NDArray[Any]:
        image = np.asanyarray(given)
        if image.ndim != 2 or not image.flags.c_contiguous:
            raise ValueError(f"{name} must be a C-contiguous 2-D array; np.ascontiguousarray makes one of a view")
        if image.shape != self._mean.shape:
            raise Error(f"{name} shape does not match pedestal shape: {image.shape} and {self._mean.shape}")
        return host_array(name, image, dtype)

    def _push(self, frames: NDArray[np.uint16], threshold: NDArray[Any] | None = None) -> None:
        with self._lock:
            call(
                "pedestal.push",
                window=self._window,
                frames=lend("frame", frames, np.uint16),
                threshold=None if threshold is None else lend("threshold", threshold),
                moments=lend_output("moments", self._moments),
                mean=lend_output("mean", self._mean),
            )

    def _need_ready(self) -> None:
        pass

    @property
    def rows(self) -> int:
        return int(self._mean.shape[0])

    @property
    def cols(self) -> int:
        return int(self._mean.shape[1])

    @property
    def n_samples(self) -> int:
        """The values that are averaged exactly. Each later one has the weight 1 / n_samples."""
        return self._window

    def view(self) -> NDArray[Any]:
        """Return a read-only view of the mean, which follows later frames."""
        self._need_ready()
        view = self._mean.view()
        view.flags.writeable = False
        return view

    def mean(self) -> NDArray[Any]:
        """Return a copy of the mean."""
        with self._lock:
            return self.view().copy()

    def std(self) -> NDArray[Any]:
        """Return the standard deviation, as that of a whole population."""
        with self._lock:
            self._need_ready()
            counts, sums, squares = np.moveaxis(self._moments, 2, 0)
            counts = np.maximum(counts, 1)
            variance = squares / counts - (sums / counts) ** 2
        noise: NDArray[Any] = np.sqrt(np.maximum(variance, 0)).astype(self._dtype)
        return noise

    def clear(self) -> None:
        """Forget all frames."""
        with self._lock:
            self._moments.fill(0)
            self._mean.fill(0)

    def clone(self: _Self) -> _Self:
        """Return an independent copy."""
        return copy.copy(self)

    def __getstate__(self) -> tuple[int, NDArray[Any], NDArray[Any]]:
        with self._lock:
            return self._window, self._moments.copy(), self._mean.copy()

    def __setstate__(self, state: tuple[int, NDArray[Any], NDArray[Any]]) -> None:
        self._window, self._moments, self._mean = state
        self._lock = threading.RLock()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        mean = self.view()
        if copy is False and dtype not in (None, mean.dtype):
            raise ValueError("another dtype needs a copy")
        return mean.astype(mean.dtype if dtype is None else dtype, copy=bool(copy))


class Pedestal_d(_Running):
    """A running pedestal in float64, which is usable from its first frame. A pixel with no value reads 0."""

    def push(self, frame: Any) -> None:
        """Add a frame."""
        self._push(self._image("Frame", frame, np.uint16))

    def push_with_threshold(self, frame: Any, threshold: Any) -> None:
        """Add the pixels of a frame that are nearer to their mean than their `threshold`, an image."""
        self._push(self._image("Frame", frame, np.uint16), self._image("Threshold", threshold, self._dtype))


class Pedestal_f(Pedestal_d):
    """`Pedestal_d` with its mean and noise in float32."""

    _dtype = "float32"


class Pedestal_i16(Pedestal_d):
    """`Pedestal_d` with its mean and noise cut to int16. It refuses values above 32767."""

    _dtype = "int16"


class FastPedestal_d(_Running):
    """A running pedestal in float64, which is usable once `add_init_frame` has had `n_samples` frames."""

    @property
    def cur_samples(self) -> int:
        """The frames that `add_init_frame` has had."""
        return int(self._moments[0, 0, 0])

    @property
    def ready(self) -> bool:
        return self.cur_samples == self._window

    def _need_ready(self) -> None:
        if not self.ready:
            raise Error(
                f"the pedestal is not ready: add_init_frame has had {self.cur_samples} of {self._window} frames"
            )

    def add_init_frame(self, frame: Any) -> None:
        """Add one of the first `n_samples` frames."""
        with self._lock:
            if self.ready:
                raise Error(f"the pedestal already has its first {self._window} frames; add more with push_ema")
            self._push(self._image("Frame", frame, np.uint16))

    def push_ema(self, frame: Any) -> None:
        """Add a later frame, with the weight 1 / n_samples."""
        with self._lock:
            self._need_ready()
            self._push(self._image("Frame", frame, np.uint16))

    @classmethod
    def from_file(cls: type[_Fast], filename: _Path, n_samples: int = 1000, skip_first: int = 0) -> _Fast:
        """Return the pedestal of all complete frames of a run, from position `skip_first` on."""
        with File(filename, skip_incomplete=True) as file:
            pedestal = cls(file.rows, file.cols, n_samples)
            if skip_first + n_samples <= len(file):
                file.seek(skip_first)
                while len(frames := file._next(max(_READ_BYTES // file.bytes_per_frame, 1))):
                    pedestal._push(frames)
            if not pedestal.ready:
                raise Error(f"{file._path}: less frames than n_samples, {n_samples}, are complete from {skip_first} on")
        return pedestal


class FastPedestal_f(FastPedestal_d):
    """`FastPedestal_d` with its mean and noise in float32."""

    _dtype = "float32"


class FastPedestal_i16(FastPedestal_d):
    """`FastPedestal_d` with its mean and noise cut to int16. It refuses values above 32767."""

    _dtype = "int16"


def _typed(name: str, dtype: DTypeLike, *classes: type[_Self]) -> type[_Self]:
    for cls in classes:
        if cls._dtype == np.dtype(dtype).name:
            return cls
    raise ValueError(f"Unsupported dtype for {name}: {np.dtype(dtype)}; it must be float64, float32 or int16")


def Pedestal(rows: int, cols: int, n_samples: int = 1000, dtype: DTypeLike = np.float64) -> Pedestal_d:
    """Return an empty `Pedestal_d`, `Pedestal_f` or `Pedestal_i16`."""
    return _typed("Pedestal", dtype, Pedestal_d, Pedestal_f, Pedestal_i16)(rows, cols, n_samples)


class _FastPedestalFactory:
    """Makes a `FastPedestal_d`, `FastPedestal_f` or `FastPedestal_i16`: an empty one, or one from a file."""

    def _class(self, dtype: DTypeLike) -> type[FastPedestal_d]:
        return _typed("FastPedestal", dtype, FastPedestal_d, FastPedestal_f, FastPedestal_i16)

    def __call__(self, rows: int, cols: int, n_samples: int = 1000, dtype: DTypeLike = np.float64) -> FastPedestal_d:
        return self._class(dtype)(rows, cols, n_samples)

    def from_file(
        self, filename: _Path, n_samples: int = 1000, skip_first: int = 0, dtype: DTypeLike = np.float64
    ) -> FastPedestal_d:
        """Return the pedestal of all complete frames of a run, from position `skip_first` on."""
        return self._class(dtype).from_file(filename, n_samples, skip_first)


FastPedestal = _FastPedestalFactory()
