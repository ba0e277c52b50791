"""`calibrate` and `eta`: the commands of those names, which learn from a flat field."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow import _job
from photonflow._job import Path
from photonflow._native import DataWarning
from photonflow._plotting import pyplot
from photonflow._results import Spectrum, adopt
from photonflow._summary import Lines, Summarized


@dataclass(frozen=True, eq=False)
class Calibration(Summarized):
    """The result of `calibrate`. Pass it to `eta` and `find` as their `gain`."""

    gain: NDArray[np.float64] = field(repr=False)
    """Each pixel's gain, in ADU/keV."""
    photons: NDArray[np.int64] = field(repr=False)
    """Each pixel's photons in the line."""
    calibrated: NDArray[np.bool_] = field(repr=False)
    """False for a pixel with too few photons, which has the common gain."""
    before: Spectrum = field(repr=False)
    after: Spectrum = field(repr=False)
    """The flat field's spectrum in keV: with one gain for all pixels, and with the map."""
    stats: dict[str, Any] = field(repr=False)
    """The summary that `photonflow calibrate --json` prints."""
    warnings: tuple[DataWarning, ...]
    _lines: Lines = ()

    def plot(self) -> Any:
        """Draw the spectrum before and after, and the gain map, and return their two axes."""
        figure, (left, right) = pyplot().subplots(1, 2, figsize=(11, 4.4), layout="constrained")
        self.before.plot(left, label="before")
        self.after.plot(left, label="after")
        left.legend(loc="lower center")
        shown = np.where(self.calibrated, self.gain, np.nan)
        lowest, highest = np.nanpercentile(shown, [0.5, 99.5])
        figure.colorbar(right.imshow(shown, vmin=lowest, vmax=highest), ax=right, label="Gain (ADU/keV)", extend="both")
        right.set(xlabel="Column (x)", ylabel="Row (y)")
        return left, right

    def __repr__(self) -> str:
        told, codes = self.stats["gain"], "".join(f", {w.code}" for w in self.warnings)
        widths = f"FWHM {told['fwhm_before']:.3g} keV before and {told['fwhm_after']:.3g} after"
        return f"<Calibration: {told['mean']:.4g} ADU/keV ± {told['spread']:.1%}, {widths}{codes}>"


@dataclass(frozen=True, eq=False)
class EtaTables(Summarized):
    """The result of `eta`. Pass it to `find` as its `eta`."""

    _archive: dict[str, NDArray[Any]] = field(repr=False)
    stats: dict[str, Any] = field(repr=False)
    """The summary that `photonflow eta --json` prints."""
    warnings: tuple[DataWarning, ...]
    _lines: Lines = ()

    @property
    def counts(self) -> NDArray[np.uint64]:
        """The flat field's photons by window, raw offset in x, and raw offset in y: (windows, 512, 512)."""
        return self._archive["counts"]

    @property
    def windows(self) -> NDArray[np.float64]:
        """The low and the high energy of each table. One for all energies has infinite ends."""
        return self._archive["windows"]

    def plot(self) -> Any:
        """Draw where each window's raw offsets fall within a pixel, and return the axes."""
        n, unit = len(self.counts), self.stats["eta"]["unit"]
        figure, (axes,) = pyplot().subplots(1, n, figsize=(5 * n, 4.2), layout="constrained", squeeze=False)
        for ax, counts, (lo, hi) in zip(axes, self.counts, self.windows, strict=True):
            coarse = counts.reshape(64, 8, 64, 8).sum((1, 3))  # 512 bins a side would show only the noise
            figure.colorbar(ax.imshow(coarse.T, extent=(0, 1, 1, 0)), ax=ax, label="Photons")
            title = f"{lo:g} to {hi:g} {unit}" if np.isfinite(lo) else "All energies"
            ax.set(xlabel="Raw offset in x", ylabel="Raw offset in y", title=title)
        return tuple(axes)

    def __repr__(self) -> str:
        told, codes = self.stats["eta"], "".join(f", {w.code}" for w in self.warnings)
        return f"<EtaTables: {sum(told['photons'])} photons, good for a zoom of up to {told['good_zoom']}{codes}>"


def calibrate(
    flat: Any,
    dark: Any = None,
    *,
    line: float | str,
    output: Path | None = None,
    plot: Path | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Calibration:
    """Find each pixel's gain from a flat field with one dominant line, given in keV or as an element such as "Cu".

    `flat` is what `find` takes as its data, or a list of such runs. `settings` are those of `find` that decide the
    clusters, and `isolated`. `output` names the .npz file to write, and `plot` a picture.
    """
    settings |= {"dark": dark, "line": line, "output": output, "plot": plot}
    summary, results, lines = _run("calibrate", flat, settings, progress)
    arrays = results["gain"]
    maps = arrays["gain"], arrays["photons"], arrays["calibrated"]
    return Calibration(*maps, results["before"], results["after"], summary, _job.warn(summary["warnings"], 1), lines)


def eta(
    flat: Any,
    dark: Any = None,
    *,
    gain: Any = None,
    energy: tuple[float, float] | Sequence[tuple[float, float]] | None = None,
    output: Path | None = None,
    plot: Path | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> EtaTables:
    """Make the tables that place a photon within its pixel, from a flat field: one for each window of `energy`.

    `flat` is what `find` takes as its data, or a list of such runs. `gain`, `energy` and `settings` are those of
    `find`. `output` names the .npz file to write, and `plot` a picture.
    """
    settings |= {"dark": dark, "gain": gain, "energy": energy, "output": output, "plot": plot}
    summary, results, lines = _run("eta", flat, settings, progress)
    return EtaTables(results["eta"], summary, _job.warn(summary["warnings"], 1), lines)


def _run(task: str, flat: Any, settings: dict[str, Any], progress: bool | None) -> tuple[Any, dict[str, Any], Lines]:
    inputs = _job.Inputs()
    runs = inputs.several("flat", flat)
    inputs.take(settings, runs[0])
    done = _job.run(task, settings, data=runs, inputs=inputs, progress=progress)
    return done["summary"], adopt(done["results"]), done["lines"]
