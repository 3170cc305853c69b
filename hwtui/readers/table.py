"""A log file as arrays of numbers, one for each column worth reading."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hwtui.readers import vocabulary
from hwtui.readers.cells import UNREADABLE, AmbiguousNumber, Floats, Labels, Numbers, decimal_mark, is_value
from hwtui.readers.layout import Layout, find_layout
from hwtui.readers.rows import Block, Rows
from hwtui.readers.text import MIB, TextFile
from hwtui.readers.timestamps import Timestamps, is_timestamp
from hwtui.readers.vocabulary import Meaning
from hwtui.session.errors import InputError
from hwtui.session.wording import counted

MOST_BYTES = 1024 * MIB
MOST_LINES = 5_000_000
# Rows times the columns that are used: this is what takes the memory.
MOST_READINGS = 80_000_000
_SAMPLE_CELLS = 20_000
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(eq=False)
class Column:
    position: int
    name: str
    meaning: Meaning
    parser: Numbers | Labels | Timestamps
    # Where the date is, for a time of day that has it in another column.
    date_position: int | None = None
    values: Floats = field(default_factory=lambda: np.empty(0))
    unreadable: int = 0
    first_unreadable: str = ""

    def cells(self, block: Block) -> list[str]:
        cells = block.column(self.position)
        if self.date_position is None:
            return cells
        return list(map(" ".join, zip(map(str.strip, block.column(self.date_position)), cells, strict=True)))


@dataclass
class Table:
    name: str
    tool: str
    names: list[str]
    columns: list[Column]
    rows: int
    notes: list[str]
    # A column's position to what it became.
    used: dict[int, str] = field(default_factory=dict)

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def with_role(self, role: str) -> list[Column]:
        return [column for column in self.columns if column.meaning.role == role]


def read_table(file: TextFile, named_columns: str | None) -> Table:
    file.refuse_over(MOST_BYTES, MOST_LINES)
    texts = (
        _COLOUR.sub("", text.replace("\0", "")) if "\0" in text or "\x1b" in text else text
        for text in file.blocks(MIB)
    )
    head = list(itertools.islice(texts, 2))
    layout = find_layout("".join(head).split("\n"), file.name, named_columns)
    rows = Rows(layout, file.name)
    blocks = rows.blocks(itertools.chain(head, texts))
    first = next(blocks, Block([], len(layout.names)))
    columns = _columns(
        layout, Block(first.cells[: max(_SAMPLE_CELLS // first.width, 64) * first.width], first.width)
    )
    try:
        count = (
            _fill(columns, itertools.chain([first], blocks), rows, layout.delimiter, file.name)
            if first.cells
            else 0
        )
    except AmbiguousNumber as number:
        raise InputError(
            f'{file.name} has the value "{number}", whose mark may be decimal or may group thousands: '
            "save it with decimal points and no grouping"
        ) from None
    if count == 0 or count < rows.dropped:
        example = f', such as "{rows.first_dropped}"' if rows.first_dropped else ""
        raise InputError(
            f"{file.name} has {counted(count, 'row')} of readings and {counted(rows.dropped, 'other line')}{example}: "
            "check that the names match the cells, and that only the logger writes to the file"
        )
    notes = layout.notes + rows.notes()
    if file.gzip_is_cut:
        notes.append("The gzip stream is cut off; it was read up to the cut.")
    for column in columns:
        if column.unreadable and not layout.header and 2 * column.unreadable > count:
            raise InputError(
                f'{file.name} has "{column.first_unreadable}" where --columns says {column.name}: check their order'
            )
        if column.unreadable:
            notes.append(
                f"{column.name}: {counted(column.unreadable, 'cell')} could not be read, such as "
                f'"{column.first_unreadable}".'
            )
    return Table(file.name, vocabulary.recognise_tool(layout.names), layout.names, columns, count, notes)


def _columns(layout: Layout, sample: Block) -> list[Column]:
    meanings = vocabulary.meanings(layout.names)
    numeric = [n for n, meaning in enumerate(meanings) if meaning and meaning.role not in vocabulary.IDENTITY]
    marks = {n: decimal_mark(sample.column(n)) for n in numeric}
    # Semicolons are what spreadsheets write where the decimal mark is a comma.
    shown = set(marks.values()) - {None}
    file_mark = shown.pop() if len(shown) == 1 else None if layout.delimiter == ";" else "."
    if file_mark == "." and "." not in marks.values() and layout.delimiter == "\t":
        file_mark = None if any("," in cell for n in numeric for cell in sample.column(n)) else "."
    columns = []
    for position, (name, meaning) in enumerate(zip(layout.names, meanings, strict=True)):
        cells = sample.column(position)
        stamped = 2 * sum(map(is_timestamp, cells[:5])) > len(cells[:5])
        if stamped and (meaning is None or meaning.role == "time"):
            column = Column(position, name, meaning or Meaning("time", rank=1), Timestamps())
            column.date_position = _date_beside(position, sample)
        elif meaning is None:
            continue
        elif meaning.role in vocabulary.IDENTITY:
            column = Column(position, name, meaning, Labels())
        else:
            # The size of a Unix time tells its unit better than its name does.
            unit = None if meaning.role == "time" else meaning.unit
            column = Column(
                position, name, meaning, Numbers(meaning.quantity, unit, marks[position] or file_mark)
            )
        columns.append(column)
    dates = {column.date_position for column in columns}
    return _without_spares([column for column in columns if column.position not in dates], sample)


def _date_beside(position: int, sample: Block) -> int | None:
    time = sample.column(position)[0]
    for other in (position - 1, position + 1):
        if 0 <= other < sample.width and is_timestamp(f"{sample.column(other)[0].strip()} {time}"):
            return other
    return None


def _without_spares(columns: list[Column], sample: Block) -> list[Column]:
    """Leaves out a reading's lesser columns when its best one answers, which saves parsing them."""
    best: dict[tuple[str, int | None], int] = {}
    for column in columns:
        role, _, rank, gpu = column.meaning
        if column.meaning.is_measurement and all(map(is_value, column.cells(sample)[:64])):
            best[role, gpu] = min(rank, best.get((role, gpu), rank))
    return [
        column
        for column in columns
        if column.meaning.rank <= best.get((column.meaning.role, column.meaning.gpu), column.meaning.rank)
    ]


def _fill(columns: list[Column], blocks: Iterator[Block], rows: Rows, delimiter: str, name: str) -> int:
    parts = defaultdict(list)
    count = 0
    for block in blocks:
        values = {column: column.parser.read(column.cells(block)) for column in columns}
        # One value a row, of the two that a timestamp has.
        flat = {column: found if found.ndim == 1 else found.max(axis=1) for column, found in values.items()}
        is_row = np.any([np.isfinite(flat[c]) for c in columns if not isinstance(c.parser, Labels)], axis=0)
        for number in np.flatnonzero(~is_row).tolist():
            rows.drop(delimiter.join(block.row(number)))
        for column in columns:
            unreadable = np.flatnonzero((flat[column] == UNREADABLE) & is_row)
            if len(unreadable) and not column.unreadable:
                column.first_unreadable = block.row(int(unreadable[0]))[column.position].strip()[:40]
            column.unreadable += len(unreadable)
            parts[column].append(values[column][is_row])
        count += int(is_row.sum())
        if count * len(columns) > MOST_READINGS:
            raise InputError(
                f"{name} has more than {MOST_READINGS:,} readings, the most that hwtui reads: keep fewer rows or columns"
            )
    for column in columns:
        column.values = np.concatenate(parts.pop(column))
        column.values[column.values == UNREADABLE] = np.nan
    return count
