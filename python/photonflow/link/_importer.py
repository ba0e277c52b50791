"""The reader of a ring."""

import functools
import importlib
import importlib.util
import threading
import warnings
from typing import Any, NoReturn

from photonflow._arrays import DeviceArray
from photonflow._native import DataWarning, Handle
from photonflow.link._adapters import Adapter, device_name
from photonflow.link._errors import CudaLinkError, IncompatiblePeerError, call
from photonflow.link._policies import ImportPolicy
from photonflow.link._types import (
    ImportOutcome,
    ImportResult,
    ImportSpec,
    SlotMeta,
    dtype_name,
    nanoseconds,
    stream_handle,
)

_OUTCOMES = {outcome.name.lower().replace("_", " "): outcome for outcome in ImportOutcome}
_MAX_VIEWS = 64


@functools.cache
def _torch() -> Any:
    """Return PyTorch, or None if it is missing or cannot use a GPU."""
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


class Importer:
    """Reads a ring, which it may precede, and follows through restarts. Without a GPU it reads rings in host memory.

    Frames have the shape (height, width, channels), or (frames, height, width, channels) if the ring has stacks.
    A call for a frame waits for a publication as long as `timeout_ms`, or for good if that is None.
    """

    wait_backend_name = "photonflow"

    def __init__(self, spec: ImportSpec, policy: ImportPolicy | None = None, cuda: Adapter | None = None) -> None:
        self.spec, self.policy = spec, policy or ImportPolicy.from_env()
        self.last_latency = 0.0
        """The milliseconds from the publication of the last frame to its delivery."""
        self.last_slot_meta: SlotMeta | None = None
        self._lock = threading.Lock()
        self._closed = self._ended = self._warned = False
        self._stream: Any = 0  # which uses the last view
        self._views: dict[tuple[int, int, str], Any] = {}  # making one costs more than receiving a frame
        default = f"cuda:{spec.device}" if spec.device else "auto"
        timeout = nanoseconds(spec.timeout_ms)
        self._handle: Handle = call(
            "link.open_importer",
            device=default if cuda is None else device_name(cuda),
            name=spec.shm_name,
            timeout=1 << 62 if timeout is None else max(timeout, 1),
            spin=nanoseconds(max(self.policy.wait_spin_us, 0) / 1000) or 0,
            mustexist=not self.policy.reconnect_enabled,
        )
        stats = self.get_stats()
        if stats["initialized"]:
            self._check(stats["shape"], stats["dtype"])

    @classmethod
    def open(cls, spec: ImportSpec, policy: ImportPolicy | None = None, cuda: Adapter | None = None) -> "Importer":
        """The constructor, under cuda-link's name."""
        return cls(spec, policy, cuda)

    def get_frame(self, stream: Any = None, *, timeout_ms: float | None = 0) -> ImportResult:
        """Return a view of the next slot: a PyTorch tensor, or else a `DeviceArray`; on a host ring, NumPy's.

        Do not write to it. It holds its slot until the next call, and until the work then on `stream` is done; that
        is PyTorch's current stream, or the default one, unless given. Later its contents move on.
        """
        return self._get("torch", stream, timeout_ms)

    def get_frame_cupy(self, stream: Any = None, *, timeout_ms: float | None = 0) -> ImportResult:
        """Like `get_frame`, with a CuPy array and CuPy's current stream. A host ring's frames are copied."""
        importlib.import_module("cupy")  # before a frame is taken
        return self._get("cupy", stream, timeout_ms)

    def get_frame_numpy(self, *, timeout_ms: float | None = 0) -> ImportResult:
        """Return a copy of the next slot, which is whole and yours to keep. bfloat16 comes as its bits, in uint16."""
        return self._get("copy", None, timeout_ms)

    def wait_for_doorbell(self, timeout_ms: float | None) -> bool:
        """Wait until a call would give a frame or `SHUTDOWN`, and tell whether it would. It ends the last view."""
        with self._lock:
            return self._ended or self._next(timeout_ms, peek=True)["outcome"] in ("new frame", "shutdown")

    def _next(self, timeout_ms: float | None, **how: bool) -> dict[str, Any]:
        if self._closed:
            raise CudaLinkError("the importer is closed")
        after = stream_handle(self._stream)
        got: dict[str, Any] = call("link.next", importer=self._handle, after=after, wait=nanoseconds(timeout_ms), **how)
        return got

    def _get(self, kind: str, stream: Any, timeout_ms: float | None) -> ImportResult:
        if stream is not None:
            stream_handle(stream)  # a bad one is refused before a frame is taken
        with self._lock:
            if self._ended:
                return ImportResult(ImportOutcome.SHUTDOWN)
            got = self._next(timeout_ms, copy=kind == "copy")
            result = ImportResult(outcome := _OUTCOMES[got["outcome"]])
            if outcome is ImportOutcome.NEW_FRAME:
                meta = got["meta"]
                self.last_latency = got["latency_ms"]
                self.last_slot_meta = SlotMeta(
                    tuple(meta["Numbers"]), meta["SourceTime"], meta["StreamID"], got["missed"]
                )
                frame = (
                    got["copy"] if kind == "copy" else self._view(got["address"], len(meta["Numbers"]), kind, stream)
                )
                if self.spec.shape is not None or self.spec.dtype is not None:
                    stats = self.get_stats()
                    self._check(stats["shape"], stats["dtype"])
                result = ImportResult(outcome, frame, self.last_slot_meta)
            elif outcome in (ImportOutcome.SHUTDOWN, ImportOutcome.RECONNECTING):
                self._views.clear()
                self._ended = outcome is ImportOutcome.SHUTDOWN and not self.policy.reconnect_enabled
        self._warn_of(got["overwritten"], stacklevel=4)
        if got["lost"]:
            message = f"ring {self.spec.shm_name}: the exporter ended without closing it, so frames may be missing"
            warnings.warn(DataWarning(message, "exporter_lost"), stacklevel=3)
        return result

    def _view(self, address: int, count: int, kind: str, stream: Any) -> Any:
        # An address names one slot for as long as its view is kept here, since that keeps it mapped.
        if (known := self._views.get((address, count, kind))) is None:
            view, module = call("link.view", importer=self._handle), None
            if isinstance(view, DeviceArray) and (module := _torch() if kind == "torch" else _cupy()):
                known = module.from_dlpack(view), module, view.__dlpack_device__()[1]
            else:
                known = view, None, 0
            if len(self._views) == _MAX_VIEWS:
                self._views.clear()
            self._views[address, count, kind] = known
        view, module, gpu = known
        if module is None:
            self._stream = 0 if stream is None else stream
            if isinstance(view, DeviceArray):
                return view
            return _cupy().asarray(view) if kind == "cupy" else view.view()
        if kind == "torch":
            self._stream = module.cuda.current_stream(gpu) if stream is None else stream
            return view.detach()
        self._stream = module.cuda.get_current_stream(gpu) if stream is None else stream
        return view.view()

    def _check(self, shape: tuple[int, ...] | None, dtype: str | None) -> None:
        if shape is None:  # closed by another thread
            return
        wanted = shape if self.spec.shape is None else (*self.spec.shape, 1)[: max(len(self.spec.shape), 3)]
        if wanted != shape or (self.spec.dtype is not None and dtype_name(self.spec.dtype) != dtype):
            raise IncompatiblePeerError(
                f"ring {self.spec.shm_name}: its frames are {dtype} {shape}, not {self.spec.dtype or dtype} {wanted}"
            )

    def _warn_of(self, overwritten: int, stacklevel: int) -> None:
        if overwritten and not self._warned:
            self._warned = True
            message = (
                f"ring {self.spec.shm_name}: a view was overwritten while in use; get_stats() counts these. "
                'Use get_frame_numpy(), more slots, or mode="lossless"'
            )
            warnings.warn(DataWarning(message, "overwritten"), stacklevel=stacklevel)

    def request_immediate_reconnect(self) -> None:
        """Attach now if there is a ring. Every call for a frame tries that too."""
        call("link.connect", importer=self._handle)

    def is_ready(self) -> bool:
        """Tell whether the importer is attached to a ring."""
        return bool(self.get_stats()["initialized"])

    @property
    def frame_count(self) -> int:
        """The frames given out."""
        return int(self.get_stats()["frame_count"])

    def get_stats(self) -> dict[str, Any]:
        """Return the totals over all sessions, also after `close`. `missed` and `overwritten` count frames."""
        totals = call("link.importer_stats", importer=self._handle)
        ring = totals["ring"]
        return {
            "initialized": ring is not None,
            "shm_name": self.spec.shm_name,
            "shape": ring and (ring["height"], ring["width"], ring["channels"]),
            "dtype": ring and ring["dtype"],
            "device": self.spec.device,
            "num_slots": ring and ring["slots"],
            "frame_count": totals["frames"],
            "torch_available": _installed("torch"),
            "numpy_available": True,
            "dev_ptrs": [],
            "tensor_device": ring and (f"cuda:{self.spec.device}" if ring["on_gpu"] else "cpu"),
            "wait_backend": self.wait_backend_name,
            # These describe cuda-link's ways of waiting, none of which is used here.
            **dict.fromkeys(("wait_spin_hits", "wait_sleep_hits", "avg_spin_us", "avg_sleep_us"), 0),
            "gpu_wait_active": False,
            "gpu_wait_latched_frame": None,
            "mode": ring and ring["mode"],
            "stack": ring and ring["stack"],
            "missed": totals["missed"],
            "overwritten": totals["overwritten"],
            "sessions": totals["sessions"],
            "earlier": totals["earlier"],
        }

    @classmethod
    def from_connection(cls, *args: object, **kwargs: object) -> NoReturn:
        """Not offered."""
        raise NotImplementedError("photonflow has no connection objects; use Importer.open")

    def attach_nvml_observer(self, observer: object) -> NoReturn:
        """Not offered."""
        raise NotImplementedError("photonflow does not use NVML; ask the observer itself for its figures")

    def close(self) -> None:
        """Detach, and end the last view and any wait. The arrays given out can still be read."""
        self._closed = True
        call("link.close_importer", importer=self._handle)
        self._views.clear()
        self._warn_of(self.get_stats()["overwritten"], stacklevel=3)

    def __enter__(self) -> "Importer":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind not in (None, GeneratorExit):  # a lossless exporter must learn that we failed
            call("link.close_importer", importer=self._handle, abort=True)
        self.close()


def _cupy() -> Any:
    return importlib.import_module("cupy")


@functools.cache
def _installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None
