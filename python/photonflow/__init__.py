"""Find photons in the frames of X-ray pixel detectors, on a GPU or the CPU. The names follow aare's."""

from photonflow._arrays import DeviceArray
from photonflow._native import DataWarning, Error
from photonflow._simulate import simulate
from photonflow._vector import ClusterVector, hitmap

__all__ = ["ClusterVector", "DataWarning", "DeviceArray", "Error", "hitmap", "simulate"]
