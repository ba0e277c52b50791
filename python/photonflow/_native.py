"""The Go library: loading it, calling its operations, and owning its objects. internal/capi is the other end."""

import ctypes
import itertools
import json
import math
import operator
import os
import sys
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


class Error(RuntimeError):
    """An error of the library."""


class DataWarning(UserWarning):
    """A sign that a result may be wrong. `code` is stable, for programs."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


def warn_once(found: list[dict[str, str]] | None, seen: set[str], source: str = "") -> None:
    """Give the library's warnings, once for each code and `source`, at the first caller outside photonflow."""
    for warning in found or ():
        if (key := source + warning["code"]) not in seen:
            seen.add(key)
            caller, level = sys._getframe(), 1
            while caller.f_back and caller.f_globals.get("__package__") == __package__:
                caller, level = caller.f_back, level + 1
            warnings.warn(DataWarning(warning["message"], warning["code"]), stacklevel=level)


_EXCEPTIONS: dict[str, type[Exception]] = {
    "not_found": FileNotFoundError,
    "exists": FileExistsError,
    "permission": PermissionError,
    "memory": MemoryError,
    "usage": ValueError,
}

_library: ctypes.CDLL | None = None
_loading = threading.Lock()
_forked = False


def _after_fork() -> None:
    global _forked, _loading
    _forked, _loading = _library is not None, threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


def library() -> ctypes.CDLL:
    """Return the library. It loads on first use, so a process that has only imported photonflow may still fork."""
    if _forked:
        raise Error(
            "photonflow cannot be used in a process that was forked after its first use; "
            'start processes with "spawn", as in multiprocessing.get_context("spawn")'
        )
    return _library or _load()


def _hdf5_folders() -> list[Path]:
    """Return where h5py's wheel or conda may have put libhdf5. They are searched only when HDF5 is first used."""
    wheel, conda = ("h5py", "Library/bin") if sys.platform == "win32" else ("h5py.libs", "lib")
    return [*(Path(entry, wheel).absolute() for entry in sys.path if entry), Path(sys.prefix, conda)]


def _load() -> ctypes.CDLL:
    global _library
    with _loading:
        if _library is None:
            name = "photonflow.dll" if sys.platform == "win32" else "libphotonflow.so"
            lib = ctypes.CDLL(os.environ.get("PHOTONFLOW_LIBRARY") or str(Path(__file__).with_name(name)))
            lib.pf_call.argtypes, lib.pf_call.restype = [ctypes.c_char_p, ctypes.c_char_p], _Reply
            lib.pf_free.argtypes, lib.pf_free.restype = [ctypes.c_void_p], None
            number, address = ctypes.c_uint64, ctypes.c_void_p
            lib.pf_find_one.argtypes = [number, address, number, address, ctypes.c_int64]
            lib.pf_find_one.restype = ctypes.c_int64
            lib.pf_release.argtypes, lib.pf_release.restype = [ctypes.c_uint64], None
            lib.pf_look_for_hdf5.argtypes, lib.pf_look_for_hdf5.restype = [ctypes.c_char_p], None
            for folder in _hdf5_folders():
                lib.pf_look_for_hdf5(os.fsencode(folder))
            _library = lib
        return _library


class Handle:
    """A Go object, which is released by `close` or with this wrapper. Using it after that is an error."""

    __slots__ = ("__weakref__", "id")

    def __init__(self, id: int) -> None:
        self.id = id

    def close(self) -> None:
        if _library is not None and not _forked:
            _library.pf_release(self.id)
            self.id = 0  # no handle, so __del__, in which Python would drop a Ctrl-C, has nothing to do
            if _loans:  # the object may have held some
                _exchange("nothing", b'{"args":{}}')

    def __del__(self, finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if getattr(self, "id", 0) and not finalizing():  # Ctrl-C may have come before __init__
            self.close()

    def __reduce__(self) -> Any:
        raise TypeError("photonflow's objects cannot be copied or pickled; pass their settings or their arrays")


@dataclass(frozen=True, slots=True)
class Lent:
    """An array argument: C-contiguous memory that `owner` keeps alive, for as long as Go has a use for it."""

    owner: object
    address: int
    dtype: str
    shape: tuple[int, ...]
    gpu: int | None = None  # -1 if the driver must be asked
    stream: int | None = None  # whose work so far makes the contents


_loans: dict[int, object] = {}
_loan_numbers = itertools.count(1)

# Set by _arrays, which turns the description of a returned array into the array.
adopt: Callable[[dict[str, Any]], Any] = dict


def finite(name: str, value: float) -> float:
    """Return `value` as a float for `call`, whose JSON has no NaN or infinity. `name` is for the message."""
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{name} is {number}, and must be finite")
    return number


def integer(name: str, value: Any) -> int | None:
    """Return `value` as an integer for `call`, or None for None. `name` is for the message."""
    try:
        return None if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}, and must be an integer") from None


def _encode(value: object) -> Any:
    if isinstance(value, Handle):
        return value.id
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"photonflow cannot take a {type(value).__name__} here")


_encoder = json.JSONEncoder(default=_encode, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_decoder = json.JSONDecoder(
    object_hook=lambda d: adopt(d) if "$array" in d else Handle(d["$handle"]) if "$handle" in d else d
)


class _Reply(ctypes.c_void_p):
    """The text that the library returns.

    Ctrl-C is raised just as the library returns, before Python can store the result. A reply that is dropped unread
    therefore settles its own affairs: its loans, its arrays, and a task that is still running.
    """

    task = 0

    def read(self) -> dict[str, Any]:
        # The text stays until all is settled, so that after Ctrl-C in here __del__ starts again.
        reply: dict[str, Any] = _decoder.decode(ctypes.string_at(self.value or 0).decode())
        for loan in reply.get("returned", ()):
            _loans.pop(loan, None)
        self.task, free = reply.get("pending", 0), library().pf_free
        address, self.value = self.value, None
        free(address)
        return reply

    def abandon(self) -> None:
        if self.value:
            self.read()
        if self.task:
            _cancel(self.task)

    def __del__(self) -> None:
        if self.value:
            self.abandon()


def _exchange(name: str, message: bytes) -> dict[str, Any]:
    reply: dict[str, Any] = library().pf_call(name.encode(), message).read()
    return reply


def call(name: str, /, on_wait: Callable[[], None] | None = None, **args: Any) -> Any:
    """Run an operation, without the GIL. Arrays go in as `Lent`, and come out as NumPy arrays or `DeviceArray`.

    While a slow one runs, `on_wait` is called about 20 times a second. Ctrl-C cancels it, and waits for its end.
    """
    global _loans
    pf_call, operation = library().pf_call, name.encode()
    lent = {key: (next(_loan_numbers), args.pop(key)) for key in list(args) if isinstance(args[key], Lent)}
    arrays = {
        key: {"loan": loan, "address": a.address, "dtype": a.dtype, "shape": a.shape, "gpu": a.gpu, "stream": a.stream}
        for key, (loan, a) in lent.items()
    }
    try:
        message = _encoder.encode({"args": args, "arrays": arrays}).encode()
    except UnicodeEncodeError as error:  # Go would put U+FFFD in its place, and so name another file
        near = error.object[max(error.start - 40, 0) : error.end]
        raise ValueError(f"a name is not UTF-8, near {near!r}; rename it, or use a link to it") from None
    # Python looks for Ctrl-C after a call, but not after an operator: no loan is booked that Go never hears of.
    _loans |= {loan: a.owner for loan, a in lent.values()}
    first: _Reply = pf_call(operation, message)
    try:
        reply = first.read()
        while first.task and "pending" in (reply := _wait(first.task, cancel=False)):
            if on_wait:
                on_wait()
    except BaseException:
        first.abandon()
        raise
    if "error" in reply:
        raise _EXCEPTIONS.get(reply.get("kind", ""), Error)(reply["error"])
    return reply["value"]


def _wait(task: int, cancel: bool) -> dict[str, Any]:
    return _exchange("wait", _encoder.encode({"args": {"task": task, "cancel": cancel}}).encode())


def _cancel(task: int) -> None:
    while "pending" in _wait(task, cancel=True):
        pass
