"""One histogram for each pixel, with aare's names. docs/histogram.md defines the counts."""

import math
import operator
import os
import threading
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photonflow._arrays import DeviceArray, lend, lend_mask, lend_output, on_gpu
from photonflow._native import Error, Handle, Lent, call, finite, integer, library, warn_once
from photonflow._uhi import Axis, Counts, Plottable, pixel_axes

_Self = TypeVar("_Self", bound="_Histogram")
_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_FEW = 8 << 20  # values that are taken before Ctrl-C is missed


class _Histogram(Plottable):
    def __init__(
        self,
        shape: tuple[int, int, int],
        limits: tuple[float, float],
        dtype: DTypeLike | None,
        count_type: DTypeLike,
        mask: Any,
        device: str,
        threads: int,
        **settings: Any,
    ) -> None:
        rows, cols, bins = self._shape = tuple(map(operator.index, shape))
        lo, hi = finite("xmin", limits[0]), finite("xmax", limits[1])
        self._axis, self._values_type = Axis(bins, lo, hi, "ADU"), np.dtype(count_type)
        self._count_type = np.dtype(np.uint32) if self._values_type.kind == "f" else self._values_type
        self._device: str = call("device.open", device=device)["id"]
        self._settings: dict[str, Any] = settings | {"rows": rows, "cols": cols, "bins": bins, "range": (lo, hi)}
        self._settings |= {"counts": self._count_type.name, "device": self._device}
        self._settings["threads"] = operator.index(threads) if self._device == "cpu" else 0
        if mask is not None:
            self._settings["mask"] = lend_mask(mask, (rows, cols))
        self._dtype = None if dtype is None else np.dtype(dtype).name
        self._lock, self._closed = threading.RLock(), False
        self._pins: dict[str, Handle] = {}
        self._warned: set[str] = set()
        self._open(self._dtype or "float64")

    def _open(self, dtype: str) -> None:
        self._handle: Handle = call("histogram.new", dtype=dtype, **self._settings)
        if self._closed:  # another thread has closed the handle that this one replaces
            self._handle.close()

    def _call(self, name: str, **args: Any) -> Any:
        if self._dtype is None:  # the first fill may replace the handle
            library()  # after a fork this raises, where the lock might hang
            with self._lock:
                return call(f"histogram.{name}", histogram=self._handle, **args)
        return call(f"histogram.{name}", histogram=self._handle, **args)

    def _lend(self, frames: Any, dtype: str | None) -> Lent:
        lent = lend("frames", frames, dtype)
        if len(lent.shape) not in (2, 3) or lent.shape[-2:] != self._shape[:2]:
            raise ValueError(f"frames: the shape is {lent.shape}, and must be {self._shape[:2]} or a stack of those")
        return lent

    def _choose_type(self, frames: Any) -> None:
        lent = self._lend(frames, None)
        dtype = lent.dtype if lent.dtype in ("uint16", "float32") else "float64"
        self._lend(frames, dtype)  # frames that are refused choose nothing
        with self._lock:
            if self._dtype is None and dtype != "float64" and not self._closed:
                self._handle.close()  # there may be no room for two
                try:
                    self._open(dtype)
                except BaseException:
                    self._open("float64")
                    raise
            self._dtype = self._dtype or dtype

    def fill_async(self, image: Any) -> None:
        """Add one frame, or a stack of shape (n, rows, cols), from the host or a GPU. Stacks are faster.

        The caller may rewrite the array at once, unless it is pinned or on the GPU: those are read later, and must
        not change before `flush`. After Ctrl-C, `n_frames` tells how much of a stack was taken.
        """
        if self._dtype is None:
            self._choose_type(image)
        frames = self._lend(image, self._dtype)
        self._call("fill_few" if math.prod(frames.shape) <= _FEW else "fill", frames=frames)

    def fill_histogram(self, frames: Any) -> None:
        """`fill_async`, under its name in aare's GPU classes."""
        self.fill_async(frames)

    def flush(self) -> None:
        """Wait until every frame so far is counted, and warn of suspect ones."""
        warn_once(self._call("flush"), self._warned)

    def values(self, out: Any = None) -> Any:
        """Flush, and return a copy of the counts, of shape (rows, cols, n_bins).

        With `out`, on the host or a GPU, they go there. Its type is that of the result, or that of `device_values`.
        """
        self.flush()
        if out is None:
            counts = np.empty(self._shape, self._count_type)
            self._call("values", out=lend_output("out", counts))
            return counts.astype(self._values_type, copy=False)
        room = lend_output("out", out)
        if room.shape != self._shape:
            raise ValueError(f"out: its shape is {room.shape}, and must be {self._shape}")
        if room.dtype == self._count_type.name:
            self._call("values", out=room)
        elif room.dtype == self._values_type.name and not on_gpu(out):
            np.copyto(out, self.values(np.empty(self._shape, self._count_type)))
        else:
            raise TypeError(f"out: it is {room.dtype}, and the counts are {self._count_type}")
        return out

    def device_values(self) -> DeviceArray:
        """Flush, and return a copy of the counts that stays on the GPU. Floating-point counts come as uint32."""
        if self._device == "cpu":
            raise Error('the histogram is on the CPU: use values(), or make it with device="cuda"')
        self.flush()
        counts: DeviceArray = self._call("values")
        return counts

    def values_pixel(self, row: int, col: int) -> NDArray[Any]:
        """Flush, and return the counts of one pixel."""
        if operator.index(row) not in range(self.rows) or operator.index(col) not in range(self.cols):
            raise IndexError(f"row {row}, column {col} is not within {self.rows}×{self.cols} pixels")
        self.flush()
        counts: NDArray[Any] = self._call("pixel", row=row, col=col)[0, 0]
        return counts.astype(self._values_type)

    def pixel(self, row: int, col: int) -> Counts:
        """Return `values_pixel` with its axis, for plotting."""
        return Counts(self.values_pixel(row, col), (self._axis,))

    def spectrum(self) -> Counts:
        """Return the sum of all pixels' histograms, in uint64."""
        self.flush()
        return Counts(self._call("sum"), (self._axis,))

    def outside(self) -> dict[str, int]:
        """Flush, and return how many values fell in no bin: "below", "above" and "nan"."""
        self.flush()
        return dict(self._call("outside"))

    def _on_axis(self, name: str) -> NDArray[Any]:
        points: NDArray[Any] = self._call(name)
        return points

    def bin_edges(self) -> NDArray[Any]:
        """Return the n_bins + 1 edges."""
        return self._on_axis("edges")

    def bin_centers(self) -> NDArray[Any]:
        """Return the middle of each bin."""
        return self._on_axis("centers")

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*pixel_axes(*self._shape[:2]), self._axis)

    @property
    def rows(self) -> int:
        return self._shape[0]

    @property
    def cols(self) -> int:
        return self._shape[1]

    @property
    def n_bins(self) -> int:
        return self._shape[2]

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The type of the frames, or None while it is left to the first fill."""
        return None if self._dtype is None else np.dtype(self._dtype)

    @property
    def batch_size(self) -> int:
        """How many frames small fills collect before they are counted."""
        return int(self._call("batch"))

    @property
    def n_frames(self) -> int:
        """The number of frames filled."""
        return int(self._call("frames"))

    @property
    def device(self) -> str:
        """Where the counts are: "cpu" or "cuda:N"."""
        return self._device

    def reset(self) -> None:
        """Clear the counts. A pedestal stays."""
        self._call("reset")
        self._warned.clear()

    def _pin(self, name: str, array: Any) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name}: only a NumPy array can be pinned")
        lent = lend_output(name, array)
        self._unpin(name)
        self._pins[name] = self._call("pin", array=lent)

    def _unpin(self, name: str) -> None:
        if pin := self._pins.pop(name, None):
            pin.close()

    def register_input_buffer(self, frames: NDArray[Any]) -> None:
        """Pin an array in place of the last one, so that a GPU fills from any part of it at the speed of the link."""
        self._pin("frames", frames)

    def unregister_input_buffer(self) -> None:
        """Unpin it, once the GPU has read it."""
        self._unpin("frames")

    def register_output_buffer(self, out: NDArray[Any]) -> None:
        """Pin an array for `values(out=...)`, in place of the last one."""
        self._pin("out", out)

    def unregister_output_buffer(self) -> None:
        """Unpin it."""
        self._unpin("out")

    def close(self) -> None:
        """Free the counts now."""
        self._closed = True
        self._handle.close()
        self._unpin("frames")
        self._unpin("out")

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class PixelHistogram_d(_Histogram):
    """A histogram of each pixel's values, with `n_bins` equal bins over [xmin, xmax), and float64 counts.

    `n_threads` of 0 is all cores. `max_pending` has no effect: frames collect in a buffer of fixed size.
    `dtype` is that of the frames: uint16, float32 or float64, by default that of the first. Later frames are
    converted without loss or refused. Pixels where `mask` is not 0 are ignored.
    """

    _counts = "float64"

    def __init__(
        self,
        rows: int,
        cols: int,
        n_bins: int,
        xmin: float,
        xmax: float,
        n_threads: int = 1,
        max_pending: int = 16,
        *,
        dtype: DTypeLike | None = None,
        mask: Any = None,
        device: str = "cpu",
    ) -> None:
        super().__init__((rows, cols, n_bins), (xmin, xmax), dtype, self._counts, mask, device, n_threads)


class PixelHistogram_f(PixelHistogram_d):
    """`PixelHistogram` with float32 counts."""

    _counts = "float32"


class PixelHistogram_u8(PixelHistogram_d):
    """`PixelHistogram` with uint8 counts, which stop at their maximum."""

    _counts = "uint8"


class PixelHistogram_u16(PixelHistogram_d):
    """`PixelHistogram` with uint16 counts, which stop at their maximum."""

    _counts = "uint16"


class PixelHistogram_u32(PixelHistogram_d):
    """`PixelHistogram` with uint32 counts."""

    _counts = "uint32"


class PixelHistogram_u64(PixelHistogram_d):
    """`PixelHistogram` with uint64 counts."""

    _counts = "uint64"


PixelHistogram = PixelHistogram_d


class PixelHistogramCUDA(_Histogram):
    """`PixelHistogram` on a GPU. Small fills collect into batches of `batch_size` frames, by default about 160 MB."""

    def __init__(
        self,
        rows: int,
        cols: int,
        n_bins: int,
        xmin: float,
        xmax: float,
        dtype: DTypeLike | None = None,
        storage_dtype: DTypeLike = np.uint32,
        batch_size: int | None = None,
        *,
        mask: Any = None,
        device: str = "cuda",
    ) -> None:
        batch = integer("batch_size", batch_size)
        super().__init__((rows, cols, n_bins), (xmin, xmax), dtype, storage_dtype, mask, device, 0, batch=batch)


class PedestalTrackingPixelHistogram(_Histogram):
    """A histogram of each pixel's uint16 values less its pedestal.

    Push dark frames and call `update_mean` before the first fill. From then on, samples within `n_sigma` times the
    noise move the pedestal; 0 keeps it fixed. The other arguments are those of `PixelHistogram`.
    """

    def __init__(
        self,
        rows: int,
        cols: int,
        n_bins: int,
        xmin: float,
        xmax: float,
        n_threads: int = 1,
        max_pending: int = 16,
        n_sigma: float = 1.0,
        *,
        storage_dtype: DTypeLike = np.uint16,
        mask: Any = None,
        device: str = "cpu",
    ) -> None:
        self._n_sigma, self._trained = finite("n_sigma", n_sigma), False
        shape = rows, cols, n_bins
        super().__init__(shape, (xmin, xmax), np.uint16, storage_dtype, mask, device, n_threads, nsigma=self._n_sigma)

    def _on_axis(self, name: str) -> NDArray[Any]:
        return super()._on_axis(name).astype(np.float32)

    def _need_pedestal(self) -> None:
        if not self._trained:
            raise Error("there is no pedestal yet: push dark frames with push_pedestal_no_update, then update_mean")

    def _read(self, fname: _Path, max_frames: int, verbose: bool, darks: bool) -> None:
        path = os.fsdecode(fname)
        read = self._call("read", path=path, most=operator.index(max_frames), darks=darks)
        warn_once(read["warnings"], self._warned, path)
        if verbose:
            print(f"{path}: {read['frames']} frames")

    @property
    def n_sigma(self) -> float:
        """The cut for the samples that move the pedestal. A change counts from the next frame."""
        return self._n_sigma

    @n_sigma.setter
    def n_sigma(self, value: float) -> None:
        self._call("set_n_sigma", nsigma=finite("n_sigma", value))
        self._n_sigma = float(value)

    def push_pedestal_no_update(self, frame: Any) -> None:
        """Add one dark frame, or a stack. It has no effect before `update_mean`."""
        self._call("train", frames=self._lend(frame, "uint16"))

    def update_mean(self) -> None:
        """Start tracking from the mean and the noise of the dark frames so far, at least 2. The counts stay.

        With no new dark frame since the last call, tracking goes on as it was.
        """
        self._call("use_darks")
        self._trained = True

    def pedestal_mean(self) -> NDArray[np.float64]:
        """Flush, and return the pedestal that the next frame will have subtracted."""
        self._need_pedestal()
        mean: NDArray[np.float64] = self._call("mean")
        return mean

    def process_pedestal_file(self, fname: _Path, max_frames: int = -1, verbose: bool = False) -> None:
        """Push the complete frames of a dark run, and update the mean."""
        self._read(fname, max_frames, verbose, darks=True)
        self.update_mean()

    def fill_async(self, image: Any) -> None:
        self._need_pedestal()
        super().fill_async(image)

    def fill_from_file(
        self,
        fname: _Path,
        max_frames: int = -1,
        verbose: bool = False,
        reader_threads: int = 2,
        reader_chunk_size: int = 4,
    ) -> None:
        """Fill from the complete frames of a run. The last two arguments have no effect."""
        self._need_pedestal()
        self._read(fname, max_frames, verbose, darks=False)
        self.flush()
