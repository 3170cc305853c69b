"""One GPU's columns into the session's channels, within their plausible ranges."""

from collections import defaultdict

import numpy as np

from hwtui.readers import units, vocabulary
from hwtui.readers.block import Floats, Integers
from hwtui.readers.cells import Numbers
from hwtui.readers.columns import Column
from hwtui.readers.table import Table
from hwtui.session.channels import CHANNELS

# The channel whose range applies to a role that is no channel itself.
_RANGE_OF = {
    "hotspot": "temp_c",
    "hw_thermal_s": "thermal_s",
    "max:clock_mhz": "clock_limit_mhz",
    "max:mem_clock_mhz": "mem_clock_mhz",
    "max:power_default_w": "power_limit_w",
    "max:temp_c": "temp_c",
    "max:shutdown_c": "temp_c",
    "max:pcie_gen": "pcie_gen",
    "max:pcie_width": "pcie_width",
    "max:memory_mib": "mem_used_mib",
}
# No GPU clock is set this low in MHz, or this high in GHz.
_HIGHEST_GHZ = 20
_SIXTEEN_ONES = 65_535
_MOST_MASKS = 4_096
_ENOUGH_FOR_A_MEDIAN = 10_000


def normalise(table: Table) -> None:
    """Settles the units that the file leaves open, and blanks what no sensor could have read."""
    for column in table.columns:
        role = column.meaning.role
        if not isinstance(column.parser, Numbers) or role in ("time", "step"):
            continue
        if not column.parser.has_unit:
            _settle_unit(column, table)
        if role == "mask" and len(np.unique(column.values)) > _MOST_MASKS:
            table.note(f"{column.name} was not used: it takes too many values to be a mask of reasons.")
            column.values[:] = np.nan
        channel = CHANNELS.get(_RANGE_OF.get(role, role))
        if channel is None:
            continue
        values = column.values
        if role != "temp_margin_c":
            values[values == -1] = np.nan  # how home-made loggers write "no reading"
        impossible = (values < channel.lowest) | (values > channel.highest)
        if impossible.any():
            table.note(
                f"{column.name}: impossible values such as {values[impossible][0]:g} were left out "
                f"({int(impossible.sum()):,} of {table.rows:,})."
            )
            values[impossible] = np.nan


def _settle_unit(column: Column, table: Table) -> None:
    values, quantity = column.values, column.meaning.quantity
    known = values[(values > 0) & (values != _SIXTEEN_ONES) & (values != 2**32 - 1)]
    if not len(known):
        return
    typical = np.median(known[:: len(known) // _ENOUGH_FOR_A_MEDIAN + 1])
    unit = next((unit for bound, unit in units.BY_MAGNITUDE.get(quantity, []) if typical > bound), None)
    if quantity == "time":
        unit = "us"  # nvidia-smi's counters
    elif quantity == "frequency" and known.max() < _HIGHEST_GHZ and (known % 1 > 0).any():
        unit = "GHz"
    elif quantity == "share" and known.max() <= 1 and (known < 1).any():
        unit = "fraction"
    elif quantity == "energy" and table.tool != vocabulary.AMD_SMI:
        table.note(f"{column.name} was not used: it names no unit, and could be in J or in mJ.")
        values[:] = np.nan
    if unit is not None:
        table.note(f"{column.name} names no unit, and was read as {unit}.")
        values[values > 0] *= units.FACTORS[quantity][unit.lower()]


def by_role(table: Table, columns: list[Column], rows: Integers) -> dict[str, Floats]:
    """For each role, the best column that has readings for these rows."""
    candidates = defaultdict(list)
    for column in sorted(columns, key=lambda column: column.meaning.rank):
        if isinstance(column.parser, Numbers) and column.meaning.role != "step":
            candidates[column.meaning.role].append(column)
    readings = {}
    for role, options in candidates.items():
        answering = [column for column in options if np.isfinite(column.values[rows]).any()]
        if not answering:
            continue
        # amd-smi has a clock for each compute die.
        per_die = table.tool == vocabulary.AMD_SMI and role in ("clock_mhz", "clock_limit_mhz")
        chosen = answering if per_die else answering[:1]
        readings[role] = _mean(chosen, rows) if len(chosen) > 1 else chosen[0].values[rows]
        if len(chosen) > 1:
            table.note(f"{role} is the mean of the {len(chosen)} compute dies.")
        for column in chosen if role != "hotspot" or "temp_c" not in candidates else []:
            table.used[column.position] = _destination(role)
    return readings


def _mean(columns: list[Column], rows: Integers) -> Floats:
    total, count = np.zeros(len(rows)), np.zeros(len(rows))
    for column in columns:
        values = column.values[rows]
        total += np.nan_to_num(values)
        count += np.isfinite(values)
    return np.round(total / np.where(count > 0, count, np.nan))


def _destination(role: str) -> str:
    kind, _, detail = role.partition(":")
    if kind in ("mask", "flag", "ticks"):
        return "throttle"
    if kind == "max":
        return f"limit {detail}"
    return _RANGE_OF.get(role, role)


def channels(readings: dict[str, Floats]) -> dict[str, Floats]:
    found = {role: values for role, values in readings.items() if role in CHANNELS}
    # AMD cards throttle on the hotspot, and on the edge where they have none.
    for stand_in in ("hotspot", "edge_temp_c"):
        if stand_in in readings:
            found.setdefault("temp_c", readings[stand_in])
    if "hw_thermal_s" in readings:
        total = readings["hw_thermal_s"] + found.get("thermal_s", 0)
        found["thermal_s"] = np.minimum(total, CHANNELS["thermal_s"].highest)
    return found


def as_list(values: Floats) -> list[int | float | None]:
    """Whole numbers become ints, shared between rows, which keeps a million rows small."""
    missing = np.isnan(values)
    values = np.where(missing, values[~missing][0], values).round(6)
    lowest, highest = values.min(), values.max()
    if (values != np.floor(values)).any():
        objects = values.astype(object)
    elif highest - lowest < len(values):
        objects = np.arange(int(lowest), int(highest) + 1).astype(object)[(values - lowest).astype(np.intp)]
    else:
        objects = values.astype(np.int64).astype(object)
    objects[missing] = None
    column: list[int | float | None] = objects.tolist()
    return column
