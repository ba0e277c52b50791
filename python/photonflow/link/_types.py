"""What goes into an exporter and comes out of an importer."""

import ctypes
import enum
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class FrameSpec:
    """The name of a ring and the form of its frames, which are packed as (height, width, channels).

    `stack` is the most frames in one slot. `detector`, such as "Moench", is passed on to `photonflow find`.
    """

    shm_name: str
    height: int
    width: int
    channels: int = 4
    dtype: str = "uint8"
    num_slots: int = 3
    device: int = 0
    extra_flags: int = 0
    stack: int = 1
    detector: str = ""


@dataclass(slots=True)  # a frozen one would take a microsecond to make
class GpuFrame:
    """`size` bytes at `ptr`, in the memory of the exporter's adapter: one frame, or a stack of them.

    The copy is queued on `producer_stream`, or else on the stream of the last `record_source_sync`. The memory must
    outlive it. `producer_frame` is the number of the first frame; without it the ring counts from 1.
    """

    ptr: int
    size: int
    producer_stream: Any = None
    producer_frame: int | None = None
    source_timestamp_us: int = 0
    stream_id: int = 0


class FrameOutcome(enum.Enum):
    """What an export came to. As in cuda-link, none returns `SKIPPED_NOT_READY`."""

    PUBLISHED = enum.auto()
    SKIPPED_BARRIER = enum.auto()
    SKIPPED_NOT_READY = enum.auto()
    FAILED = enum.auto()


@dataclass(frozen=True)
class ImportSpec:
    """The ring to read. A `shape` (height, width, channels) or `dtype` that is given is checked against its frames.

    `timeout_ms` is how long the copy of a published frame may take.
    """

    shm_name: str
    device: int = 0
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    timeout_ms: float = 5000


class ImportOutcome(enum.Enum):
    """What a call for a frame came to."""

    NEW_FRAME = enum.auto()
    NO_FRAME = enum.auto()
    SHUTDOWN = enum.auto()
    RECONNECTING = enum.auto()
    TIMEOUT = enum.auto()


@dataclass(frozen=True)
class SlotMeta:
    """What went with the frames of a slot. `missed` counts those that the importer passed over just before."""

    numbers: tuple[int, ...]
    source_timestamp_us: int = 0
    stream_id: int = 0
    missed: int = 0

    @property
    def producer_frame(self) -> int:
        """The number of the first frame."""
        return self.numbers[0]


@dataclass(frozen=True)
class ImportResult:
    """An outcome. Only `NEW_FRAME` comes with a `frame` and its `meta`."""

    outcome: ImportOutcome
    frame: Any = None
    meta: SlotMeta | None = None


def dtype_name(dtype: Any) -> str:
    return "bfloat16" if dtype == "bfloat16" else np.dtype(dtype).name


def unsigned(name: str, value: Any, bits: int = 64) -> int:
    """Return an integer or a ctypes pointer as an int. ctypes would wrap one that does not fit."""
    number = (value.value or 0) if isinstance(value, ctypes.c_void_p | ctypes.c_uint64) else operator.index(value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name}: {number} is not in 0 to 2**{bits} - 1")
    return number


def stream_handle(stream: Any) -> int:
    """Return the handle of a PyTorch or CuPy stream, which may also be given as it is."""
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    return unsigned("stream", stream)


def nanoseconds(timeout_ms: float | None) -> int | None:
    """Return None for a wait without end."""
    if timeout_ms is None or timeout_ms == math.inf:
        return None
    if not timeout_ms >= 0:
        raise ValueError(f"timeout_ms: {timeout_ms} must be 0 or more")
    return min(math.ceil(timeout_ms * 1e6), 1 << 62)
