"""One `*.data` file: the events of one milabench process, a JSON object on each line."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hwtui.readers.milabench import values
from hwtui.readers.text import MIB, TextFile

# Real files are under a megabyte; one that logged every step of a long job, some tens.
_MOST_BYTES = 256 * MIB
_LONGEST_LINE = 16 * MIB
# A negative return code is the signal that ended the process.
_HIGHEST_SIGNAL = 255


class Rate(NamedTuple):
    value: float
    time: float | None
    # How many GPU samples came before it: without a time, the only clue to when it was taken.
    after_samples: int


class GpuSample(NamedTuple):
    time: float | None
    # By the file's own name for each GPU.
    gpus: dict[str, object]


@dataclass
class DataFile:
    """Times are Unix seconds. `config` and `meta` are kept whole, and must not leave the reader."""

    config: dict[str, object] = field(default_factory=dict)
    meta: dict[str, object] = field(default_factory=dict)
    rates: list[Rate] = field(default_factory=list)
    unit: str | None = None
    samples: list[GpuSample] = field(default_factory=list)
    start: float | None = None
    end: float | None = None
    return_code: int | None = None
    starts: int = 0
    ended: bool = False
    stopped: bool = False
    nan_loss: bool = False
    events: int = 0
    unreadable_lines: int = 0
    impossible_rates: int = 0
    other_rates: int = 0

    @property
    def name(self) -> str | None:
        return values.name(self.config.get("name"))

    @property
    def is_worker(self) -> bool:
        """A multi-node job's process on another machine, which reports no rates."""
        return "nolog" in values.items(self.config.get("tag"))

    @property
    def failure(self) -> str | None:
        """Why milabench counts the process as failed, if it does."""
        if self.stopped or self.is_worker:
            return None
        if self.return_code is None:
            return "it ended without a return code"
        if self.return_code < 0:
            return f"it was killed by signal {-self.return_code}"
        if self.return_code:
            return f"it ended with return code {self.return_code}"
        if self.nan_loss:
            return "its loss was NaN"
        return None if self.rates else "it reported no rate"

    @property
    def unusable(self) -> str | None:
        """Why the file gives no row, if it gives none."""
        if not self.events:
            return "not one JSON event on each line" if self.unreadable_lines else "empty"
        if self.starts > 1:
            return "several processes in one file"
        return None if self.name else "no config event that names a benchmark"


def read_data_file(file: TextFile) -> DataFile:
    file.refuse_over(_MOST_BYTES)
    found = DataFile()
    for event in _events(file):
        if isinstance(event.get("event"), str):
            found.events += 1
            _take_event(found, event["event"], values.table(event, "data"))
        else:
            found.unreadable_lines += 1
    return found


def _events(file: TextFile) -> Iterator[dict[str, object]]:
    for block in file.blocks(_LONGEST_LINE):
        for line in block.split("\n"):
            if text := line.strip(" \t\0\x1a,"):
                try:
                    # Not msgspec: milabench writes a bare NaN.
                    yield values.table(json.loads(text))
                except (ValueError, RecursionError):
                    yield {}


def _take_event(found: DataFile, event: object, data: dict[str, object]) -> None:
    match event:
        case "data":
            _take_measurement(found, data)
        case "config":
            found.config = data
        case "meta":
            found.meta = data
        case "start":
            found.starts += 1
            found.start = values.amount(data.get("time"))
        case "stop":
            found.stopped = True
        case "end":
            found.ended, found.end = True, values.amount(data.get("time"))
            found.return_code = values.whole(data.get("return_code"), lowest=-_HIGHEST_SIGNAL)


def _take_measurement(found: DataFile, data: dict[str, object]) -> None:
    time = values.amount(data.get("time", data.get("t")))
    if data.get("rate") is not None:
        if data.get("task") != "train":
            found.other_rates += 1
        elif (rate := values.amount(data["rate"])) is None:
            found.impossible_rates += 1
        else:
            found.rates.append(Rate(rate, time, len(found.samples)))
            found.unit = found.unit or values.name(data.get("units"))
    if math.isnan(values.number(data.get("loss")) or 0):
        found.nan_loss = True
    if gpus := values.table(data, "gpudata"):
        found.samples.append(GpuSample(time, gpus))
