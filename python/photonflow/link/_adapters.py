"""The values of `cuda=`: where a ring's slots are, and plain memory there."""

import ctypes

from photonflow._native import Lent
from photonflow.link._errors import CudaIpcError, call
from photonflow.link._types import unsigned

Pointer = ctypes.c_void_p | int


class Adapter:
    def __init__(self, device: int, name: str) -> None:
        self.device = device
        self._name = name
        self._blocks: dict[int, object] = {}

    def malloc(self, size: int) -> ctypes.c_void_p:
        """Return `size` bytes, which last until `free` or the end of the adapter."""
        block = call("link.malloc", CudaIpcError, device=self._name, size=max(unsigned("size", size, 63), 1))
        self._blocks[block["address"]] = block["owner"]
        return ctypes.c_void_p(block["address"])

    def free(self, ptr: Pointer) -> None:
        """Give up what `malloc` returned. On a GPU it goes once the queued work is done."""
        if (address := unsigned("ptr", ptr)) and self._blocks.pop(address, None) is None:
            raise CudaIpcError(f"{address:#x} is not from this adapter's malloc, or is already free")

    def memcpy(self, dst: Pointer, src: Pointer, count: int, kind: int) -> None:
        """Copy bytes, and wait. `kind` is CUDA's: 0 within the host, 1 to the device, 2 from it, 3 within it."""
        if kind not in range(4):
            raise ValueError(f"kind: {kind} must be 0 to 3")
        to, origin, count = unsigned("dst", dst), unsigned("src", src), unsigned("count", count, 63)
        if count and not (to and origin):
            raise ValueError("dst or src is a null pointer")
        if kind == 0 or self._name == "cpu":
            ctypes.memmove(to, origin, count)
            return
        call(
            "link.memcpy",
            CudaIpcError,
            device=self._name,
            dst=Lent(self, to, "uint8", (count,), self.device if kind & 1 else None),
            src=Lent(self, origin, "uint8", (count,), self.device if kind & 2 else None),
        )


class GpuAdapter(Adapter):
    """A GPU, by its number."""

    def __init__(self, device: int = 0) -> None:
        super().__init__(device, f"cuda:{device}")
        try:
            call("device.open", CudaIpcError, device=self._name)
        except CudaIpcError as e:
            raise CudaIpcError(f"{e}; for a ring in host memory, pass cuda=HostAdapter()") from None

    @classmethod
    def for_device(cls, device: int = 0) -> "GpuAdapter":
        """The constructor, under cuda-link's name."""
        return cls(device)


class HostAdapter(Adapter):
    """The host in place of a GPU: the slots are shared memory, the pixels move, and streams are ignored."""

    def __init__(self, device: int = 0) -> None:
        super().__init__(device, "cpu")


CTypesCUDAAdapter = GpuAdapter
FakeCUDAAdapter = HostAdapter


def device_name(cuda: object) -> str:
    if not isinstance(cuda, Adapter):
        raise TypeError(f"cuda: want photonflow.link's GpuAdapter or HostAdapter, not a {type(cuda).__name__}")
    return cuda._name
