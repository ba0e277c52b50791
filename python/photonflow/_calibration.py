"""aare's functions for JUNGFRAU's three gains, on stacks of raw frames in memory."""

import operator
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonflow._arrays import host_array, lend, lend_output
from photonflow._native import Error, call

_MODULE = 512, 1024
_STEP = 64 << 20  # the pixels in one call of the library, so that Ctrl-C is seen


def load_calibration(fname: str | bytes | os.PathLike[str], hg0: bool = False) -> NDArray[np.float64]:
    """Return a module's gains for G0, G1 and G2 from its .bin file. With `hg0`, those for HG0 take G0's place."""
    path, plane = os.fsdecode(fname), _MODULE[0] * _MODULE[1]
    planes, size = 4 if hg0 else 3, os.path.getsize(fname)
    if size < 8 * plane * planes:
        raise Error(f"{path}: {size} bytes, and {planes} planes of 512×1024 float64 gains take {8 * plane * planes}")
    gains = np.fromfile(path, "<f8", planes * plane).reshape(planes, *_MODULE)
    return gains[[3, 1, 2]] if hg0 else gains


def _stack(raw_data: ArrayLike) -> NDArray[np.uint16]:
    frames = host_array("raw_data", raw_data, np.uint16)
    if frames.ndim != 3 or 0 in frames.shape[1:]:
        raise ValueError(f"raw_data: the shape is {frames.shape}, and must be (frames, rows, cols)")
    return frames


def _steps(frames: NDArray[np.uint16]) -> Iterator[slice]:
    length = max(_STEP // (frames.shape[1] * frames.shape[2]), 1)
    return (slice(first, first + length) for first in range(0, len(frames), length))


def _threads(n_threads: int) -> int:
    if operator.index(n_threads) < 1:
        raise ValueError(f"n_threads is {n_threads}, and must be at least 1")
    return int(n_threads)


def apply_calibration(raw_data: ArrayLike, *, pd: ArrayLike, cal: ArrayLike, n_threads: int = 4) -> NDArray[Any]:
    """Return (ADC - pd) / cal for each pixel, by the gain that it was read in.

    The maps have the shape (3, rows, cols), or (rows, cols) for G0 alone; a pixel in another gain then gives 0.
    The result is float32 if both maps are, and otherwise float64. Saturated and lost pixels get no mark.
    """
    frames, pd, cal = _stack(raw_data), host_array("pd", pd), host_array("cal", cal)
    shape, threads = frames.shape[1:], _threads(n_threads)
    if pd.shape != cal.shape or pd.shape not in (shape, (3, *shape)):
        raise ValueError(f"pd has the shape {pd.shape} and cal {cal.shape}; both must have {(3, *shape)} or {shape}")
    energies = np.empty(frames.shape, np.float32 if pd.dtype == cal.dtype == np.float32 else np.float64)
    maps: dict[str, Any] = {"pd": lend("pd", pd, energies.dtype), "cal": lend("cal", cal, energies.dtype)}
    for step in _steps(frames):
        part, into = lend("raw_data", frames[step]), lend_output("into", energies[step])
        call("calibration.apply", frames=part, into=into, pixels=shape[0] * shape[1], threads=threads, **maps)
    return energies


def _tally(raw_data: ArrayLike, n_threads: int) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return the number of readings, and the sum of their ADC values, by gain and pixel."""
    frames, threads = _stack(raw_data), _threads(n_threads)
    tallies = np.zeros((3, *frames.shape[1:], 2), np.uint64)
    for step in _steps(frames):
        part = lend("raw_data", frames[step])
        call("calibration.tally", frames=part, tallies=lend_output("tallies", tallies), threads=threads)
    return tallies[..., 0], tallies[..., 1]


def calculate_pedestal(raw_data: ArrayLike, n_threads: int = 4) -> NDArray[np.float64]:
    """Return each pixel's mean ADC in G0, G1 and G2. It is 0 for a gain that the pixel was never read in."""
    counts, sums = _tally(raw_data, n_threads)
    means: NDArray[np.float64] = sums / np.maximum(counts, 1)
    return means


def calculate_pedestal_float(raw_data: ArrayLike, n_threads: int = 4) -> NDArray[np.float32]:
    """`calculate_pedestal` in float32."""
    return calculate_pedestal(raw_data, n_threads).astype(np.float32)


def calculate_pedestal_g0(raw_data: ArrayLike, n_threads: int = 4) -> NDArray[np.float64]:
    """`calculate_pedestal` for G0 alone."""
    return np.array(calculate_pedestal(raw_data, n_threads)[0])


def calculate_pedestal_g0_float(raw_data: ArrayLike, n_threads: int = 4) -> NDArray[np.float32]:
    """`calculate_pedestal` for G0 alone, in float32."""
    return calculate_pedestal_g0(raw_data, n_threads).astype(np.float32)


def count_switching_pixels(raw_data: ArrayLike, *, n_threads: int = 4) -> NDArray[np.int32]:
    """Return how often each pixel was read in G1 or G2."""
    counts, _ = _tally(raw_data, n_threads)
    return host_array("the counts", counts[1] + counts[2], np.int32)
