"""Find photons in the frames of X-ray pixel detectors, on a GPU or the CPU. The names follow aare's."""

from photonflow import link
from photonflow._arrays import DeviceArray
from photonflow._batch import BatchToken, BatchView
from photonflow._cluster_file import ROI, ClusterFile
from photonflow._correct import CorrectResult, correct
from photonflow._file import DetectorType, File
from photonflow._find import find
from photonflow._finder import ClusterFinder, ClusterFinderCUDA, find_cluster_views_batched_iter
from photonflow._flat import Calibration, EtaTables, calibrate, eta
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
from photonflow._results import FindResult, FrameSum, HitMap, Image, Spectrum
from photonflow._scan import scan
from photonflow._simulate import simulate
from photonflow._vector import ClusterVector, hitmap

__version__ = "0.1.0"

__all__ = [
    "BatchToken",
    "BatchView",
    "Calibration",
    "ClusterFile",
    "ClusterFinder",
    "ClusterFinderCUDA",
    "ClusterVector",
    "CorrectResult",
    "DataWarning",
    "DetectorType",
    "DeviceArray",
    "Error",
    "EtaTables",
    "File",
    "FindResult",
    "FrameSum",
    "HitMap",
    "Image",
    "PedestalTrackingPixelHistogram",
    "PixelHistogram",
    "PixelHistogramCUDA",
    "PixelHistogram_d",
    "PixelHistogram_f",
    "PixelHistogram_u16",
    "PixelHistogram_u32",
    "PixelHistogram_u64",
    "PixelHistogram_u8",
    "ROI",
    "Spectrum",
    "calibrate",
    "correct",
    "eta",
    "find",
    "find_cluster_views_batched_iter",
    "hitmap",
    "link",
    "scan",
    "simulate",
]
