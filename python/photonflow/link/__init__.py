"""Pass frames between processes through a ring of GPU or shared memory. The names follow cuda-link's.

docs/ring.md lists the differences.
"""

from photonflow.link._adapters import CTypesCUDAAdapter, FakeCUDAAdapter, GpuAdapter, HostAdapter
from photonflow.link._errors import (
    CudaIpcError,
    CudaLinkError,
    IncompatiblePeerError,
    IPCEventOpenError,
    ProducerTimeoutError,
    ProtocolError,
)
from photonflow.link._exporter import Exporter
from photonflow.link._importer import Importer
from photonflow.link._policies import ExportPolicy, ImportPolicy
from photonflow.link._types import FrameOutcome, FrameSpec, GpuFrame, ImportOutcome, ImportResult, ImportSpec, SlotMeta

__all__ = [
    "CTypesCUDAAdapter",
    "CudaIpcError",
    "CudaLinkError",
    "ExportPolicy",
    "Exporter",
    "FakeCUDAAdapter",
    "FrameOutcome",
    "FrameSpec",
    "GpuAdapter",
    "GpuFrame",
    "HostAdapter",
    "IPCEventOpenError",
    "ImportOutcome",
    "ImportPolicy",
    "ImportResult",
    "ImportSpec",
    "Importer",
    "IncompatiblePeerError",
    "ProducerTimeoutError",
    "ProtocolError",
    "SlotMeta",
]
