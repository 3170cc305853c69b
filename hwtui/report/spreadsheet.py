"""A frame as CSV in which no name can become a formula."""

import csv
import io
import re
from functools import lru_cache

from hwtui.report.frames import Cell, Frame
from hwtui.session.wording import printable

# Where a comma is the decimal sign, spreadsheets start a new cell at each semicolon.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@])")


def render(frame: Frame) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, frame.columns))
    writer.writerows(map(_cell, row) for row in frame.rows)
    return text.getvalue()


def _cell(value: Cell) -> Cell:
    if isinstance(value, bool):
        return "true" if value else "false"
    return _inert(value) if isinstance(value, str) else value


@lru_cache(maxsize=1024)
def _inert(text: str) -> str:
    return _FORMULA_START.sub("'", printable(text))
