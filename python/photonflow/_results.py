"""The results of the library as Python's classes, and their plots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from photonflow._native import DataWarning, Error
from photonflow._pedestal import PedestalResult
from photonflow._plotting import pyplot
from photonflow._summary import Lines, Summarized
from photonflow._uhi import Axis, Counts, pixel_axes
from photonflow._vector import ClusterVector


class Line(NamedTuple):
    """A peak of a spectrum, in the spectrum's unit."""

    position: float
    fwhm: float


class Spectrum(Counts):
    """Clusters counted by their total, in ADU or keV. `below` and `above` are those outside the axis.

    `line` is its main line, or None if it has none. `windows` selected the clusters of the other results.
    """

    def __init__(
        self,
        counts: NDArray[np.uint64],
        lo: float,
        hi: float,
        below: int = 0,
        above: int = 0,
        *,
        unit: str = "ADU",
        line: Line | None = None,
        windows: Sequence[tuple[float, float]] = (),
    ) -> None:
        super().__init__(counts, (Axis(len(counts), float(lo), float(hi), f"Cluster total ({unit})"),))
        self.below, self.above = below, above
        self.unit, self.line, self.windows = unit, line, tuple(windows)

    @property
    def edges(self) -> NDArray[np.float64]:
        return self.axes[0].edges

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw on a logarithmic scale, up to the last bin in use, and return the axes. `style` goes to `stairs`."""
        ax = pyplot().gca() if ax is None else ax
        axis, used = self.axes[0], np.flatnonzero(self.values())
        earlier = ax.get_xlim()[1] if ax.has_data() else -np.inf
        ax.stairs(self.values(), self.edges, **style)
        ax.set(xlabel=axis.label, ylabel=f"Clusters per {(axis.hi - axis.lo) / axis.bins:.4g} {self.unit}")
        if len(used):
            ax.set_yscale("log")
            ax.set_xlim(axis.lo, max(earlier, self.edges[min(int(1.05 * used[-1]) + 1, axis.bins)]))
        if self.below or self.above:
            outside = f"off the axis: {self.below} below, {self.above} above"
            ax.text(0.98, 0.98, outside, transform=ax.transAxes, ha="right", va="top", fontsize="small")
        self._mark(ax)
        return ax

    def _mark(self, ax: Any) -> None:
        for lo, hi in self.windows:
            ax.axvspan(lo, hi, color="tab:orange", alpha=0.15, linewidth=0)
        if self.line:
            ax.axvline(self.line.position, color="0.4", linewidth=0.8, linestyle=":")
            text = f"line at {self.line.position:.4g} {self.unit}, FWHM {self.line.fwhm:.3g} {self.unit}"
            row = len(ax.lines) - 1  # below that of an earlier spectrum
            ax.text(0.02, 0.98 - 0.05 * row, text, transform=ax.transAxes, va="top", fontsize="small")


class HitMap(Counts):
    """How often each pixel was a centre, of shape (rows, cols)."""

    def __init__(self, counts: NDArray[np.uint64]) -> None:
        super().__init__(counts, pixel_axes(*counts.shape))

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw with row 0 at the top, and return the axes. `style` goes to `imshow`."""
        return _draw_counts(self.values(), "Clusters", ax, style)


class Image(Counts):
    """Photons counted by their position, of shape (rows·zoom, cols·zoom). Several `windows` give it a leading axis."""

    def __init__(
        self, counts: NDArray[np.uint32], zoom: int, windows: Sequence[tuple[float, float]] = (), unit: str = "ADU"
    ) -> None:
        *leading, rows, cols = counts.shape
        axes = (Axis(rows, 0.0, rows / zoom, "Row (y)"), Axis(cols, 0.0, cols / zoom, "Column (x)"))
        super().__init__(counts, (*(Axis(n, 0.0, float(n), "Window") for n in leading), *axes))
        self.zoom, self.windows, self.unit = zoom, tuple(windows), unit

    def plot(self, ax: Any = None, window: int | None = None, **style: Any) -> Any:
        """Draw one window, or else the sum of all, with its axes in the detector's pixels. `style` goes to `imshow`."""
        counts = self.values()
        planes = counts.reshape(-1, *counts.shape[-2:])
        shown = planes.sum(0) if window is None else planes[window]
        extent = (0, shown.shape[1] / self.zoom, shown.shape[0] / self.zoom, 0)
        ax = _draw_counts(shown, "Photons", ax, {"extent": extent} | style)
        windows = self.windows if window is None or not self.windows else [self.windows[window]]
        ax.set_title(", ".join([f"Zoom {self.zoom}", *(f"{lo:g} to {hi:g} {self.unit}" for lo, hi in windows)]))
        return ax


class FrameSum(Counts):
    """The sum of converted frames, in `unit`: int64 if those are integers, and otherwise float64.

    `values()` has the type's marks at the pixels that are `bad` or `saturated`, and `masked()` hides them.
    """

    def __init__(self, values: NDArray[Any], unit: str) -> None:
        super().__init__(values, pixel_axes(*values.shape))
        self.unit = unit

    @property
    def bad(self) -> NDArray[np.bool_]:
        values = self.values()
        return np.asarray(np.isnan(values) if values.dtype.kind == "f" else values == np.iinfo(np.int64).min)

    @property
    def saturated(self) -> NDArray[np.bool_]:
        values = self.values()
        return np.asarray(values == (np.inf if values.dtype.kind == "f" else np.iinfo(np.int64).max))

    def masked(self) -> "np.ma.MaskedArray[Any, Any]":
        """Return the values with the marked pixels masked, so that sums and plots leave those out."""
        return np.ma.MaskedArray(self.values(), self.bad | self.saturated)

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw with row 0 at the top, and return the axes. `style` goes to `imshow`."""
        return _draw_counts(self.masked(), self.unit, ax, style)


class HistResult(Summarized, Counts):
    """The result of `hist`: a histogram for each pixel, of shape (rows, cols, bins).

    `below`, `above` and `nan` count the values of all pixels that are in no bin. `stats` is the
    summary that the command prints with `--json`.
    """

    def __init__(self, counts: NDArray[Any], record: dict[str, Any]) -> None:
        axis = record["axes"][-1]
        values = Axis(axis["bins"], float(axis["lo"]), float(axis["hi"]), "Pixel value (ADU)")
        super().__init__(counts, (*pixel_axes(*counts.shape[:2]), values))
        self.frames: int = record["frames"]
        self.below: int = record["below"]
        self.above: int = record["above"]
        self.nan: int = record["nan"]
        self.stats: dict[str, Any] = {}
        self.warnings: tuple[DataWarning, ...] = ()
        self._lines = ()

    @property
    def edges(self) -> NDArray[np.float64]:
        return self.axes[-1].edges

    def plot(self, ax: Any = None, pixel: tuple[int, int] | None = None, **style: Any) -> Any:
        """Draw the sum over the pixels, or the one `pixel` (row, col), and return the axes."""
        ax = pyplot().gca() if ax is None else ax
        counts = self.values()
        shown = counts.sum((0, 1), np.uint64) if pixel is None else counts[tuple(pixel)]
        ax.stairs(shown, self.edges, **style)
        title = "All pixels" if pixel is None else f"Row {pixel[0]}, column {pixel[1]}"
        ax.set(xlabel=self.axes[-1].label, ylabel="Values", title=title)
        ax.set_yscale("log" if shown.any() else "linear")
        return ax

    def __repr__(self) -> str:
        rows, cols, axis = self.axes
        bins = f"{axis.bins} bins from {axis.lo:g} to {axis.hi:g} ADU"
        codes = "".join(f", {w.code}" for w in self.warnings)
        return f"<HistResult: {self.frames} frames of {rows.bins}x{cols.bins}, {bins}{codes}>"


def _draw_counts(counts: NDArray[Any], label: str, ax: Any, style: dict[str, Any]) -> Any:
    ax = pyplot().gca() if ax is None else ax
    if not style.keys() & {"vmin", "vmax", "norm"}:  # a few hot pixels must not hide the rest
        lit = np.ma.compressed(counts)
        lit = lit[lit > 0]
        top = np.percentile(lit, 99.9, method="lower") if lit.size else 1
        style |= {"vmin": 0, "vmax": top}
    image = ax.imshow(counts, **style)
    clipped = counts.max() > image.get_clim()[1]
    ax.figure.colorbar(image, ax=ax, label=label, extend="max" if clipped else "neither")
    ax.set(xlabel="Column (x)", ylabel="Row (y)")
    return ax


def adopt(results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the library's results by name, each in its class, or else as its array or its archive of arrays."""
    return {name: _adopt(name, result) for name, result in results.items()}


def _adopt(name: str, result: dict[str, Any]) -> Any:
    record, values = result["record"], result["arrays"].get("values")
    if "path" in result:
        values = np.load(result["path"], mmap_mode="r")
    if values is None:
        return result["arrays"]
    last, outside = record["axes"][-1], (record["below"], record["above"])
    windows = [(lo, hi) for lo, hi in record["windows"] or ()]
    made: Counts
    if len(record["axes"]) == 1:
        line = Line(*result["line"]) if "line" in result else None
        made = Spectrum(values, last["lo"], last["hi"], *outside, unit=last["unit"], line=line, windows=windows)
    elif name == "sum":
        made = FrameSum(values, record["label"])
    elif name == "image":
        made = Image(values, record["settings"]["zoom"], windows, record["settings"]["unit"])
    elif name == "histogram":
        made = HistResult(values, record)
    elif name == "hitmap":
        made = HitMap(values)
    else:
        return values
    made._record = record
    return made


def plot_both(spectrum: Spectrum, picture: HitMap | Image, title: str) -> Any:
    figure, (left, right) = pyplot().subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    spectrum.plot(left)
    picture.plot(right)
    figure.suptitle(title)
    return left, right  # a notebook would show a returned figure twice


@dataclass(frozen=True, eq=False)
class FindResult(Summarized):
    """The result of `find`."""

    spectrum: Spectrum
    hitmap: HitMap
    bad_pixels: NDArray[np.uint8]
    """The flags of the pixels that look bad and were not masked."""
    stats: dict[str, Any]
    """The summary that `photonflow find --json` prints."""
    warnings: tuple[DataWarning, ...]
    _kept: tuple[ClusterVector, NDArray[np.uint64], NDArray[np.int64]] | None = field(repr=False)
    image: Image | None = None
    """The photons counted by their position, if `eta`, `zoom`, `energy` or `image` was given."""
    pedestal: PedestalResult | None = None
    """The pedestal as it was tracked to the end of the run. A .clust file has none."""
    _lines: Lines = ()

    @property
    def noise(self) -> NDArray[np.float64] | None:
        """Each pixel's noise, in ADU: that of `pedestal`."""
        return None if self.pedestal is None else self.pedestal.noise

    def _need_kept(self) -> tuple[ClusterVector, NDArray[np.uint64], NDArray[np.int64]]:
        if self._kept is None:
            raise Error("the clusters were not kept; pass keep_clusters=True, or read the output with ClusterFile")
        return self._kept

    @property
    def clusters(self) -> ClusterVector:
        """The clusters of all frames, in order."""
        return self._need_kept()[0]

    @property
    def frame_numbers(self) -> NDArray[np.uint64]:
        """The number of each frame that was searched."""
        return self._need_kept()[1]

    @property
    def counts(self) -> NDArray[np.int64]:
        """The clusters in each frame. `np.repeat(frame_numbers, counts)` is the frame of each cluster."""
        return self._need_kept()[2]

    def plot(self) -> Any:
        """Draw the spectrum and the image, or else the hit map, and return their two axes."""
        return plot_both(self.spectrum, self.hitmap if self.image is None else self.image, self._title())

    def _title(self) -> str:
        return f"{self.stats['clusters']} clusters in {self.stats['frames']} frames"

    def __repr__(self) -> str:
        codes = "".join(f", {w.code}" for w in self.warnings)
        return f"<FindResult: {self._title()}, on {self.stats['device']}{codes}>"
