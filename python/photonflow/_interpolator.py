"""aare's `Interpolator`: from etas to positions within a pixel."""

import collections
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from photonflow._arrays import host_array, lend, lend_output
from photonflow._eta import eta_dtype, measure
from photonflow._native import Error, Handle, call, warn_once
from photonflow._vector import Cluster, ClusterVector, as_vector

_PHOTON = np.dtype([("x", "f8"), ("y", "f8"), ("energy", "f8")])
_ETA = eta_dtype("float64")


def _edges(name: str, given: ArrayLike | None) -> NDArray[np.float64]:
    if given is None:
        raise TypeError(f"Interpolator needs {name}")
    edges = host_array(name, given, np.float64).copy()
    if edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise ValueError(f"{name} must be a 1-D array of two or more finite edges, each above the last")
    return edges


def _eta_records(etas: Any) -> NDArray[Any]:
    """Return an array of etas, or a sequence of eta objects, in the library's layout."""
    if getattr(getattr(etas, "dtype", None), "names", None):
        records = np.zeros(len(etas), _ETA)
        for field in ("x", "y", "c", "sum"):
            records[field] = etas[field]
    else:
        records = np.array([(eta.x, eta.y, int(eta.c), eta.sum) for eta in etas], _ETA)
    if ((records["c"] < 0) | (records["c"] > 3)).any():
        raise ValueError("etas: a corner c is not from 0 to 3")
    return records


def _are_of_squares(etas: NDArray[Any], vector: ClusterVector) -> bool:
    """Tell the etas of 2x2 squares from those of 3x3, which have the same fields and always the corner 0."""
    if etas["c"].any() or vector.cluster_size_x == 2:
        return True
    for kind in ("eta2", "full_eta2"):
        own = measure(kind, vector)
        if all(np.array_equal(own[field], etas[field], equal_nan=True) for field in ("x", "y", "c")):
            return True
    return False


def _shares_after_first(counts: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    sums = np.cumsum(counts, axis) - counts.take([0], axis)
    totals = sums.take([-1], axis)
    shares: NDArray[np.float64] = sums / np.where(totals == 0, 1, totals)
    return shares


class Interpolator:
    """Places photons so that a flat field becomes uniform. Call it with or without `etacube`, and the three edges.

    `etacube` holds a flat field's counts by eta x, eta y and energy. Without it, call `rosenblatttransform` first.
    Each `interpolate` method returns an array with the fields x, y and energy, and one photon for each cluster.
    A photon that cannot be placed has an x and y of NaN.
    """

    def __init__(
        self,
        etacube: Any = None,
        xbins: ArrayLike | None = None,
        ybins: ArrayLike | None = None,
        ebins: ArrayLike | None = None,
    ) -> None:
        if etacube is not None and sum(edges is None for edges in (xbins, ybins, ebins)) == 1:
            xbins, ybins, ebins = (edges for edges in (etacube, xbins, ybins, ebins) if edges is not None)
            etacube = None
        self._edges = {"x": _edges("xbins", xbins), "y": _edges("ybins", ybins), "energy": _edges("ebins", ebins)}
        self._tables: tuple[Handle, NDArray[np.float64]] | None = None
        self._outside: collections.Counter[str] = collections.Counter(eta=0, energy=0, nan=0, empty=0)
        self._photons = 0
        self._warned: set[str] = set()
        if etacube is not None:
            self.rosenblatttransform(etacube)

    def rosenblatttransform(self, etacube: Any) -> None:
        """Make the tables from counts: an array, or a histogram that has `values()`."""
        counts = host_array("etacube", etacube.values() if hasattr(etacube, "axes") else etacube, np.float64).copy()
        shape = tuple(len(edges) - 1 for edges in self._edges.values())
        if counts.shape != shape:
            raise ValueError(f"etacube has the shape {counts.shape}, and the edges call for {shape}")
        if not np.isfinite(counts.sum()) or (counts < 0).any():
            raise ValueError("etacube: the counts must be finite, and not negative")
        edges: dict[str, Any] = {name: lend(name, edges) for name, edges in self._edges.items()}
        self._tables = call("interpolator.new", counts=lend("etacube", counts), **edges), counts

    def _need_tables(self) -> tuple[Handle, NDArray[np.float64]]:
        if self._tables is None:
            raise Error("the interpolator has no tables yet: give rosenblatttransform the counts of a flat field")
        return self._tables

    def get_ietax(self) -> NDArray[np.float64]:
        """Return the cumulative distribution of eta x, in the shape of `etacube`. As in aare, it omits bin 0."""
        counts = self._need_tables()[1]
        return np.broadcast_to(_shares_after_first(counts.sum(axis=1, keepdims=True), 0), counts.shape).copy()

    def get_ietay(self) -> NDArray[np.float64]:
        """Return the cumulative distribution of eta y at each eta x. As in aare, it omits bin 0."""
        return _shares_after_first(self._need_tables()[1], 1)

    def outside(self) -> dict[str, int]:
        """Return how many etas so far had no entry in the tables.

        "eta" lay beyond the edges, and were taken as the nearest edge. "energy" and "nan" could not be placed.
        "empty" fell in an energy bin with no counts, and got offsets of 0.
        """
        return dict(self._outside)

    def _warn(self) -> None:
        n, total = self._outside, self._photons
        found = {}
        if unplaced := n["energy"] + n["nan"]:
            found["unplaced_photons"] = f"{unplaced} of {total} photons are outside ebins or NaN; their x and y are NaN"
        if n["eta"] > total / 100:
            found["eta_outside"] = f"{n['eta']} of {total} etas are outside xbins or ybins, and pile up; widen those"
        if n["empty"]:
            found["empty_eta_table"] = f"{n['empty']} of {total} photons have an energy at which etacube has no counts"
        warn_once([{"code": code, "message": message} for code, message in found.items()], self._warned)

    def _place(self, vector: ClusterVector, **how: Any) -> NDArray[Any]:
        photons = np.empty(len(vector), _PHOTON)
        into = lend_output("photons", photons.view(np.uint8))
        outside = call(
            "interpolator.place", interpolator=self._need_tables()[0], into=into, **vector._arguments(), **how
        )
        self._outside.update(outside)
        self._photons += len(photons)
        self._warn()
        return photons

    def transform_eta_values(self, Eta: Any) -> tuple[float, float]:
        """Return the offsets in x and y, from 0 to 1, of one eta object."""
        origin = Cluster(0, 0, np.zeros(9))._vector()
        photon = self._place(origin, etas=lend("Eta", _eta_records([Eta]).view(np.uint8)))[0]
        return float(photon["x"]), float(photon["y"])

    def interpolate(self, cluster_vector: Any, etas: Any = None, *, corners: bool | None = None) -> NDArray[Any]:
        """Place photons by `calculate_eta2`, or by `etas`: an array or a list with one for each cluster.

        `corners` says whether `etas` are of 2x2 squares, so that their corners count. By default they are if any has
        a corner other than 0, or if they equal the clusters' own eta2 or full eta2.
        """
        vector = as_vector(cluster_vector)
        if etas is None:
            return self._place(vector, kind="eta2")
        records = _eta_records(etas)
        of_square = _are_of_squares(records, vector) if corners is None else bool(corners)
        return self._place(vector, etas=lend("etas", records.view(np.uint8)), ofsquare=of_square)

    def interpolate_full_eta2(self, cluster_vector: Any) -> NDArray[Any]:
        """Place photons by `calculate_full_eta2`."""
        return self._place(as_vector(cluster_vector), kind="full_eta2")

    def interpolate_eta3(self, cluster_vector: Any) -> NDArray[Any]:
        """Place photons by `calculate_eta3`."""
        return self._place(as_vector(cluster_vector), kind="eta3")

    def interpolate_cross_eta3(self, cluster_vector: Any) -> NDArray[Any]:
        """Place photons by `calculate_cross_eta3`."""
        return self._place(as_vector(cluster_vector), kind="cross_eta3")
