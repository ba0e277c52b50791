"""Arrays between Python and Go, with no copy: NumPy's on the host, and on a GPU through DLPack or CUDA's interface."""

import ctypes
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from photonflow import _native
from photonflow._native import Handle, Lent, call, library

_CUDA, _CUDA_MANAGED = 2, 13  # DLPack's device types
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}


def _itemsize(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


class _HostMemory:
    """The base of a NumPy array over Go's memory, which lives as long as any view of it."""

    def __init__(self, d: dict[str, Any]) -> None:
        self.handle = Handle(d["$array"])
        dtype = np.dtype("uint16" if d["dtype"] == "bfloat16" else d["dtype"])
        self._interface = {
            "version": 3,
            "shape": tuple(d["shape"]),
            "typestr": dtype.str,
            "data": (d["address"], d["read_only"]),
        }

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return dict(self._interface)


class DeviceArray:
    """A C-contiguous array in GPU memory, whose contents are complete.

    `torch.from_dlpack`, `cupy.from_dlpack`, `jax.numpy.from_dlpack` and whatever reads
    `__cuda_array_interface__` take it with no copy. The memory lives as long as any of them uses it.
    """

    def __init__(self, d: dict[str, Any]) -> None:
        self._handle = Handle(d["$array"])
        self._lent = Lent(self._handle, d["address"], d["dtype"], tuple(d["shape"]), d["gpu"])

    @property
    def shape(self) -> tuple[int, ...]:
        return self._lent.shape

    @property
    def dtype(self) -> str:
        """NumPy's name for the element type, or "bfloat16"."""
        return self._lent.dtype

    @property
    def device(self) -> str:
        return f"cuda:{self._lent.gpu}"

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    def numpy(self) -> NDArray[Any]:
        """Return a copy on the host. bfloat16 comes as its bits, in uint16."""
        copy: NDArray[Any] = call("array.copy", array=self._lent, device="cpu")
        return copy

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        raise TypeError("the array is on a GPU; copy it with .numpy()")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        typestr = "<V2" if self.dtype == "bfloat16" else np.dtype(self.dtype).str
        address = self._lent.address if math.prod(self.shape) else 0
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": (address, False), "strides": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._lent.gpu or 0

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the array is on {self.device}; copy it with .numpy()")
        if copy:
            return call("array.copy", array=self._lent, device=self.device).__dlpack__()
        return _capsule(self._handle, self._lent, self.__dlpack_device__())


def _adopt(d: dict[str, Any]) -> Any:
    if d["gpu"] is not None:
        return DeviceArray(d)
    memory = _HostMemory(d)
    if math.prod(d["shape"]) == 0:  # it has no address
        return np.empty(d["shape"], memory.__array_interface__["typestr"])
    return np.asarray(memory)


_native.adopt = _adopt


def _python_function(name: str, result: Any, *args: Any) -> Any:
    """Return a function of Python's C API. Those of `ctypes.pythonapi` are shared with every other package."""
    return ctypes.PYFUNCTYPE(result, *args)((name, ctypes.pythonapi))


_new_capsule = _python_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_capsule_pointer = _python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


@functools.cache
def _capsule_library() -> ctypes.CDLL:
    lib, pointer, int32 = library(), ctypes.c_void_p, ctypes.c_int32
    lib.pf_tensor.argtypes = [ctypes.c_uint64, pointer, int32, int32, ctypes.c_uint8, ctypes.c_uint8, int32, pointer]
    lib.pf_tensor.restype = lib.pf_capsule_name.restype = pointer
    api = ctypes.pythonapi
    lib.pf_use_capsules(ctypes.cast(api.PyCapsule_IsValid, pointer), ctypes.cast(api.PyCapsule_GetPointer, pointer))
    return lib


def _capsule(handle: Handle, a: Lent, device: tuple[int, int]) -> Any:
    lib, shape = _capsule_library(), (ctypes.c_int64 * len(a.shape))(*a.shape)
    code, bits = _CODES[a.dtype.rstrip("0123456789")], 8 * _itemsize(a.dtype)
    shared: Handle = call("array.share", array=handle)
    tensor = lib.pf_tensor(shared.id, a.address, *device, code, bits, len(shape), shape)
    if not tensor:
        raise MemoryError
    capsule = _new_capsule(tensor, lib.pf_capsule_name(), ctypes.cast(lib.pf_drop_capsule, ctypes.c_void_p))
    shared.id = 0  # the capsule owns it now
    return capsule


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _check_contiguous(name: str, shape: tuple[int, ...], strides: Any, itemsize: int) -> None:
    if strides is None or 0 in shape:
        return
    for i, (length, stride) in enumerate(zip(shape, strides, strict=True)):
        if length > 1 and stride != itemsize * math.prod(shape[i + 1 :]):
            raise ValueError(
                f"{name}: an array on the GPU must be C-contiguous; make it so first, as with .contiguous()"
            )


def _from_dlpack(name: str, array: Any, gpu: int) -> Lent:
    # The producer makes our stream wait for its own. We never take the tensor out of its capsule, so the capsule
    # owns it, and calls its deleter when the loan ends.
    stream = call("array.import_stream", gpu=gpu)
    capsule = array.__dlpack__(stream=stream)
    t = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    kind = next((kind for kind, code in _CODES.items() if code == t.code and t.lanes == 1), None)
    if kind is None:
        raise TypeError(f"{name}: DLPack element type {t.code}, of {t.bits} bits, is not supported")
    shape = tuple(t.shape[: t.ndim])
    _check_contiguous(name, shape, t.strides[: t.ndim] if t.strides else None, 1)
    return Lent(capsule, t.data + t.byte_offset, "bool" if kind == "bool" else f"{kind}{t.bits}", shape, gpu, stream)


def _from_cuda_interface(name: str, array: Any) -> Lent:
    face = array.__cuda_array_interface__
    dtype, shape = np.dtype(face["typestr"]), tuple(int(n) for n in face["shape"])
    if not dtype.isnative or dtype.kind not in "biufc" or face.get("mask") is not None:
        raise TypeError(f"{name}: elements of type {face['typestr']}, or a masked array, are not supported on the GPU")
    _check_contiguous(name, shape, face.get("strides"), dtype.itemsize)
    # Before version 3 there is no word of a stream; the default one is the best guess.
    stream = face.get("stream") if face.get("version", 0) >= 3 else 1
    return Lent(array, face["data"][0], dtype.name, shape, -1, stream)


def on_gpu(array: object) -> bool:
    """Tell whether `array` is in GPU memory. Managed memory is: kernels may be writing it."""
    if isinstance(array, np.ndarray):
        return False
    if hasattr(array, "__dlpack_device__"):
        return bool(array.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED))
    return hasattr(array, "__cuda_array_interface__")


def host_array(name: str, array: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return `array` as a C-contiguous NumPy array of `dtype`, with a copy only if needed. Any loss is refused."""
    if np.ma.is_masked(array):
        raise TypeError(f"{name}: the mask of a masked array would be lost; fill it, and pass the mask as a setting")
    given = np.asarray(array)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name}: the elements are {given.dtype}, and must be real numbers")
    wanted = given.dtype.newbyteorder("=") if dtype is None else np.dtype(dtype)
    if given.dtype == wanted and given.flags.c_contiguous and given.flags.aligned:  # the usual case, once a frame
        return given
    with np.errstate(all="ignore"):
        converted = np.require(given, wanted, ["C", "A"])
        exact = np.can_cast(given.dtype, wanted) and (given.dtype.itemsize < 8 or given.dtype.kind == wanted.kind)
        if not exact and not (
            np.array_equal(converted, given, equal_nan=True)
            and np.array_equal(converted.astype(given.dtype), given, equal_nan=True)
        ):
            raise ValueError(f"{name}: some of the {given.dtype} values do not fit {wanted} exactly")
    return converted


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name  # NumPy works it out anew each time, which takes microseconds


def lend(name: str, array: Any, dtype: DTypeLike | None = None) -> Lent:
    """Return `array`, on the host or a GPU, as an argument for `call`. `name` is for messages."""
    if not on_gpu(array):
        host = host_array(name, array, dtype)
        # The buffer export stops ndarray.resize from moving the memory while Go has it.
        return Lent(memoryview(host), host.__array_interface__["data"][0], _name_of(host.dtype), host.shape)
    if isinstance(array, DeviceArray):
        lent = array._lent
    elif hasattr(array, "__dlpack_device__"):
        lent = _from_dlpack(name, array, int(array.__dlpack_device__()[1]))
    else:
        lent = _from_cuda_interface(name, array)
    if dtype is not None and lent.dtype != np.dtype(dtype).name:
        raise TypeError(
            f"{name}: the array on the GPU is {lent.dtype}, and must be {np.dtype(dtype)}; convert it there"
        )
    return lent


def lend_mask(mask: Any, shape: tuple[int, ...] | None = None) -> Lent:
    """Return an image, on the host or a GPU, as 1 where it is not 0. With `shape`, it must have that."""
    if on_gpu(mask):
        mask = call("array.copy", array=lend("mask", mask), device="cpu")
    image = host_array("mask", mask)
    if image.ndim != 2 or image.size == 0 or shape not in (None, image.shape):
        raise ValueError(f"mask has the shape {image.shape}, and must have {shape or '(rows, cols)'}")
    return lend("mask", image != 0, np.uint8)


def _read_only(array: Any) -> bool:
    try:
        return bool(array.__cuda_array_interface__["data"][1])
    except (AttributeError, KeyError, RuntimeError, TypeError):  # it has no such interface, or none for this type
        return False


def lend_output(name: str, array: Any) -> Lent:
    """Like `lend`, for an array that Go writes into, and that therefore cannot be converted."""
    if not on_gpu(array):
        flags = array.flags if isinstance(array, np.ndarray) else None
        if not (flags and flags.c_contiguous and flags.writeable and flags.aligned and array.dtype.isnative):
            raise ValueError(f"{name}: must be a writable, C-contiguous NumPy array, or an array on the GPU")
    elif _read_only(array):
        raise ValueError(f"{name}: the array on the GPU is read-only, as all of JAX's are")
    return lend(name, array)
