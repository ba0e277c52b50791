"""`hist`: the command of that name, for paths, arrays and datasets."""

from typing import Any

from numpy.typing import DTypeLike

from photonflow import _job
from photonflow._job import Path
from photonflow._results import HistResult, adopt


def hist(
    data: Any,
    dark: Any = None,
    *,
    bins: int | None = None,
    range: tuple[float, float] | None = None,
    range_from: HistResult | Path | None = None,
    count_type: DTypeLike | None = None,
    dark_frames: int | None = None,
    pedestal: Any = None,
    pedestal_window: int | None = None,
    epoch: int | None = None,
    n_sigma: float | None = None,
    mask: Any = None,
    common_mode: str | tuple[int, int] | None = None,
    lit_darks: bool = False,
    negative: bool = False,
    frames: int | slice | tuple[int | None, int | None] | None = None,
    shape: tuple[int, int] | None = None,
    detector: str | None = None,
    output: Path | None = None,
    plot: Path | None = None,
    results: Path | None = None,
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    batch: int | None = None,
    progress: bool | None = None,
) -> HistResult:
    """Fill a histogram for each pixel: of its values less a pedestal, or with none of its raw values.

    `data`, `dark`, `pedestal` and `mask` are as in `find`. With no pedestal, `data` may be float32
    or float64 too. `range_from` takes the bins and the range of another histogram, so that `merge`
    can add the two.

    The other settings are the flags of `photonflow hist`, and None is the command's default.
    `output`, `plot` and `results` name files to write. With `output` the counts are not held in
    memory: the result maps that file.
    """
    settings = dict(locals())
    for name in ("data", "progress"):
        del settings[name]
    if isinstance(range_from, HistResult):
        axis = range_from.axes[-1]
        if range is not None or bins not in (None, axis.bins):
            raise ValueError("range_from gives the bins and the range, so leave those out")
        settings |= {"range_from": None, "bins": axis.bins, "range": (axis.lo, axis.hi)}
    elif range_from is not None and not _job.is_path(range_from):
        kind = type(range_from).__name__
        raise TypeError(f"range_from is a {kind}, and must be a path or a result of hist")

    inputs = _job.Inputs()
    raw = dark is None and dark_frames is None and pedestal is None and not lit_darks
    source = inputs.run("data", data, floats=raw)
    inputs.take(settings, source)
    done = _job.run("hist", settings, data=[source], inputs=inputs, progress=progress)
    filled: HistResult = adopt(done["results"])["histogram"]
    filled.stats, filled._lines = done["summary"], done["lines"]
    filled.warnings = _job.warn(filled.stats["warnings"], 1)
    return filled
