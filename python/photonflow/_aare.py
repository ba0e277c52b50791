"""The names that programs take from aare's compiled module, `aare._aare`, and the errors for those we lack.

aare has a class for each size and type of cluster, such as `ClusterVector_Cluster3x3i`. Here such a name is a function
that calls our one class with that size and type.
"""

import functools
import importlib
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from photonflow._cluster_file import ClusterFile
from photonflow._finder import ClusterFinder
from photonflow._finder_mt import ClusterCollector, ClusterFileSink, ClusterFinderMT
from photonflow._vector import TYPE_SUFFIXES, Cluster, ClusterVector

_LEFT_TO_AARE = {
    "fitting": (
        "fit Minimizer Gaussian GaussianErfcPlateau GaussianChargeSharing GaussianChargeSharingKb "
        "RisingScurve FallingScurve Pol1 Pol2"
    ),
    "chip test boards and counting detectors": "CtbRawFile ScanParameters apply_custom_weights transform",
    "clusters of variable size": "VarClusterFinder",
    "helpers for scripts": "Timer add_colorbar flat_list random_pixel random_pixels utils",
}


def _file(fname: Any, chunk_size: int = 1000, mode: str = "r", **typed: Any) -> ClusterFile:
    return ClusterFile(fname, chunk_size=chunk_size, mode=mode, **typed)


def _finder(
    image_size: Sequence[int], n_sigma: float = 5, capacity: int = 1024, min_pedestal_samples: int = 1000, **typed: Any
) -> ClusterFinder:
    return ClusterFinder(
        image_size, n_sigma=n_sigma, capacity=capacity, min_pedestal_samples=min_pedestal_samples, **typed
    )


def _finder_mt(
    image_size: Sequence[int],
    n_sigma: float = 5,
    capacity: int = 2048,
    n_threads: int = 3,
    queue_depth: int = 16,
    min_pedestal_samples: int = 1000,
    **typed: Any,
) -> ClusterFinderMT:
    return ClusterFinderMT(
        image_size,
        n_sigma=n_sigma,
        capacity=capacity,
        n_threads=n_threads,
        min_pedestal_samples=min_pedestal_samples,
        **typed,
    )


_TYPED: dict[str, Callable[..., Any]] = {
    "": Cluster,
    "ClusterVector_": ClusterVector,
    "ClusterFile_": _file,
    "ClusterFinder_": _finder,
    "ClusterFinderMT_": _finder_mt,
}
_UNTYPED = {"ClusterCollector_": ClusterCollector, "ClusterFileSink_": ClusterFileSink}
_DTYPES = {suffix: dtype for dtype, suffix in TYPE_SUFFIXES.items()}


def look_up(module: str, name: str) -> Any:
    """Return a typed class, or raise the error for a name that `module` lacks. It is for a module's `__getattr__`."""
    if typed := re.fullmatch(rf"(\w*)Cluster([23579])x\2({'|'.join(_DTYPES)})", name):
        kind, size, suffix = typed.groups()
        if kind in _TYPED:
            return functools.partial(_TYPED[kind], cluster_size=(int(size), int(size)), dtype=_DTYPES[suffix])
        if kind in _UNTYPED:
            return _UNTYPED[kind]
    for topic, names in _LEFT_TO_AARE.items():
        if name in names.split():
            # An import statement would replace the text of an AttributeError, and hasattr passes no other error.
            importing = sys._getframe(2).f_code.co_name == "_handle_fromlist"
            raise (ImportError if importing else AttributeError)(
                f"photonflow has no {name}: it leaves {topic} to aare. Use `from aare import {name}` beside it; "
                "aare takes our arrays as they are, and our clusters through ClusterVector.to_aare()"
            )
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def __getattr__(name: str) -> Any:
    package = importlib.import_module("photonflow")
    return getattr(package, name) if name in package.__all__ else look_up(__name__, name)
