"""`RawMasterFile`: what the master of an slsReceiver run says, under aare's names."""

import enum
import errno
import itertools
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from photonflow._cluster_file import ROI
from photonflow._file import DetectorType
from photonflow._native import Error, call

_Choice = TypeVar("_Choice")


class FrameDiscardPolicy(enum.IntEnum):
    """Which frames the receiver left out: none, those with no packet, or all incomplete ones."""

    NoDiscard = 0
    Discard = 1
    DiscardPartial = 2


class ReadoutMode(enum.IntEnum):
    """The samples that a chip test board took. Every other detector has UNKNOWN."""

    ANALOG_ONLY = 0
    DIGITAL_ONLY = 1
    ANALOG_AND_DIGITAL = 2
    TRANSCEIVER_ONLY = 3
    DIGITAL_AND_TRANSCEIVER = 4
    UNKNOWN = 5


class TimingMode(enum.IntEnum):
    """What started each exposure."""

    AUTO_TIMING = 0
    TRIGGER_EXPOSURE = 1
    GATED = 2
    BURST_TRIGGER = 3
    TRIGGER_GATED = 4


class UDPPortPosition(enum.IntEnum):
    """The half of a module that a port sends."""

    LEFT = 0
    RIGHT = 1
    TOP = 2
    BOTTOM = 3


_POLICIES = {
    "nodiscard": FrameDiscardPolicy.NoDiscard,
    "discard": FrameDiscardPolicy.Discard,
    "discardempty": FrameDiscardPolicy.Discard,
    "discardpartial": FrameDiscardPolicy.DiscardPartial,
}
_TIMINGS = dict(zip(("auto", "trigger", "gating", "burst_trigger", "trigger_gating"), TimingMode, strict=True))
_READOUTS: dict[tuple[str, ...], ReadoutMode] = {
    ("analog",): ReadoutMode.ANALOG_ONLY,
    ("digital",): ReadoutMode.DIGITAL_ONLY,
    ("analog", "digital"): ReadoutMode.ANALOG_AND_DIGITAL,
    ("transceiver",): ReadoutMode.TRANSCEIVER_ONLY,
    ("digital", "transceiver"): ReadoutMode.DIGITAL_AND_TRANSCEIVER,
}


class Grid(NamedTuple):
    """A number of ports down, and across."""

    row: int
    col: int


@dataclass(frozen=True)
class ScanParameters:
    """The steps through which a DAC went during a run. It unpacks as start, stop and step."""

    enabled: bool = False
    dac: str = ""
    start: int = 0
    stop: int = 0
    step: int = 0

    def __iter__(self) -> Iterator[int]:
        return iter((self.start, self.stop, self.step))


def _overlap(a: ROI, b: ROI) -> ROI | None:
    both = ROI(max(a.xmin, b.xmin), min(a.xmax, b.xmax), max(a.ymin, b.ymin), min(a.ymax, b.ymax))
    return both if both.xmin < both.xmax and both.ymin < both.ymax else None


def _join_downwards(parts: list[ROI]) -> list[ROI]:
    """Join each rectangle to the one before it, if it continues that one downwards."""
    joined: list[ROI] = []
    for part in parts:
        if joined and (joined[-1].xmin, joined[-1].ymax) == (part.xmin, part.ymin):
            joined[-1].ymax = part.ymax
        else:
            joined.append(part)
    return joined


class RawMasterFile:
    """The master of an slsReceiver run, as JSON or text, of any detector. It needs no data files."""

    def __init__(self, fname: str | bytes | os.PathLike[str]) -> None:
        path = os.path.abspath(os.fsdecode(fname))
        if not os.path.exists(path):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        described = call("file.describe", path=path)
        self._metadata: dict[str, Any] = described["metadata"]
        self._values: dict[str, str] = described["values"] or {}
        if not self._values:
            raise Error(f"{path}: not the master of an slsReceiver run; File reads runs that have none")
        if "port_rows" not in self._metadata:
            raise Error(self._metadata["unreadable"])
        self._path = Path(self._metadata["master"])

    def _number(self, *keys: str) -> int | None:
        """Return the integer that begins the value of the first of `keys` that the master has."""
        for key in keys:
            if text := self._values.get(key):
                if not (digits := re.match(r"-?\d+", text)):
                    raise Error(f"{self._path}: {key!r} is {text[:60]!r}, and must be an integer")
                return int(digits[0])
        return None

    def _choice(self, key: str, choices: dict[str, _Choice]) -> _Choice:
        text = self._values.get(key, "")
        if text not in choices:
            raise Error(f"{self._path}: {key!r} is {text[:60]!r}, and must be one of {', '.join(choices)}")
        return choices[text]

    def _samples(self, kind: str) -> int | None:
        return self._number(f"{kind} samples") if self._number(f"{kind} flag") != 0 else None

    def data_fname(self, module_index: int, file_index: int) -> Path:
        """Return the path of a port's data file."""
        name, _, index = self._path.stem.rpartition("_master_")
        return self._path.with_name(f"{name}_d{module_index}_f{file_index}_{index}.raw")

    @property
    def version(self) -> str:
        """The version of the master's format, which is not that of slsDetectorPackage."""
        return str(self._metadata["master_version"])

    @property
    def detector_type(self) -> DetectorType:
        name = self._metadata["detector"]
        if name == "Moench" and self.pixels_y == 400:
            name = "Moench03_old" if self._metadata.get("adc_order") else "Moench03"
        return DetectorType.__members__.get(name, DetectorType.Unknown)

    @property
    def timing_mode(self) -> TimingMode:
        return self._choice("timing mode", _TIMINGS)

    @property
    def frame_discard_policy(self) -> FrameDiscardPolicy:
        return self._choice("frame discard policy", _POLICIES)

    @property
    def frame_padding(self) -> int:
        """1 if the receiver filled lost packets with 0xFF, and 0 if it left older data there."""
        return int(self._number("frame padding") != 0)

    @property
    def image_size_in_bytes(self) -> int:
        """The size of one port's image, before any ROI."""
        return self._number("image size in bytes", "image size") or 0

    @property
    def frames_in_file(self) -> int:
        """The frames that the first port wrote. For a master that does not say, those planned."""
        written = self._number("frames in file")
        return self.total_frames_expected if written is None else written

    @property
    def total_frames_expected(self) -> int:
        return int(self._metadata.get("frames_planned", 0))

    @property
    def max_frames_per_file(self) -> int:
        return int(self._metadata.get("frames_per_file", 0))

    @property
    def pixels_x(self) -> int:
        """The columns of one port."""
        return int(self._metadata["port_cols"])

    @property
    def pixels_y(self) -> int:
        """The rows of one port."""
        return int(self._metadata["port_rows"])

    @property
    def bitdepth(self) -> int:
        return int(self._metadata["dynamic_range"])

    @property
    def number_of_rows(self) -> int | None:
        """The rows of each module that were read out."""
        return self._number("number of rows")

    @property
    def exptime(self) -> float | None:
        """The exposure, in seconds."""
        stated = "exptime" in self._values or "exposure time" in self._values
        return float(self._metadata.get("exposure_seconds", 0)) if stated else None

    @property
    def period(self) -> float:
        """The time from one frame to the next, in seconds."""
        return float(self._metadata.get("period_seconds", 0))

    @property
    def quad(self) -> int:
        return self._number("quad") or 0

    @property
    def analog_samples(self) -> int | None:
        return self._samples("analog")

    @property
    def digital_samples(self) -> int | None:
        return self._samples("digital")

    @property
    def transceiver_samples(self) -> int | None:
        return self._samples("transceiver")

    @property
    def reading_mode(self) -> ReadoutMode:
        if not self._metadata["detector"].endswith("ChipTestBoard"):
            return ReadoutMode.UNKNOWN
        taken = tuple(kind for kind in ("analog", "digital", "transceiver") if self._number(f"{kind} flag"))
        return _READOUTS.get(taken, ReadoutMode.UNKNOWN)

    @property
    def scan_parameters(self) -> ScanParameters:
        scan = self._metadata.get("scan")
        if scan is None:
            return ScanParameters()
        # The scan includes its stop. aare moves the stop past it for these masters only.
        past = self._path.suffix.lower() == ".json" and float(self.version) <= 7.2
        return ScanParameters(True, scan["dac"], scan["start"], scan["stop"] + past, scan["step"])

    @property
    def detector_layout(self) -> Grid:
        """The ports of the whole detector."""
        return Grid(self._metadata.get("ports_down", 1), self._metadata.get("ports_across", 1))

    @property
    def udp_interfaces_per_module(self) -> Grid:
        if self.detector_type is DetectorType.Eiger:
            return Grid(2, 1) if self.quad else Grid(1, 2)
        return Grid(self._number("number of udp interfaces") or 1, 1)

    @property
    def udp_port_types(self) -> list[UDPPortPosition] | None:
        text = self._values.get("udp ports type")
        try:
            return [UDPPortPosition[name.upper()] for name in json.loads(text)] if text else None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Error(f"{self._path}: 'udp ports type' is {text!r}, and must list sides of a module") from None

    @property
    def disabled_udp_ports(self) -> list[int]:
        return list(self._metadata.get("disabled_ports", ()))

    def _receiver_rois(self) -> list[ROI]:
        down, across = self.detector_layout
        whole = ROI(0, across * self.pixels_x, 0, down * self.pixels_y)
        return [ROI(**roi) for roi in self._metadata.get("rois", ())] or [whole]

    def _ports_in(self, roi: ROI) -> dict[int, ROI]:
        """Return the part of `roi` that each port covers, disabled or not."""
        down, across = self.detector_layout
        if down * across > 256:
            raise Error(f"{self._path}: {down * across} ports, and the most is 256")
        parts = {}
        for port, (col, row) in enumerate(itertools.product(range(across), range(down))):
            x, y = col * self.pixels_x, row * self.pixels_y
            if part := _overlap(roi, ROI(x, x + self.pixels_x, y, y + self.pixels_y)):
                parts[port] = part
        return parts

    @property
    def rois(self) -> list[ROI]:
        """The rectangles that were written: the receiver's ROIs or the whole detector, less disabled ports."""
        disabled = set(self.disabled_udp_ports)
        if disabled and self.detector_type is DetectorType.Eiger:
            raise Error(f"{self._path}: for an Eiger with disabled ports, use aare's RawMasterFile")
        written = []
        for roi in self._receiver_rois():
            parts = self._ports_in(roi)
            if disabled.isdisjoint(parts):
                written.append(roi)
            else:
                written += _join_downwards([part for port, part in parts.items() if port not in disabled])
        return written

    @property
    def roi(self) -> ROI:
        """The only one of `rois`."""
        if len(rois := self.rois) != 1:
            raise Error(f"{self._path}: the run has {len(rois)} ROIs; use rois")
        return rois[0]

    def __enter__(self) -> "RawMasterFile":
        return self

    def __exit__(self, *_: object) -> None:
        pass
