"""Simulated frames, to try the package without a detector."""

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import lend_output
from photonflow._native import call, finite


def simulate(
    *,
    darks: int = 200,
    frames: int = 200,
    rows: int = 400,
    cols: int = 400,
    occupancy: float | None = None,
    drift: float | None = None,
    seed: int | None = None,
) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """Return `(dark, data)`: the frames of copper fluorescence that `photonflow simulate` writes.

    `occupancy` is the mean number of photons in a pixel and frame, and `drift` the amplitude in ADU of the pedestal's
    slow drift. None is the command's default. Kα is at 1200 ADU, over a pedestal of 4655 ADU with 45 ADU of noise.
    """
    dark, data = np.empty((darks, rows, cols), np.uint16), np.empty((frames, rows, cols), np.uint16)
    call(
        "simulate",
        dark=lend_output("dark", dark),
        data=lend_output("data", data),
        rows=rows,
        cols=cols,
        occupancy=None if occupancy is None else finite("occupancy", occupancy),
        drift=None if drift is None else finite("drift", drift),
        seed=seed,
    )
    return dark, data
