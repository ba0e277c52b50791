"""Find photons in the frames of X-ray pixel detectors, on a GPU or the CPU. The names follow aare's."""

from photonflow._arrays import DeviceArray
from photonflow._histogram import (
    PedestalTrackingPixelHistogram,
    PixelHistogram,
    PixelHistogram_d,
    PixelHistogram_f,
    PixelHistogram_u8,
    PixelHistogram_u16,
    PixelHistogram_u32,
    PixelHistogram_u64,
    PixelHistogramCUDA,
)
from photonflow._native import DataWarning, Error
from photonflow._simulate import simulate
from photonflow._vector import ClusterVector, hitmap

__version__ = "0.1.0"

__all__ = [
    "ClusterVector",
    "DataWarning",
    "DeviceArray",
    "Error",
    "PedestalTrackingPixelHistogram",
    "PixelHistogram",
    "PixelHistogramCUDA",
    "PixelHistogram_d",
    "PixelHistogram_f",
    "PixelHistogram_u16",
    "PixelHistogram_u32",
    "PixelHistogram_u64",
    "PixelHistogram_u8",
    "hitmap",
    "simulate",
]
