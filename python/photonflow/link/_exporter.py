"""The writer of a ring."""

import ctypes
import dataclasses
import logging
import math
import warnings
import weakref
from collections.abc import Iterable
from typing import Any, NoReturn

from photonflow._arrays import _itemsize, lend
from photonflow._native import DataWarning, Handle, Lent, library
from photonflow.link._adapters import Adapter, GpuAdapter, device_name
from photonflow.link._errors import CudaLinkError, call
from photonflow.link._policies import ExportPolicy
from photonflow.link._types import (
    FrameOutcome,
    FrameSpec,
    GpuFrame,
    SlotMeta,
    dtype_name,
    nanoseconds,
    stream_handle,
    unsigned,
)

_log = logging.getLogger("photonflow.link")
_PUBLISHED = FrameOutcome.PUBLISHED
_GPU_BLOCK = 2 << 20  # slots on a GPU are whole blocks


class Exporter:
    """Writes a ring, on the GPU of `spec` unless `cuda` says otherwise.

    Close it, or use `with`: one that is dropped, or left by an exception, tells its importers that frames are missing.
    """

    def __init__(
        self, spec: FrameSpec, policy: ExportPolicy | None = None, cuda: Adapter | None = None, barrier: None = None
    ) -> None:
        if barrier is not None:
            raise NotImplementedError("barrier: photonflow heeds only TouchDesigner's own; see barrier_enabled")
        self.spec, self.policy = spec, policy or ExportPolicy.from_env()
        if self.policy.mode not in ("latest", "lossless"):
            raise ValueError(f'mode: want "latest" or "lossless", not {self.policy.mode!r}')
        for field in ("channels", "num_slots", "stack"):  # the library would take 0 for its own default
            if getattr(spec, field) < 1:
                raise ValueError(f"{field}: {getattr(spec, field)} must be at least 1")
        device = device_name(GpuAdapter(spec.device) if cuda is None else cuda)
        self._dtype, self._shape = dtype_name(spec.dtype), (spec.height, spec.width, spec.channels)
        self._on_gpu, self._lossless = device != "cpu", self.policy.mode == "lossless"
        timeout = nanoseconds(self.policy.timeout_ms)
        form = {"height": spec.height, "width": spec.width, "channels": spec.channels, "dtype": self._dtype}
        ring = {"name": spec.shm_name, "slots": spec.num_slots, "stack": spec.stack, "flags": spec.extra_flags}
        handle: Handle = call(
            "link.open_exporter",
            device=device,
            spec={**form, **ring, "detector": spec.detector},
            protocol=self.policy.protocol,
            group="" if self.policy.group is None else str(self.policy.group),
            timeout=1 << 62 if timeout is None else max(timeout, 1),
            lossless=self._lossless,
            block=self.policy.export_sync,
            profile=self.policy.export_profile,
            pauses=self.policy.barrier_enabled,
        )
        self._id = handle.id
        weakref.finalize(self, handle.close)  # also at exit, so that no segment is left behind
        self.data_size = int(math.prod(self._shape)) * _itemsize(self._dtype)
        """The bytes in one frame."""
        unit = _GPU_BLOCK if self._on_gpu else 1
        self.buffer_size = -(-self.data_size * spec.stack // unit) * unit
        """The bytes allocated for one slot."""
        self._closed = False
        self._stream: Any = None
        self._last: tuple[Any, int, int, int] | None = None  # the numbers or the first, the count, the time, the id
        i64, u64, pointer = ctypes.c_int64, ctypes.c_uint64, ctypes.c_void_p
        library().pf_link_export.argtypes = [u64, pointer, i64, pointer, i64, u64, ctypes.c_uint32]

    @classmethod
    def open(
        cls, spec: FrameSpec, policy: ExportPolicy | None = None, cuda: Adapter | None = None, barrier: None = None
    ) -> "Exporter":
        """The constructor, under cuda-link's name."""
        return cls(spec, policy, cuda, barrier)

    def record_source_sync(self, stream: Any) -> None:
        """Queue the copies of later `GpuFrame`s on `stream`: a PyTorch or CuPy stream, or a handle that stays valid."""
        self._stream = 0 if stream is None else stream

    def export(
        self, frame: Any, *, numbers: Iterable[int] | None = None, source_timestamp_us: int = 0, stream_id: int = 0
    ) -> FrameOutcome:
        """Copy a frame, or a stack of them, into a slot and publish it.

        The copy of a `GpuFrame` is only queued. If that fails the cause is logged and the outcome is `FAILED`, but a
        lossless ring raises. An array, of PyTorch, CuPy, JAX or NumPy, has been copied at the return, and errors
        raise; the keywords are for arrays.
        """
        if not isinstance(frame, GpuFrame):
            return self._export_array(frame, _meta(numbers, source_timestamp_us, stream_id))
        if numbers is not None or source_timestamp_us or stream_id:
            raise TypeError("a GpuFrame carries its own number, time and stream id")
        ptr, size, stream = frame.ptr, frame.size, frame.producer_stream
        if stream is None:
            stream = self._stream
        if type(stream) is not int:
            stream = self._unordered() if stream is None else stream_handle(stream)
        if type(ptr) is not int or type(size) is not int or (ptr | size | stream) >> 63:
            ptr, size, stream = unsigned("ptr", ptr, 63), unsigned("size", size, 63), unsigned("stream", stream, 63)
        first = -1 if frame.producer_frame is None else unsigned("producer_frame", frame.producer_frame, 63)
        time, source = frame.source_timestamp_us, frame.stream_id
        if time or source:
            time, source = unsigned("source_timestamp_us", time), unsigned("stream_id", source, 32)

        status = library().pf_link_export(self._id, ptr, size, stream, first, time, source)
        if status == 2:  # it has to wait, or has an error to name
            raw = dict(address=ptr, size=size, stream=stream, first=first, sourcetime=time, streamid=source)
            try:
                status = 0 if call("link.export_raw", exporter=self._id, raw=raw) else 1
            except CudaLinkError as e:
                if self._lossless or self._closed:
                    raise
                _log.error("%s", e)
                return FrameOutcome.FAILED
        if status:
            return FrameOutcome.SKIPPED_BARRIER
        self._last = (first, size // self.data_size, time, source)
        return _PUBLISHED

    def _unordered(self) -> int:
        message = "a GpuFrame came with no stream: call record_source_sync, or give it a producer_stream"
        if self.policy.require_source_sync:
            raise CudaLinkError(message)
        self._stream = 0
        if self._on_gpu:
            warnings.warn(DataWarning(message + "; the default stream is assumed", "no_source_sync"), stacklevel=3)
        return 0

    def _lend(self, array: Any) -> Lent:
        if self._dtype != "bfloat16":
            return lend("frame", array, self._dtype)
        lent = lend("frame", array)
        if lent.dtype not in ("bfloat16", "uint16"):
            raise TypeError(f"frame: the array is {lent.dtype}, and must be bfloat16, or its bits in uint16")
        return dataclasses.replace(lent, dtype="bfloat16")

    def _export_array(self, array: Any, meta: dict[str, Any]) -> FrameOutcome:
        lent = self._lend(array)
        shapes = (self._shape, self._shape[:2]) if self.spec.channels == 1 else (self._shape,)
        if lent.shape not in shapes and lent.shape[1:] not in shapes:
            raise ValueError(f"frame: the shape is {lent.shape}, and must be {shapes[-1]} or a stack of those")
        if not call("link.export", exporter=self._id, frames=lent, meta=meta):
            return FrameOutcome.SKIPPED_BARRIER
        return self._published(1 if lent.shape in shapes else lent.shape[0], meta)

    def _published(self, count: int, meta: dict[str, Any]) -> FrameOutcome:
        self._last = (meta["numbers"] or -1, count, meta["sourcetime"], meta["streamid"])
        return _PUBLISHED

    def acquire(self, stream: Any = None) -> Any:
        """Return a slot to render into, of shape (stack, height, width, channels), or None while the barrier is up.

        It is a `DeviceArray`, or a NumPy array on a host ring. Write it on `stream`, which is that of
        `record_source_sync` or else the default one, and only until `publish`.
        """
        self._rendering = next(s for s in (stream, self._stream, 0) if s is not None)  # kept alive for publish
        return call("link.acquire", exporter=self._id, stream=stream_handle(self._rendering))

    def publish(
        self,
        count: int | None = None,
        *,
        numbers: Iterable[int] | None = None,
        source_timestamp_us: int = 0,
        stream_id: int = 0,
    ) -> FrameOutcome:
        """Hand over the first `count` frames of the acquired slot, or all, once the work on its stream is done."""
        count, meta = self.spec.stack if count is None else count, _meta(numbers, source_timestamp_us, stream_id)
        call("link.publish", exporter=self._id, count=count, meta=meta)
        return self._published(count, meta)

    def wait_for_importers(self, count: int = 1, timeout_ms: float | None = None) -> None:
        """Wait until `count` of photonflow's importers are attached, or raise TimeoutError. Stock ones are not seen."""
        if not call("link.wait_for_importers", exporter=self._id, count=count, wait=nanoseconds(timeout_ms)):
            raise TimeoutError(f"ring {self.spec.shm_name}: fewer than {count} importers after {timeout_ms} ms")

    def _totals(self) -> dict[str, int]:
        totals: dict[str, int] = call("link.exporter_stats", exporter=self._id)
        return totals

    @property
    def frame_count(self) -> int:
        """The frames published."""
        return self._totals()["frames"]

    @property
    def write_idx(self) -> int:
        """The slots published."""
        return self._totals()["publications"]

    @property
    def last_slot_meta(self) -> SlotMeta | None:
        """What went with the last publication."""
        if self._last is None:
            return None
        numbers, count, time, source = self._last
        if isinstance(numbers, int):
            first = self.frame_count - count + 1 if numbers < 0 else numbers
            numbers = range(first, first + count)
        return SlotMeta(tuple(numbers), time, source)

    def is_ready(self) -> bool:
        """Tell whether the ring is open."""
        return not self._closed

    def get_stats(self) -> dict[str, Any]:
        """Return the totals, also after `close`. The times need `export_profile`."""
        totals = self._totals()
        per_export = 1e-3 / max(totals["publications"], 1)
        return {
            "initialized": not self._closed,
            "closed": self._closed,
            "shm_name": self.spec.shm_name,
            "resolution": "{1}x{0}x{2}".format(*self._shape),
            "dtype": self._dtype,
            "num_slots": self.spec.num_slots,
            "data_size_kb": self.data_size / 1024,
            "buffer_size_mb": self.buffer_size / 1024**2,
            "frame_count": totals["frames"],
            "write_idx": totals["publications"],
            "hws_mode": "unknown",
            "avg_memcpy_us": totals["copy_ns"] * per_export,
            "avg_total_us": (totals["wait_ns"] + totals["copy_ns"] + totals["publish_ns"]) * per_export,
            "dev_ptrs": [],
            "mode": self.policy.mode,
            "skipped": totals["skipped"],
            "importers": totals["importers"],
            "untaken": totals["untaken"],
        }

    def attach_nvml_observer(self, observer: object) -> NoReturn:
        """Not offered."""
        raise NotImplementedError("photonflow does not use NVML; ask the observer itself for its figures")

    def close(self) -> None:
        """End the ring. A lossless one first waits until its importers have taken everything.

        Frames that nobody took raise if an importer died or gave up, and otherwise give a warning.
        """
        was_open = not self._closed
        self._closed = True
        call("link.close_exporter", exporter=self._id)
        if was_open and (untaken := self._totals()["untaken"]):
            message = f"ring {self.spec.shm_name}: no importer took {untaken} of its frames"
            warnings.warn(DataWarning(message, "untaken_frames"), stacklevel=2)

    def abort(self) -> None:
        """End the ring at once, and tell the importers that frames are missing."""
        if not self._closed:
            self._closed = True
            call("link.close_exporter", exporter=self._id, abort=True)

    def __enter__(self) -> "Exporter":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Exporter cannot be copied or pickled; pass its FrameSpec")


def _meta(numbers: Iterable[int] | None, time: int, stream_id: int) -> dict[str, Any]:
    return {
        "numbers": None if numbers is None else [unsigned("numbers", n) for n in numbers],
        "sourcetime": unsigned("source_timestamp_us", time),
        "streamid": unsigned("stream_id", stream_id, 32),
    }
