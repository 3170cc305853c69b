"""One log file into its GPUs' readings and its step times, still on the file's own clock."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hwtui.readers import readings
from hwtui.readers.block import Floats
from hwtui.readers.clock import Clock, Kind, find_clock, in_time_order
from hwtui.readers.devices import describe
from hwtui.readers.gpus import Gpu, find_gpus
from hwtui.readers.steps import step_times
from hwtui.readers.table import Table, read_table
from hwtui.readers.text import TextFile
from hwtui.readers.throttling import read_throttling
from hwtui.session.errors import InputError
from hwtui.session.record import Device, Source
from hwtui.session.wording import printable


@dataclass
class Sensors:
    index: int | None
    device: Device
    seconds: Floats
    channels: dict[str, Floats]


@dataclass
class Steps:
    index: int | None
    ends: Floats
    seconds: Floats


@dataclass
class Log:
    source: Source
    # None without a time column.
    clock: Kind | None
    date_is_certain: bool
    sensors: list[Sensors] = field(default_factory=list)
    steps: list[Steps] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    loss: str | None = None

    @property
    def start(self) -> float:
        starts = [gpu.seconds[0] for gpu in self.sensors] + [
            run.ends[0] - run.seconds[0] for run in self.steps
        ]
        return float(min(starts))

    @property
    def end(self) -> float:
        return float(max([gpu.seconds[-1] for gpu in self.sensors] + [run.ends[-1] for run in self.steps]))


def read_log(file: TextFile, columns: str | None) -> Log:
    table = read_table(file, columns)
    clock = find_clock(table)
    readings.normalise(table)
    source = Source(name=printable(Path(file.name).name), format=table.tool, rows=table.rows)
    log = Log(source, clock.kind if clock else None, clock is not None and clock.date_is_certain)
    log.loss = table.loss
    gpus = find_gpus(table, clock)
    for gpu in gpus:
        _add_gpu(log, table, gpu, clock)
    if not log.steps and not any(gpu.channels for gpu in log.sensors):
        raise InputError(_explain_nothing(table))
    for role in ("host", "driver"):
        if len(said := {gpu.labels.get(role, "") for gpu in gpus}) == 1 and "" not in said:
            log.labels[role] = printable(said.pop())
    if not log.sensors:
        source.format = "steps"
    source.used = {printable(table.names[position]): use for position, use in sorted(table.used.items())}
    source.ignored = [
        name for name in dict.fromkeys(map(printable, table.names)) if name and name not in source.used
    ]
    source.notes = [printable(note) for note in table.notes]
    return log


def _add_gpu(log: Log, table: Table, gpu: Gpu, clock: Clock | None) -> None:
    rows, seconds = in_time_order(gpu.rows, clock, table) if clock else (gpu.rows, None)
    if not len(rows):
        return
    step_columns = [column for column in gpu.columns if column.meaning.role == "step"]
    if step_columns:
        ends, durations = step_times(table, min(step_columns, key=lambda c: c.meaning.rank), rows, seconds)
        if len(ends):
            log.steps.append(Steps(gpu.index, ends, durations))
        if seconds is None and len(ends) == len(rows):
            seconds = ends
    found = readings.by_role(table, gpu.columns, rows)
    throttling = read_throttling(found)
    channels = readings.channels(found) | throttling.channels
    # A GPU that never answers is still a GPU, unless the file is one of step times.
    if not channels and (step_columns or not any(column.meaning.is_measurement for column in gpu.columns)):
        return
    if seconds is None:
        seconds = np.arange(len(rows), dtype=np.float64)
        if len(rows) > 1:
            table.note("There is no time column, so the samples were taken to be 1 s apart.")
    device = describe(table, gpu, found, channels)
    if throttling.gap:
        device.missing["throttle"] = throttling.gap
        table.note(f"Throttling is only partly logged: {throttling.gap}.")
    log.sensors.append(Sensors(gpu.index, device, seconds, channels))


def _explain_nothing(table: Table) -> str:
    names = ", ".join(dict.fromkeys(column.name for column in table.columns if column.meaning.is_measurement))
    return f"{table.name} has no usable value under {names[:120]}: check those columns' cells and units"
