"""A column of step times into a result."""

import numpy as np

from hwtui.readers import units
from hwtui.readers.block import Floats, Integers
from hwtui.readers.cells import Numbers
from hwtui.readers.columns import Column
from hwtui.readers.table import Table
from hwtui.session.errors import InputError
from hwtui.session.record import Result
from hwtui.session.wording import counted

WARMUP_STEPS = 5
_POSSIBLE_S = (1e-9, 1e6)
_RISES_BEYOND_CHANCE = 12


def step_times(table: Table, column: Column, rows: Integers, ends: Floats | None) -> tuple[Floats, Floats]:
    """When each step ended and how long it took, in seconds. Without `ends` they follow one another."""
    seconds = column.values[rows]
    if ends is None and len(seconds) >= _RISES_BEYOND_CHANCE and (np.diff(seconds) > 0).all():
        table.note(f"{column.name} only ever rises, so it was read as when each step ended.")
        seconds = np.diff(seconds, prepend=np.nan)
    if isinstance(column.parser, Numbers) and not column.parser.has_unit:
        seconds = seconds * _factor_from_pace(table, column, seconds, ends)
    possible = (seconds >= _POSSIBLE_S[0]) & (seconds <= _POSSIBLE_S[1])
    if not possible.all():
        table.note(f"Rows without a possible step time were left out: {int((~possible).sum()):,}.")
    table.used[column.position] = "step_ms"
    if ends is None:
        table.note("There is no time column, so each step was taken to start when the one before ended.")
        return np.cumsum(seconds[possible]), seconds[possible]
    return ends[possible], seconds[possible]


def _factor_from_pace(table: Table, column: Column, durations: Floats, ends: Floats | None) -> float:
    """The time between rows shows the unit, if the steps fill most of it."""
    known = durations[durations > 0]
    if ends is not None and len(ends) > 1 and len(known):
        pace = (ends[-1] - ends[0]) / (len(ends) - 1)
        for unit in ("s", "ms", "us", "ns"):
            factor = units.FACTORS["time"][unit]
            if pace / 5 < np.median(known) * factor < pace * 2:
                table.note(f"{column.name} names no unit; by the time between rows it is in {unit}.")
                return factor
    raise InputError(f"{table.name} gives no unit for {column.name}: rename the column to step_ms or step_s")


def to_result(workload: str, device: str, ends: Floats, seconds: Floats) -> Result:
    end_s, step_ms = np.round(ends, 6).tolist(), np.round(seconds * 1000, 9).tolist()
    measured = len(step_ms) > WARMUP_STEPS
    return Result(
        workload=workload,
        device=device,
        unit="steps/s",
        work_per_step=1,
        status="ok" if measured else "skipped",
        reason=None
        if measured
        else f"only {counted(len(step_ms), 'step')}, and the first {WARMUP_STEPS} are warm-up",
        started_s=max(round(float(ends[0] - seconds[0]), 6), 0.0),
        ended_s=end_s[-1],
        warmup_ms=step_ms[:WARMUP_STEPS],
        warmup_end_s=end_s[:WARMUP_STEPS],
        step_ms=step_ms[WARMUP_STEPS:],
        step_end_s=end_s[WARMUP_STEPS:],
    )
