"""cuda-link's exceptions, and the library's errors as those."""

from typing import Any

from photonflow import _native


class CudaLinkError(_native.Error):
    """An error of a ring, and the base of the others."""


class CudaIpcError(CudaLinkError):
    """An adapter's GPU, or its memory, cannot be used."""


class ProtocolError(CudaLinkError):
    """The segment under the ring's name is damaged, or is no ring."""


class IncompatiblePeerError(CudaLinkError):
    """The ring's frames do not have the shape or type that the `ImportSpec` asks for."""


class ProducerTimeoutError(CudaLinkError):
    """Never raised: a frame whose copy does not finish gives `ImportOutcome.TIMEOUT`."""


class IPCEventOpenError(CudaIpcError):
    """Never raised: handles that do not open give `ImportOutcome.RECONNECTING`."""


_native._EXCEPTIONS["ring_damaged"] = ProtocolError


def call(operation: str, error: type[CudaLinkError] = CudaLinkError, /, **args: Any) -> Any:
    try:
        return _native.call(operation, **args)
    except CudaLinkError:
        raise
    except _native.Error as e:
        raise error(str(e)) from None
