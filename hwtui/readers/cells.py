"""Cells into numbers. A cell that says "no reading" becomes NaN, and one that makes no sense `UNREADABLE`."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from hwtui.readers import units

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
UNREADABLE = -math.inf

_NO_READING = re.compile(
    r"[-–—?.]*|#?n/?a|nan|none|null|nil|<na>|err!?|error|unknown( error)?|not? (supported|available|data)|"
    r"unsupported|missing|\\n|\[[^\d]*\]",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?:x|gen ?)?([-+]?(?:\d[\d.,' ]*|[.,]\d+)(?:e[-+]?\d+)?)([^\d]*)", re.ASCII | re.IGNORECASE
)
# One mark before exactly three digits may be a decimal mark or may group thousands.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,]\d+)?")
_FLAGS = {
    **dict.fromkeys(["active", "yes", "y", "true", "on", "throttled"], 1.0),
    **dict.fromkeys(["notactive", "inactive", "no", "n", "false", "off", "unthrottled"], 0.0),
}
# NVML's names for the bits of its mask, as loggers print them, in lower case and without separators.
_REASON_BITS = {
    **dict.fromkeys(["none", "notactive"], 0),
    **dict.fromkeys(["gpuidle", "idle"], 0x1),
    **dict.fromkeys(["applicationsclockssetting", "appclocks"], 0x2),
    **dict.fromkeys(["swpowercap", "powercap"], 0x4),
    "hwslowdown": 0x8,
    "syncboost": 0x10,
    **dict.fromkeys(["swthermalslowdown", "swthermal", "thermal"], 0x20),
    **dict.fromkeys(["hwthermalslowdown", "hwthermal"], 0x40),
    **dict.fromkeys(["hwpowerbrakeslowdown", "hwpowerbrake", "powerbrake"], 0x80),
    "displayclocksetting": 0x100,
}
_MOST_REMEMBERED = 200_000
_MOST_LABELS = 1_000


class AmbiguousNumber(ValueError):
    """A cell such as "1,234", in a file that nowhere shows which decimal mark it uses."""


def clean(cell: str) -> str:
    """Without the padding, quotes and typographic signs that spreadsheets add."""
    return " ".join(cell.split()).removeprefix("=").strip("\"' ").replace("−", "-").replace("’", "'")


def is_missing(cell: str) -> bool:
    return _NO_READING.fullmatch(clean(cell)) is not None


def is_value(cell: str) -> bool:
    """Whether a cell belongs in a row of readings rather than in a header or a title."""
    cell = clean(cell)
    return re.match(r"[-+.,]?\d", cell) is not None or _letters(cell) in _FLAGS


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the cells show beyond doubt, if they show just one."""
    marks = set()
    for cell in set(cells):
        number = _NUMBER.fullmatch(clean(cell))
        digits = number[1].strip() if number else ""
        last = max(digits.rfind("."), digits.rfind(","))
        if last >= 0 and digits.count(digits[last]) == 1 and not _EITHER.fullmatch(digits):
            marks.add(digits[last])
    return marks.pop() if len(marks) == 1 else None


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


class _Remembered(dict[str, float]):
    """Readings repeat, so each spelling is parsed once and the rest is a look-up at C speed."""

    def __init__(self, parse: Callable[[str], float]) -> None:
        self._parse = parse

    def __missing__(self, cell: str) -> float:
        value = self[cell] = self._parse(cell)
        return value

    def read(self, cells: list[str]) -> Floats:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        return np.fromiter(map(self.__getitem__, cells), np.float64, len(cells))


class Labels:
    """A column of text, as positions in `texts`."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self._remembered = _Remembered(self._position)

    @property
    def overflowed(self) -> bool:
        return len(self.texts) >= _MOST_LABELS

    def read(self, cells: list[str]) -> Floats:
        return np.full(len(cells), math.nan) if self.overflowed else self._remembered.read(cells)

    def _position(self, cell: str) -> float:
        return math.nan if is_missing(cell) else self.texts.setdefault(clean(cell)[:200], len(self.texts))


class Numbers:
    """A column of one quantity, in the session's unit wherever the header or the cell names a unit."""

    def __init__(self, quantity: str, unit: str | None, mark: str | None) -> None:
        self.has_unit = unit is not None
        self._quantity = "temperature" if quantity == "margin" else quantity
        self._zero, self._factor = units.conversion(self._quantity, unit or "") or (0.0, 1.0)
        self._keeps_zero = quantity == "margin"  # a difference of temperatures
        self._mark = mark
        self._conversions: dict[str, tuple[float, float] | None] = {}
        self._remembered = _Remembered({"mask": self._mask, "flag": self._flag}.get(quantity, self._number))

    def read(self, cells: list[str]) -> Floats:
        sample = cells[:64]
        if self._mark and self._quantity not in ("mask", "flag") and len(set(sample)) > len(sample) // 2:
            with contextlib.suppress(ValueError):
                return self._read_bare(cells)
        return self._remembered.read(cells)

    def _read_bare(self, cells: list[str]) -> Floats:
        """Plain numbers that seldom repeat, where remembering them would cost more than it saves."""
        if self._mark == ",":
            cells = "\n".join(cells).replace(".", "?").replace(",", ".").split("\n")
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        values[np.abs(values) > 1e30] = UNREADABLE
        return (values - (0 if self._keeps_zero else self._zero)) * self._factor

    def _number(self, cell: str) -> float:
        found = _NUMBER.fullmatch(clean(cell))
        if found is None:
            return math.nan if is_missing(cell) else UNREADABLE
        zero, factor = self._zero, self._factor
        if suffix := found[2]:
            if suffix not in self._conversions:
                self._conversions[suffix] = units.conversion(self._quantity, units.spelling(suffix.strip()))
            conversion = self._conversions[suffix]
            if conversion is None:
                return UNREADABLE
            (zero, factor), self.has_unit = conversion, True
        return (self._digits(found[1].strip()) - (0 if self._keeps_zero else zero)) * factor

    def _digits(self, digits: str) -> float:
        either = _EITHER.fullmatch(digits)
        if either and self._mark is None:
            raise AmbiguousNumber(digits)
        if not (either and either[1] == self._mark) and (grouped := _GROUPED.fullmatch(digits)):
            digits = digits.replace(grouped[1], "")
        try:
            value = float(digits.replace(",", "."))
        except ValueError:
            return UNREADABLE
        return value if abs(value) <= 1e30 else UNREADABLE

    def _flag(self, cell: str) -> float:
        """A share of time under a cause, such as dmon's pviol, counts as set when it is above zero."""
        if (flag := _FLAGS.get(_letters(cell))) is not None:
            return flag
        value = self._number(clean(cell).removesuffix("%"))
        return (
            float(value > 0) if 0 <= value <= 100 else UNREADABLE if value > 100 or value < -1 else math.nan
        )

    def _mask(self, cell: str) -> float:
        text = clean(cell).lower()
        if re.fullmatch(r"0x[0-9a-f]{1,16}|0[0-9a-f]{15}", text):
            mask = int(text, 16)
            return mask if mask < 2**53 else math.nan  # all ones stands for no answer
        names = [_letters(name) for name in re.split(r"[|,;+]", text)]
        if all(name in _REASON_BITS for name in names):
            return sum({_REASON_BITS[name] for name in names})
        value = self._number(cell)
        if math.isfinite(value):
            return value if 0 <= value < 2**53 and value % 1 == 0 else math.nan
        return value
