"""Simulated frames, to try the package without a detector."""

from collections.abc import Iterable, Mapping
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import lend_output
from photonflow._native import call, finite, integer

Frames = NDArray[np.uint16]
Sample = Literal["none", "edge", "bars", "both"]
Lines = str | float | Iterable[str | float]


@overload
def simulate(
    *,
    darks: int = ...,
    frames: int = ...,
    rows: int = ...,
    cols: int = ...,
    occupancy: float | None = ...,
    drift: float | None = ...,
    seed: int | None = ...,
    sample: Sample | None = ...,
    gain_spread: float | None = ...,
    line: Lines | None = ...,
    flats: None = ...,
) -> tuple[Frames, Frames]: ...


@overload
def simulate(
    *,
    darks: int = ...,
    frames: int = ...,
    rows: int = ...,
    cols: int = ...,
    occupancy: float | None = ...,
    drift: float | None = ...,
    seed: int | None = ...,
    sample: Sample | None = ...,
    gain_spread: float | None = ...,
    line: Lines | None = ...,
    flats: int,
) -> tuple[Frames, Frames, Frames]: ...


def simulate(
    *,
    darks: int = 200,
    frames: int = 200,
    rows: int = 400,
    cols: int = 400,
    occupancy: float | None = None,
    drift: float | None = None,
    seed: int | None = None,
    sample: Sample | None = None,
    gain_spread: float | None = None,
    line: Lines | None = None,
    flats: int | None = None,
) -> tuple[Frames, ...]:
    """Return `(dark, data)`, or with `flats` `(dark, data, flat)`: the frames that `photonflow simulate` writes.

    `occupancy` is the mean number of photons in a pixel and frame, and `drift` the amplitude in ADU of the pedestal's
    slow drift. None is the command's default. The pedestal is 4655 ADU, with 45 ADU of noise.

    `line` is an energy in keV, an element for its Kα, a list of those, or a dict of their weights such as
    `{"Fe": 1, "Cu": 3}`. The default is copper's Kα, at 1200 ADU, with its Kβ. `gain_spread` is the relative rms of the
    pixels' gains. `sample` puts a slanted edge, fine bars or both into the data. `flats` is the number of frames in a
    flat field of the same detector, with no sample and other photons.
    """
    lengths = {"dark": darks, "data": frames}
    if flats is not None:
        lengths["flat"] = flats
    runs = {name: np.empty((length, rows, cols), np.uint16) for name, length in lengths.items()}
    call(
        "simulate",
        on_wait=None,
        rows=rows,
        cols=cols,
        occupancy=None if occupancy is None else finite("occupancy", occupancy),
        drift=None if drift is None else finite("drift", drift),
        seed=integer("seed", seed),
        settings={
            "sample": sample,
            "gain_spread": None if gain_spread is None else finite("gain_spread", gain_spread),
            "line": None if line is None else _as_flag(line),
        },
        **{name: lend_output(name, run) for name, run in runs.items()},
    )
    return tuple(runs.values())


def _as_flag(lines: Lines) -> str:
    """Return the lines as the command's `--line` takes them."""
    if isinstance(lines, Mapping):
        return ",".join(f"{line}:{weight}" for line, weight in lines.items())
    if isinstance(lines, Iterable) and not isinstance(lines, str):
        return ",".join(map(str, lines))
    return str(lines)
