"""A `--columns` to offer for nvidia-smi's rows without a header.

It is never applied unasked: a percentage may as well be the fan's, and a clock the memory's.
"""

import re

from hwtui.readers.timestamps import is_timestamp

# What such a cell usually holds, the first time that it occurs in a row and after that.
_USUAL_FIELDS = {
    r"[\d.]+ W": ("power.draw", "power.limit"),
    r"\d+ MHz": ("clocks.sm",),
    r"\d+ %": ("utilization.gpu", "utilization.memory"),
    r"\d+ MiB": ("memory.used", "memory.total"),
    r"0x[0-9a-fA-F]{16}": ("clocks_event_reasons.active",),
    r"\d|1[0-5]": ("index",),
    r"[2-9]\d": ("temperature.gpu",),
}
_MOST_CELLS = 40


def suggest_columns(cells: list[str]) -> str | None:
    if len(cells) > _MOST_CELLS or not any(cell.endswith((" W", " MHz", " %")) for cell in cells):
        return None
    names: list[str] = []
    for cell in map(str.strip, cells):
        fields = [
            name for shape, usual in _USUAL_FIELDS.items() if re.fullmatch(shape, cell) for name in usual
        ]
        unused = (name for name in (["timestamp"] if is_timestamp(cell) else fields) if name not in names)
        names.append(next(unused, "-"))
    return ",".join(names)
