"""The UHI plotting protocol, by which mplhep, hist and uproot take our histograms."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Traits:
    circular: bool = False
    discrete: bool = False


@dataclass(frozen=True)
class Axis:
    """`bins` equal, half-open bins from `lo` to `hi`. An item is the two edges of a bin."""

    bins: int
    lo: float
    hi: float
    label: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        return self.label

    @property
    def traits(self) -> Traits:
        return Traits()

    @property
    def edges(self) -> NDArray[np.float64]:
        return np.linspace(self.lo, self.hi, self.bins + 1)

    @property
    def centers(self) -> NDArray[np.float64]:
        edges = self.edges
        return (edges[:-1] + edges[1:]) / 2

    def __len__(self) -> int:
        return self.bins

    def __getitem__(self, index: int) -> tuple[float, float]:
        i, step = range(self.bins)[operator.index(index)], (self.hi - self.lo) / self.bins
        return self.lo + i * step, float(self.hi) if i + 1 == self.bins else self.lo + (i + 1) * step

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return (self[i] for i in range(self.bins))


def pixel_axes(rows: int, cols: int) -> tuple[Axis, Axis]:
    """Return the axes of an image, in which pixel k spans k to k + 1."""
    return Axis(rows, 0.0, float(rows), "row"), Axis(cols, 0.0, float(cols), "column")


class Plottable(ABC):
    """A histogram of plain counts. A subclass gives `axes` and `values`."""

    @property
    @abstractmethod
    def axes(self) -> tuple[Axis, ...]:
        """One axis for each dimension of `values()`."""

    @abstractmethod
    def values(self) -> NDArray[Any]:
        """Return the count in each bin."""

    @property
    def kind(self) -> str:
        return "COUNT"

    def counts(self) -> NDArray[Any]:
        """Return `values()`: no entry has a weight."""
        return self.values()

    def variances(self) -> NDArray[Any]:
        """Return `values()`, which is the variance of a Poisson count."""
        return self.values()


class Counts(Plottable):
    """A histogram that is an array and its axes."""

    _record: dict[str, Any] | None = None
    """What the library knows of how it was made, for `merge`."""

    def __init__(self, values: NDArray[Any], axes: tuple[Axis, ...]) -> None:
        self._values, self._axes = values, axes

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self._axes

    def values(self) -> NDArray[Any]:
        return self._values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype, copy=True) if copy else np.asarray(self._values, dtype)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._axes))})"
