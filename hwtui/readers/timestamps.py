"""Dates and times of day into seconds.

Cells of one shape have their digits in the same places, so each shape is matched once and
all its cells are then converted together.
"""

import math
import re

import numpy as np
from numpy.typing import NDArray

from hwtui.readers.block import Cells, Floats, Integers
from hwtui.readers.cells import UNREADABLE, is_missing

DAY_S = 86_400
# In days since 1970. A month outside these years has no length, so no day in it is real.
_MONTH_STARTS = np.arange("1970-01", "2200-01", dtype="datetime64[M]").astype("datetime64[D]").astype(np.intp)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
# Digits become zeros. Padding and the bytes of typographic spaces become spaces.
_TO_SHAPE = bytes.maketrans(b"123456789\0" + bytes(range(128, 256)), b"000000000" + b" " * 129)
_MONTH = rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_TIME = (
    r"(?P<hour>0{1,2})[:-](?P<minute>0{1,2})(?:[:-](?P<second>0{1,2})(?:[.,:](?P<fraction>0{1,9}))?)?"
    r"(?: *(?P<half>[ap])\.?m\.?)?"
)
_PACKED_TIME = r"(?P<hour>00)(?P<minute>00)(?P<second>00)(?:\.(?P<fraction>0{1,9}))?"
_ZONE = r" *(?P<zone>[a-z]{1,5})?(?: ?(?P<sign>[-+])(?P<zone_hour>00):?(?P<zone_minute>00)?)?"
_DATES = [
    r"(?P<year>0000)[-/.](?P<month>0{1,2})[-/.](?P<day>0{1,2})",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    r"(?P<day>0{1,2})\.(?P<month>0{1,2})\.(?P<year>0000|00)",
    r"(?P<day>0{1,2})(?P<either>[-/])(?P<month>0{1,2})[-/](?P<year>0000|00)",
    rf"{_WEEKDAY}(?P<day>0{{1,2}})[- ]{_MONTH}[- ](?P<year>0000|00)",
    rf"{_WEEKDAY}{_MONTH} +(?P<day>0{{1,2}}),? (?P<year>0000)",
]
_FORMS = [
    re.compile(rf"[ \t\"'\[]*{form}[ \t\"'\]]*", re.IGNORECASE)
    for form in [
        *(rf"{date},?(?:[t_-]| +){_TIME}{_ZONE}" for date in _DATES),
        *(rf"{date}[t_ -]{_PACKED_TIME}{_ZONE}" for date in _DATES[:2]),
        rf"{_WEEKDAY}{_MONTH} +(?P<day>0{{1,2}}) {_TIME}{_ZONE} (?P<year>0000)",  # as `date` prints it
        _TIME.replace("[:-]", ":"),
        r"(?P<minute>0{1,2}):(?P<second>00)[.,](?P<fraction>0{1,3})",  # all that Excel keeps of a timestamp
    ]
]


def _match(shape: bytes) -> re.Match[str] | None:
    text = " ".join(shape.decode().split())
    if len(text) > 60 or "0" not in text:
        return None
    return next((found for form in _FORMS if (found := form.fullmatch(shape.decode()))), None)


def is_timestamp(cell: str) -> bool:
    return _match(cell[:200].encode().translate(_TO_SHAPE)) is not None


class Timestamps:
    """A column of timestamps, as seconds since 1970 or, without dates, since midnight."""

    def __init__(self) -> None:
        self.dated = False
        # With a zone the seconds are UTC's; without, they are those of the clock on the wall.
        self.zoned = False
        self.has_hours = self.has_seconds = False

    def read(self, *columns: Cells) -> Floats:
        """Two values a row, for a date such as 01/02/2026: read with the day first, and the month first."""
        gap = np.zeros((len(columns[0].starts), 1), "<u8")
        characters = np.hstack([part for cells in columns for part in (cells.words(), gap)]).view(np.uint8)
        shapes = np.frombuffer(characters.tobytes().translate(_TO_SHAPE), f"V{characters.shape[1]}")
        if shapes.tobytes() == shapes[0].tobytes() * len(shapes):
            return self._read_shape(shapes[0].tobytes(), characters)
        rows_of_shape: dict[bytes, list[int]] = {}
        for row, shape in enumerate(shapes.tolist()):
            rows_of_shape.setdefault(shape, []).append(row)
        seconds = np.empty((len(shapes), 2))
        for shape, rows in rows_of_shape.items():
            seconds[rows] = self._read_shape(shape, characters[rows])
        return seconds

    def _read_shape(self, shape: bytes, characters: NDArray[np.uint8]) -> Floats:
        found = _match(shape)
        if found is None:
            return np.full((len(characters), 2), math.nan if is_missing(shape.decode()) else UNREADABLE)
        parts = {name: part.lower() for name, part in found.groupdict().items() if part}

        def number(name: str) -> Integers:
            value = np.zeros(len(characters), np.intp)
            for position in range(*found.span(name)) if name in parts else ():
                value = value * 10 + characters[:, position] - ord("0")
            return value

        self.has_hours |= "hour" in parts
        self.has_seconds |= "second" in parts
        hour, minute, second = number("hour"), number("minute"), number("second")
        fraction = number("fraction") / 10 ** len(parts.get("fraction", ""))
        if "half" in parts:
            hour = hour % 12 + (12 if parts["half"] == "p" else 0)
        time = np.where(
            (minute < 60) & (second < 61), hour * 3600 + minute * 60 + second + fraction, UNREADABLE
        )
        if "year" not in parts:
            return np.column_stack([time, time])
        self.dated = True
        if "sign" in parts or parts.get("zone") in ("z", "utc", "gmt"):
            self.zoned = True
            time -= (number("zone_hour") * 3600 + number("zone_minute") * 60) * (
                -1 if parts.get("sign") == "-" else 1
            )
        year, month, day = (
            number("year") + (2000 if len(parts["year"]) == 2 else 0),
            number("month"),
            number("day"),
        )
        if "month_name" in parts:
            month += _MONTHS.index(parts["month_name"]) + 1
        day_first = _midnight(year, month, day) + time
        return np.column_stack(
            [day_first, _midnight(year, day, month) + time if "either" in parts else day_first]
        )


def _midnight(year: Integers, month: Integers, day: Integers) -> Floats:
    months = (year - 1970) * 12 + month - 1
    first, following = (_MONTH_STARTS.take(start, mode="clip") for start in (months, months + 1))
    real = (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(real, (first + day - 1) * float(DAY_S), UNREADABLE)
