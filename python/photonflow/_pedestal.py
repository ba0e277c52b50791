"""`pedestal`: the command of that name, and the pedestal that goes from one call to the next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow import _job
from photonflow._job import Path
from photonflow._native import DataWarning
from photonflow._plotting import pyplot
from photonflow._summary import Lines, Summarized

_ALREADY_MASKED = 128  # the flag of a written mask for the pixels that were ignored


def found_bad(mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the flags of a written mask without those of the pixels that were masked already."""
    return mask & ~np.uint8(_ALREADY_MASKED)


@dataclass(frozen=True, eq=False)
class PedestalResult(Summarized):
    """Each pixel's dark level and noise. Pass it to another function as its `pedestal`."""

    _archive: dict[str, NDArray[Any]]
    bad_pixels: NDArray[np.uint8]
    """The flags of the pixels that look bad and were not masked. It can serve as a `mask`."""
    stats: dict[str, Any] = field(default_factory=dict)
    """The summary that `photonflow pedestal --json` prints. One from `find` has none."""
    warnings: tuple[DataWarning, ...] = ()
    _lines: Lines = ()

    @property
    def mean(self) -> NDArray[np.float64]:
        """Each pixel's dark level in ADU, of shape (rows, cols). For JUNGFRAU it is that of G0."""
        return self._archive["mean"]

    @property
    def noise(self) -> NDArray[np.float64]:
        """The standard deviation of each pixel's dark level, in ADU."""
        return self._archive["noise"]

    @property
    def means(self) -> NDArray[np.float64] | None:
        """JUNGFRAU's dark levels in G0, G1 and G2: (3, rows, cols), with NaN where one is lacking."""
        return self._archive.get("means")

    def save(self, path: Path, *, force: bool = False) -> None:
        """Write the .npz file that `--pedestal` takes. Only `force` replaces a file."""
        inputs = _job.Inputs()
        name = inputs.archive("pedestal", self._archive)
        _job.run("pedestal.save", {"output": path, "force": force}, data=[name], inputs=inputs)

    def plot(self) -> Any:
        """Draw the dark level and the noise, and return their two axes."""
        figure, axes = pyplot().subplots(1, 2, figsize=(11, 4.4), layout="constrained")
        for ax, values, label in zip(axes, (self.mean, self.noise), ("Pedestal", "Noise"), strict=True):
            lowest, highest = np.percentile(values, [0.5, 99.5])  # a bad pixel must not hide the rest
            image = ax.imshow(values, vmin=lowest, vmax=highest)
            figure.colorbar(image, ax=ax, label=f"{label} (ADU)", extend="both")
            ax.set(xlabel="Column (x)", ylabel="Row (y)")
        return tuple(axes)

    def __repr__(self) -> str:
        rows, cols = self.mean.shape
        levels = f"median {np.median(self.mean):.0f} ADU, noise {np.median(self.noise):.1f} ADU"
        codes = "".join(f", {w.code}" for w in self.warnings)
        return f"<PedestalResult: {rows}x{cols}, {levels}, {np.count_nonzero(self.bad_pixels)} bad pixels{codes}>"


def pedestal(
    dark: Any,
    *,
    pedestal_window: int | None = None,
    mask: Any = None,
    common_mode: str | tuple[int, int] | None = None,
    lit_darks: bool = False,
    negative: bool = False,
    frames: int | slice | tuple[int | None, int | None] | None = None,
    shape: tuple[int, int] | None = None,
    detector: str | None = None,
    high_gain: bool = False,
    output: Path | None = None,
    write_mask: Path | None = None,
    force: bool = False,
    threads: int | None = None,
    progress: bool | None = None,
) -> PedestalResult:
    """Measure each pixel's dark level and noise, and check the dark frames.

    `dark` is a path, an array of shape (frames, rows, cols) or an h5py dataset. It may be a list of
    such runs, as for JUNGFRAU's three gains, in any order.

    The other settings are the flags of `photonflow pedestal`, and None is the command's default.
    `output` and `write_mask` name files to write.
    """
    settings = dict(locals())
    for name in ("dark", "progress"):
        del settings[name]

    inputs = _job.Inputs()
    runs = inputs.several("dark", dark)
    inputs.take(settings, "")  # the host does this work, wherever the frames are
    done = _job.run("pedestal", settings, data=runs, inputs=inputs, progress=progress)
    summary, results = done["summary"], done["results"]
    bad_pixels = found_bad(results["mask"]["arrays"]["values"])
    warned = _job.warn(summary["warnings"], 1)
    return PedestalResult(results["pedestal"]["arrays"], bad_pixels, summary, warned, done["lines"])
