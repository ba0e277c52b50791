"""How exporters and importers behave."""

import os
from dataclasses import dataclass
from typing import Literal


def _flag(name: str, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    if text not in ("", "0", "1", "false", "true", "no", "yes", "off", "on"):
        raise ValueError(f"{name}={text}: want 0 or 1")
    return text in ("1", "true", "yes", "on") if text else default


@dataclass(frozen=True)
class ExportPolicy:
    """An exporter's settings.

    - `export_sync`: an export waits until the frame is in its slot.
    - `require_source_sync`: a `GpuFrame` with no stream is an error, not a warning.
    - `barrier_enabled`: leave frames out while TouchDesigner asks for a pause. A lossless ring never does.
    - `export_profile`: time each export, for `get_stats`.
    - `mode`: "latest" never waits; "lossless" waits for its importers, and gives up once none has done anything
      for `timeout_ms`.
    - `protocol`: "v0.5" for peers of cuda-link 1.x, "v0.6" for those of 2.x.
    - `group`: a group of users, by name or number, who may use the ring too.

    The other fields are cuda-link's, and have no effect here.
    """

    export_sync: bool = False
    use_graphs: bool = True
    flush_probe: bool = True
    strict_device: bool = False
    require_source_sync: bool = False
    barrier_enabled: bool = True
    barrier_stale_ns: int = 5_000_000_000
    high_priority_stream: bool = True
    export_profile: bool = False
    doorbell: bool = True
    mode: Literal["latest", "lossless"] = "latest"
    timeout_ms: float = 30_000
    protocol: Literal["v0.5", "v0.6"] = "v0.5"
    group: str | int | None = None

    @classmethod
    def from_env(cls) -> "ExportPolicy":
        """Return the defaults, changed by those of cuda-link's variables that have an effect here."""
        return cls(
            export_sync=_flag("CUDALINK_EXPORT_SYNC", False),
            require_source_sync=_flag("CUDALINK_REQUIRE_SOURCE_SYNC", False),
            barrier_enabled=_flag("CUDALINK_ACTIVATION_BARRIER", True),
            export_profile=_flag("CUDALINK_EXPORT_PROFILE", False),
        )

    @classmethod
    def low_latency(cls) -> "ExportPolicy":
        """Return the defaults, which are the fastest."""
        return cls()

    @classmethod
    def for_testing(cls) -> "ExportPolicy":
        """Return settings that depend on neither the environment nor a TouchDesigner on this machine."""
        return cls(barrier_enabled=False)


@dataclass(frozen=True)
class ImportPolicy:
    """An importer's settings.

    Without `reconnect_enabled` the ring must be there at the start, and its first `SHUTDOWN` is final. A wait for
    a frame spins for `wait_spin_us`, and then sleeps. The other fields are cuda-link's, and have no effect here.
    """

    wait_spin_us: int = 500
    d2h_num_streams: int = 1
    d2h_stream_high_priority: bool = False
    allow_pageable_fallback: bool = False
    d2h_pipelined: bool = False
    torch_gpu_wait: bool = False
    torch_gpu_wait_adaptive: bool = False
    gpu_wait_adaptive_window: int = 120
    gpu_wait_adaptive_sleep_pct: float = 5
    debug: bool = False
    reconnect_enabled: bool = True
    reconnect_max_attempts: int = 20
    reconnect_backoff_frames: tuple[int, ...] = ()
    doorbell: bool = True
    wait_backend: str = "auto"

    @classmethod
    def from_env(cls) -> "ImportPolicy":
        """Return the defaults: the variables that tune cuda-link's importer have no effect here."""
        return cls()

    @classmethod
    def low_latency(cls) -> "ImportPolicy":
        """Return settings with which a wait spins for a tenth of a second, and so keeps a core busy."""
        return cls(wait_spin_us=100_000)

    @classmethod
    def for_testing(cls) -> "ImportPolicy":
        """Return the defaults, which need no GPU."""
        return cls()
