"""The GPUs that one process names, and what their sensors read."""

from collections.abc import Iterator
from typing import NamedTuple

from hwtui.readers.milabench import values
from hwtui.readers.milabench.datafile import DataFile
from hwtui.session.channels import plausible

# What milabench writes for the memory in use when it could not read it.
_NO_MEMORY_READING = 1


class Gpu(NamedTuple):
    number: int
    name: str | None = None
    memory_mib: float | None = None


class Reading(NamedTuple):
    gpu: int
    # The position in `DataFile.samples`.
    sample: int
    channels: dict[str, float | None]


class Gpus:
    def __init__(self, file: DataFile) -> None:
        self._file = file
        # A GPU is named by its index or by its UUID, which is not kept.
        self._numbers: dict[str, int] = {}
        self._described: dict[int, Gpu] = {}
        for key, entry in values.table(file.meta, "accelerators", "gpus").items():
            gpu = values.table(entry)
            number = self._numbers[key] = self._number(gpu.get("device", key))
            memory_mib = values.amount(values.table(gpu, "memory").get("total"))
            self._described[number] = Gpu(number, values.name(gpu.get("product")), memory_mib)
        own = file.config.get("device")
        self.own = None if own is None else self._number(own)

    def _number(self, key: object) -> int:
        if (number := values.whole(key)) is not None:
            return number
        return self._numbers.setdefault(key if isinstance(key, str) else "", len(self._numbers))

    def describe(self, number: int) -> Gpu:
        return self._described.get(number, Gpu(number))

    def first(self) -> Gpu:
        """The GPU that the process's result is filed under."""
        if self.own is not None:
            return self.describe(self.own)
        listed = [self._number(key) for key in values.items(self._file.config.get("devices"))]
        return self.describe(min(listed or self._described or [0]))

    def readings(self) -> Iterator[Reading]:
        """A process that was given one GPU speaks for that one only."""
        for position, sample in enumerate(self._file.samples):
            for key, entry in sample.gpus.items():
                number = self._number(key)
                if self.own in (None, number):
                    yield Reading(number, position, _channels(values.table(entry)))


def _channels(gpu: dict[str, object]) -> dict[str, float | None]:
    used = next(iter(values.items(gpu.get("memory"))), None)
    load = values.amount(gpu.get("load"))
    read = {
        "mem_used_mib": None if used == _NO_MEMORY_READING else values.amount(used),
        "util_pct": None if load is None else round(100 * load, 6),
        # A sensor that milabench could not read is written as 0 or -1.
        "temp_c": values.amount(gpu.get("temperature")) or None,
        "power_w": values.amount(gpu.get("power")) or None,
    }
    return {channel: plausible(channel, value) for channel, value in read.items()}
