"""`correct`: the command of that name, for paths, arrays and datasets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photonflow import _job
from photonflow._job import Path
from photonflow._native import DataWarning, Error
from photonflow._results import FrameSum, adopt
from photonflow._summary import Lines, Summarized


@dataclass(frozen=True, eq=False)
class CorrectResult(Summarized):
    """The result of `correct`."""

    image: FrameSum
    """The sum of the converted frames."""
    stats: dict[str, Any]
    """The summary that `photonflow correct --json` prints."""
    warnings: tuple[DataWarning, ...]
    _kept: tuple[NDArray[Any], NDArray[np.uint64]] | None = field(repr=False)
    _lines: Lines = ()

    def _need_kept(self) -> tuple[NDArray[Any], NDArray[np.uint64]]:
        if self._kept is None:
            raise Error("the frames were not kept; pass keep_frames=True, or read the output")
        return self._kept

    @property
    def frames(self) -> NDArray[Any]:
        """The converted frames. The least value or NaN marks a bad pixel, the greatest or inf a saturated one."""
        return self._need_kept()[0]

    @property
    def frame_numbers(self) -> NDArray[np.uint64]:
        """The number of each frame. A sum has that of its first."""
        return self._need_kept()[1]

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw the sum, and return the axes. `style` goes to `imshow`."""
        return self.image.plot(ax, **style)

    def __repr__(self) -> str:
        made, codes = self.stats["conversion"], "".join(f", {w.code}" for w in self.warnings)
        frames = f"{made['frames']} frames of {made['rows']}x{made['cols']} {made['dtype']}"
        return f"<CorrectResult: {frames}, in {made['unit']}, on {self.stats['device']}{codes}>"


def correct(
    data: Any,
    dark: Any = None,
    *,
    gain: Any,
    dark_frames: int | None = None,
    pedestal: Any = None,
    pedestal_window: int | None = None,
    mask: Any = None,
    high_gain: bool = False,
    lit_darks: bool = False,
    negative: bool = False,
    photon_energy: float | None = None,
    dtype: DTypeLike | None = None,
    sum: int | None = None,
    layout: Path | None = None,
    double_pixels: str | None = None,
    distance: float | None = None,
    beam_center: tuple[float, float] | None = None,
    frames: int | slice | tuple[int | None, int | None] | None = None,
    shape: tuple[int, int] | None = None,
    detector: str | None = None,
    output: Path | None = None,
    image: Path | None = None,
    results: Path | None = None,
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    batch: int | None = None,
    keep_frames: bool | None = None,
    progress: bool | None = None,
) -> CorrectResult:
    """Convert raw frames to keV, or with `photon_energy` to photons.

    `data` is a path, an array of shape (frames, rows, cols) on the host or a GPU, or an h5py dataset. `dark` is one
    such run, or a list of them that hold JUNGFRAU's three gains. `pedestal` is a path, a result of `pedestal`, or
    the means as an array of shape (3, rows, cols).

    `gain`, in ADU/keV, is a path or an array of one or three planes, or a list with one for each module.

    The other settings are the flags of `photonflow correct`, and None is the command's default. `output`, `image`
    and `results` name files to write.

    The frames are kept in memory if none of those is given; `keep_frames` decides otherwise. `progress` forces the
    bar on or off.
    """
    settings = dict(locals())
    for name in ("data", "keep_frames", "progress"):
        del settings[name]
    if keep_frames is None:
        keep_frames = output is None and image is None and results is None

    inputs = _job.Inputs()
    source = inputs.run("data", data)
    inputs.take(settings, source)
    done = _job.run("correct", settings, data=[source], inputs=inputs, keepframes=bool(keep_frames), progress=progress)
    summary, made, kept = done["summary"], adopt(done["results"]), None
    if keep_frames:
        frames_made = made["frames"]["bytes"].view(summary["conversion"]["dtype"])
        kept = frames_made.reshape(-1, *made["sum"].values().shape), made["frames"]["numbers"]
    return CorrectResult(made["sum"], summary, _job.warn(summary["warnings"], 1), kept, done["lines"])
