"""Find photons in the frames of X-ray pixel detectors, on a GPU or the CPU. The names follow aare's."""

from typing import TYPE_CHECKING

from photonflow import _aare, _version, experimental, link
from photonflow._arrays import DeviceArray
from photonflow._batch import BatchToken, BatchView
from photonflow._calibration import (
    apply_calibration,
    calculate_pedestal,
    calculate_pedestal_float,
    calculate_pedestal_g0,
    calculate_pedestal_g0_float,
    count_switching_pixels,
    load_calibration,
)
from photonflow._cluster_file import ROI, ClusterFile
from photonflow._correct import CorrectResult, correct
from photonflow._eta import (
    Etad,
    Etaf,
    Etai,
    calculate_cross_eta3,
    calculate_eta2,
    calculate_eta3,
    calculate_full_eta2,
    corner,
    reduce_to_2x2,
    reduce_to_3x3,
)
from photonflow._file import DetectorType, File
from photonflow._files import convert, info
from photonflow._find import find
from photonflow._finder import ClusterFinder, ClusterFinderCUDA, find_cluster_views_batched_iter
from photonflow._finder_mt import ClusterCollector, ClusterFileSink, ClusterFinderMT
from photonflow._flat import Calibration, EtaTables, calibrate, eta
from photonflow._hist import hist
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
from photonflow._interpolator import Interpolator
from photonflow._master import FrameDiscardPolicy, RawMasterFile, ReadoutMode, TimingMode, UDPPortPosition
from photonflow._merge import merge
from photonflow._native import DataWarning, Error
from photonflow._pedestal import PedestalResult, pedestal
from photonflow._raw_file import JungfrauDataFile, RawFile
from photonflow._results import FindResult, FrameSum, HistResult, HitMap, Image, Spectrum
from photonflow._running_pedestal import (
    FastPedestal,
    FastPedestal_d,
    FastPedestal_f,
    FastPedestal_i16,
    Pedestal,
    Pedestal_d,
    Pedestal_f,
    Pedestal_i16,
)
from photonflow._scan import scan
from photonflow._simulate import simulate
from photonflow._sub_file import RawSubFile
from photonflow._vector import Cluster, ClusterVector, hitmap

__version__ = _version.version()

__all__ = [
    "BatchToken",
    "BatchView",
    "Calibration",
    "Cluster",
    "ClusterCollector",
    "ClusterFile",
    "ClusterFileSink",
    "ClusterFinder",
    "ClusterFinderCUDA",
    "ClusterFinderMT",
    "ClusterVector",
    "CorrectResult",
    "DataWarning",
    "DetectorType",
    "DeviceArray",
    "Error",
    "EtaTables",
    "Etad",
    "Etaf",
    "Etai",
    "FastPedestal",
    "FastPedestal_d",
    "FastPedestal_f",
    "FastPedestal_i16",
    "File",
    "FindResult",
    "FrameSum",
    "FrameDiscardPolicy",
    "HistResult",
    "HitMap",
    "Image",
    "Interpolator",
    "JungfrauDataFile",
    "Pedestal",
    "PedestalResult",
    "PedestalTrackingPixelHistogram",
    "Pedestal_d",
    "Pedestal_f",
    "Pedestal_i16",
    "PixelHistogram",
    "PixelHistogramCUDA",
    "PixelHistogram_d",
    "PixelHistogram_f",
    "PixelHistogram_u16",
    "PixelHistogram_u32",
    "PixelHistogram_u64",
    "PixelHistogram_u8",
    "ROI",
    "RawFile",
    "RawMasterFile",
    "RawSubFile",
    "ReadoutMode",
    "Spectrum",
    "TimingMode",
    "UDPPortPosition",
    "apply_calibration",
    "calculate_cross_eta3",
    "calculate_eta2",
    "calculate_eta3",
    "calculate_full_eta2",
    "calculate_pedestal",
    "calculate_pedestal_float",
    "calculate_pedestal_g0",
    "calculate_pedestal_g0_float",
    "calibrate",
    "convert",
    "correct",
    "corner",
    "count_switching_pixels",
    "eta",
    "experimental",
    "find",
    "find_cluster_views_batched_iter",
    "hist",
    "hitmap",
    "info",
    "link",
    "load_calibration",
    "merge",
    "pedestal",
    "reduce_to_2x2",
    "reduce_to_3x3",
    "scan",
    "simulate",
]

if not TYPE_CHECKING:  # a type checker would take every name for defined

    def __getattr__(name):
        return _aare.look_up(__name__, name)
