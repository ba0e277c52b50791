"""Simulated frames, to try the package without a detector."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import lend_output
from photonflow._native import call, finite, integer

Frames = NDArray[np.uint16]
Sample = Literal["none", "edge", "bars", "both"]
Lines = str | float | Iterable[str | float]
Area = tuple[int, int, int, int]


class Simulation(NamedTuple):
    """What `simulate` returns with gain switching."""

    dark: Frames
    """The dark frames of G0, then those of G1, and then those of G2."""
    data: Frames
    gain: NDArray[np.float64]
    """The gains in ADU/keV, of shape (3, rows, cols)."""
    photons: Frames
    """The true count of each pixel in each data frame."""


@overload
def simulate(
    *,
    gain_switching: Literal[True],
    darks: int = ...,
    frames: int = ...,
    rows: int = ...,
    cols: int = ...,
    seed: int | None = ...,
    photon_energy: float | None = ...,
    flux: float | None = ...,
) -> Simulation: ...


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
    common_mode: float | tuple[float, str] | None = ...,
    step: tuple[float, int] | None = ...,
    ramp: float | None = ...,
    region: Area | None = ...,
    jumps: tuple[float, float, int] | None = ...,
    spot: Area | None = ...,
    spot_occupancy: float | None = ...,
    lit_darks: bool = ...,
    negative: bool = ...,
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
    common_mode: float | tuple[float, str] | None = ...,
    step: tuple[float, int] | None = ...,
    ramp: float | None = ...,
    region: Area | None = ...,
    jumps: tuple[float, float, int] | None = ...,
    spot: Area | None = ...,
    spot_occupancy: float | None = ...,
    lit_darks: bool = ...,
    negative: bool = ...,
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
    common_mode: float | tuple[float, str] | None = None,
    step: tuple[float, int] | None = None,
    ramp: float | None = None,
    region: Area | None = None,
    jumps: tuple[float, float, int] | None = None,
    spot: Area | None = None,
    spot_occupancy: float | None = None,
    lit_darks: bool = False,
    negative: bool = False,
    flats: int | None = None,
    gain_switching: bool = False,
    photon_energy: float | None = None,
    flux: float | None = None,
) -> tuple[NDArray[Any], ...]:
    """Return `(dark, data)`, or with `flats` `(dark, data, flat)`: the frames that `photonflow simulate` writes.

    `occupancy` is the mean number of photons in a pixel and frame, and `drift` the amplitude in ADU of the pedestal's
    slow drift. None is the command's default. The pedestal is 4655 ADU, with 45 ADU of noise.

    `line` is an energy in keV, an element for its Kα, a list of those, or a dict of their weights such as
    `{"Fe": 1, "Cu": 3}`. The default is copper's Kα, at 1200 ADU, with its Kβ. `gain_spread` is the relative rms of the
    pixels' gains. `sample` puts a slanted edge, fine bars or both into the data. `flats` is the number of frames in a
    flat field of the same detector, with no sample and other photons.

    The rest are the faults of an unsteady detector. `common_mode` is an rms in ADU, or that and a shape, as in
    `(25, "rows")`. `step` is (ADU, frame), `ramp` is in ADU per 1000 frames, and `jumps` is (share of the pixels, ADU,
    frame). `region`, which confines the step and the ramp, and `spot` are (x0, x1, y0, y1).

    `gain_switching` returns `(dark, data, gain, photons)` for `correct`: a JUNGFRAU under powder
    rings, with `darks` frames in each gain. `photon_energy` is in keV, by default 12.4. `flux` is
    the mean number of photons in a pixel and frame, by default 1.
    """
    faults = {"common_mode": common_mode, "step": step, "ramp": ramp, "jumps": jumps, "spot_occupancy": spot_occupancy}
    lengths = {"dark": darks, "data": frames}
    if flats is not None:
        lengths["flat"] = flats
    if gain_switching:
        lengths.update(dark=3 * darks, photons=frames)
    runs: dict[str, NDArray[Any]] = {
        name: np.empty((length, rows, cols), np.uint16) for name, length in lengths.items()
    }
    lent = dict(runs)
    if gain_switching:
        lent["gain"] = np.empty((3, rows, cols))
        lent["dark_g0"], lent["dark_g1"], lent["dark_g2"] = np.split(lent.pop("dark"), 3)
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
            **{name: _with_colons(value) for name, value in faults.items()},
            "region": region,
            "spot": spot,
            "lit_darks": lit_darks,
            "negative": negative,
            "gain_switching": gain_switching,
            "photon_energy": None if photon_energy is None else finite("photon_energy", photon_energy),
            "flux": None if flux is None else finite("flux", flux),
        },
        **{name: lend_output(name, run) for name, run in lent.items()},
    )
    if gain_switching:
        return Simulation(runs["dark"], runs["data"], lent["gain"], runs["photons"])
    return tuple(runs.values())


def _with_colons(value: object) -> str | None:
    if isinstance(value, (tuple, list)):
        return ":".join(map(str, value))
    return None if value is None else str(value)


def _as_flag(lines: Lines) -> str:
    """Return the lines as the command's `--line` takes them."""
    if isinstance(lines, Mapping):
        return ",".join(f"{line}:{weight}" for line, weight in lines.items())
    if isinstance(lines, Iterable) and not isinstance(lines, str):
        return ",".join(map(str, lines))
    return str(lines)
