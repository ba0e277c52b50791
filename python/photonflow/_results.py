"""What `find` returns, and its plots."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow._native import DataWarning, Error
from photonflow._uhi import Axis, Counts, pixel_axes
from photonflow._vector import ClusterVector


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plotting needs matplotlib: pip install matplotlib") from error
    return pyplot


class Spectrum(Counts):
    """Clusters counted by their total, in ADU. `below` and `above` are those outside the axis."""

    def __init__(self, counts: NDArray[np.uint64], lo: float, hi: float, below: int = 0, above: int = 0) -> None:
        super().__init__(counts, (Axis(len(counts), float(lo), float(hi), "Cluster total (ADU)"),))
        self.below, self.above = below, above

    @property
    def edges(self) -> NDArray[np.float64]:
        return self.axes[0].edges

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw on a logarithmic scale, up to the last bin in use, and return the axes. `style` goes to `stairs`."""
        ax = _pyplot().gca() if ax is None else ax
        axis, used = self.axes[0], np.flatnonzero(self.values())
        earlier = ax.get_xlim()[1] if ax.has_data() else -np.inf
        ax.stairs(self.values(), self.edges, **style)
        ax.set(xlabel=axis.label, ylabel=f"Clusters per {(axis.hi - axis.lo) / axis.bins:.4g} ADU")
        if len(used):
            ax.set_yscale("log")
            ax.set_xlim(axis.lo, max(earlier, self.edges[min(int(1.05 * used[-1]) + 1, axis.bins)]))
        if self.below or self.above:
            outside = f"off the axis: {self.below} below, {self.above} above"
            ax.text(0.98, 0.98, outside, transform=ax.transAxes, ha="right", va="top", fontsize="small")
        return ax


class HitMap(Counts):
    """How often each pixel was a centre, of shape (rows, cols)."""

    def __init__(self, counts: NDArray[np.uint64]) -> None:
        super().__init__(counts, pixel_axes(*counts.shape))

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw with row 0 at the top, and return the axes. `style` goes to `imshow`."""
        ax = _pyplot().gca() if ax is None else ax
        hits = self.values()
        if not style.keys() & {"vmin", "vmax", "norm"}:  # a few hot pixels must not hide the rest
            top = np.percentile(hits[hits > 0], 99.9, method="lower") if hits.any() else 1
            style |= {"vmin": 0, "vmax": top}
        image = ax.imshow(hits, **style)
        clipped = hits.max() > image.get_clim()[1]
        ax.figure.colorbar(image, ax=ax, label="Clusters", extend="max" if clipped else "neither")
        ax.set(xlabel="Column (x)", ylabel="Row (y)")
        return ax


def adopt(results: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the library's results by name, each in its class, or else as a plain array."""
    classes: dict[str, Callable[[dict[str, Any]], Any]] = {
        "spectrum": lambda r: Spectrum(r["values"], r["axes"][0]["lo"], r["axes"][0]["hi"], r["below"], r["above"]),
        "hitmap": lambda r: HitMap(r["values"]),
    }
    return {name: classes[name](r) if name in classes else r["values"] for name, r in results.items()}


def plot_both(spectrum: Spectrum, hitmap: HitMap, title: str) -> Any:
    figure, (left, right) = _pyplot().subplots(1, 2, figsize=(11, 4.4), layout="constrained")
    spectrum.plot(left)
    hitmap.plot(right)
    figure.suptitle(title)
    return left, right  # a notebook would show a returned figure twice


@dataclass(frozen=True, eq=False)
class FindResult:
    """The result of `find`."""

    spectrum: Spectrum
    hitmap: HitMap
    bad_pixels: NDArray[np.uint8]
    """The flags of the pixels that look bad and were not masked."""
    stats: dict[str, Any]
    """The summary that `photonflow find --json` prints."""
    warnings: tuple[DataWarning, ...]
    _kept: tuple[ClusterVector, NDArray[np.uint64], NDArray[np.int64]] | None = field(repr=False)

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
        """Draw the spectrum and the hit map, and return their two axes."""
        return plot_both(self.spectrum, self.hitmap, self._title())

    def _title(self) -> str:
        return f"{self.stats['clusters']} clusters in {self.stats['frames']} frames"

    def __repr__(self) -> str:
        codes = "".join(f", {w.code}" for w in self.warnings)
        return f"<FindResult: {self._title()}, on {self.stats['device']}{codes}>"
