"""aare's eta functions and reductions of clusters. docs/aare.md has their formulas."""

import enum
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photonflow._arrays import lend_output
from photonflow._native import call
from photonflow._vector import Cluster, ClusterVector, as_vector, record_dtype


class corner(enum.IntEnum):
    """The side of the centre on which a 2x2 square lies. The top is the lower row index."""

    cTopLeft = 0
    cTopRight = 1
    cBottomLeft = 2
    cBottomRight = 3


class Eta:
    """How one cluster's charge is shared: `x`, `y`, the corner `c`, and the `sum` of the values that were used."""

    __slots__ = ("c", "sum", "x", "y")

    def __init__(self, x: float = 0.0, y: float = 0.0, c: int = corner.cTopLeft, sum: float = 0) -> None:
        self.x, self.y, self.c, self.sum = x, y, corner(c), sum

    def __repr__(self) -> str:
        return f"{type(self).__name__}(x={self.x}, y={self.y}, c={corner(self.c).name[1:]}, sum={self.sum})"


class Etai(Eta):
    """The eta of a cluster of integers."""

    __slots__ = ()


class Etaf(Eta):
    """The eta of a cluster of float32."""

    __slots__ = ()


class Etad(Eta):
    """The eta of a cluster of float64."""

    __slots__ = ()


_CLASSES: dict[str, type[Eta]] = {"int32": Etai, "float32": Etaf, "float64": Etad}


@functools.cache
def eta_dtype(sums: str) -> np.dtype[Any]:
    """Return the record of an eta whose sum has the type `sums`."""
    return np.dtype([("x", "f8"), ("y", "f8"), ("c", "i4"), ("sum", sums)], align=True)


def _vector_of(one: Any, many: Any) -> tuple[ClusterVector, bool]:
    """Return the argument that was given as a vector, and whether it is a single cluster."""
    if (one is None) == (many is None):
        raise TypeError("give either a Cluster or a ClusterVector")
    given = many if one is None else one
    if hasattr(given, "max_sum_2x2"):  # our Cluster, or aare's
        data = np.asarray(given.data)
        return Cluster(given.x, given.y, data, data.shape, data.dtype)._vector(), True
    return as_vector(given), False


def measure(kind: str, vector: ClusterVector) -> NDArray[Any]:
    """Return the records of a vector's etas."""
    values = np.asarray(vector).dtype["data"].base
    etas = np.zeros(len(vector), eta_dtype(values.name if values.kind == "f" else "int32"))
    call("clusters.eta", kind=kind, into=lend_output("etas", etas.view(np.uint8)), **vector._arguments())
    return etas


def _calculate(kind: str, clusters: Any, cluster: Any) -> Any:
    vector, single = _vector_of(cluster, clusters)
    etas = measure(kind, vector)
    return _CLASSES[etas.dtype["sum"].name](*etas[0].item()) if single else etas


def calculate_eta2(clusters: Any = None, *, cluster: Any = None) -> Any:
    """Return the eta of the centre and its two neighbours in the best 2x2 square.

    A `Cluster` gives an object with `x`, `y`, `c` and `sum`. A `ClusterVector` gives an array with those fields.
    """
    return _calculate("eta2", clusters, cluster)


def calculate_full_eta2(clusters: Any = None, *, cluster: Any = None) -> Any:
    """Like `calculate_eta2`, from the whole columns and rows of the square."""
    return _calculate("full_eta2", clusters, cluster)


def calculate_eta3(clusters: Any = None, *, cluster: Any = None) -> Any:
    """Like `calculate_eta2`, for the centre of gravity of the central 3x3."""
    return _calculate("eta3", clusters, cluster)


def calculate_cross_eta3(clusters: Any = None, *, cluster: Any = None) -> Any:
    """Like `calculate_eta3`, from the centre's row and column alone."""
    return _calculate("cross_eta3", clusters, cluster)


def _reduce(size: int, clustervector: Any, cluster: Any) -> Any:
    vector, single = _vector_of(cluster, clustervector)
    records = np.zeros(len(vector), record_dtype((size, size), np.asarray(vector).dtype["data"].base))
    call("clusters.reduce", to=size, into=lend_output("clusters", records.view(np.uint8)), **vector._arguments())
    reduced = ClusterVector._over(records, vector.frame_number)
    return reduced[0] if single else reduced


def reduce_to_2x2(clustervector: Any = None, *, cluster: Any = None) -> Any:
    """Return the best 2x2 square of a `Cluster`, or of each in a `ClusterVector`.

    A 2x2 cluster's x and y are those of its largest value. They change only if the centre has an equal in the square.
    """
    return _reduce(2, clustervector, cluster)


def reduce_to_3x3(clustervector: Any = None, *, cluster: Any = None) -> Any:
    """Return the central 3x3 of a `Cluster`, or of each in a `ClusterVector`."""
    return _reduce(3, clustervector, cluster)
