"""A log file as arrays of numbers, one for each column worth reading."""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hwtui.readers import vocabulary
from hwtui.readers.block import Block, Floats
from hwtui.readers.cells import UNREADABLE, AmbiguousNumber, Labels
from hwtui.readers.columns import Column, choose_columns
from hwtui.readers.layout import find_layout
from hwtui.readers.rows import Rows
from hwtui.readers.text import MIB, TextFile
from hwtui.session.errors import InputError
from hwtui.session.wording import counted

MOST_BYTES = 1024 * MIB
MOST_LINES = 5_000_000
# Rows times the columns that are read: this is what takes the memory.
MOST_READINGS = 80_000_000
# What spreadsheets and scripts add below a table.
_SUMMARY = re.compile(r"(grand )?(totals?|sum|average|avg|mean|median|min|max)(imum)?:?", re.IGNORECASE)
_SUMMARY_ROWS = 6
# What nvidia-smi prints in a cell, or in place of a row, for a GPU that has gone.
_LOSSES = ("GPU is lost", "GPU requires reset", "Unable to determine the device handle")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class Table:
    name: str
    tool: str
    names: list[str]
    columns: list[Column]
    rows: int
    notes: list[str]
    # The driver's words for a GPU that had gone, if the file has any.
    loss: str | None = None
    # A column's position to what it became.
    used: dict[int, str] = field(default_factory=dict)

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def with_role(self, role: str) -> list[Column]:
        return [column for column in self.columns if column.meaning.role == role]


def read_table(file: TextFile, named_columns: str | None) -> Table:
    file.refuse_over(MOST_BYTES, MOST_LINES)
    losses: list[str] = []
    texts = _noting_losses(map(_without_debris, file.blocks(longest_line=MIB)), losses)
    head = list(itertools.islice(texts, 2))
    layout = find_layout("".join(head), file.name, named_columns)
    rows = Rows(layout, file.name)
    blocks = rows.blocks(itertools.chain(head, texts))
    columns = []
    if first := next(blocks, None):
        columns = choose_columns(layout, first)
        _fill(columns, itertools.chain([first], blocks), rows, layout.delimiter, file.name)
    rows.refuse_if_mostly_dropped()
    table = Table(
        file.name,
        vocabulary.recognise_tool(layout.names),
        layout.names,
        columns,
        rows.kept,
        layout.notes + rows.notes(),
        losses[0] if losses else None,
    )
    if file.gzip_is_cut:
        table.note("The gzip stream is cut off; it was read up to the cut.")
    for column in columns:
        if not layout.header and 2 * column.unreadable > table.rows:
            raise InputError(
                f'{file.name} has "{column.first_unreadable}" where --columns says {column.name}: '
                "check the order of the names"
            )
        if column.unreadable:
            cells = counted(column.unreadable, "cell")
            table.note(f'{column.name}: {cells} could not be read, such as "{column.first_unreadable}".')
    return table


def _noting_losses(texts: Iterator[str], losses: list[str]) -> Iterator[str]:
    for text in texts:
        losses += [words for words in _LOSSES if not losses and words in text]
        yield text


def _without_debris(text: str) -> str:
    """The zeros that a power cut leaves, a captured terminal's colours, and typographic digits and spaces."""
    text = text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u200b", "")
    text = text.replace("\0", "") if "\0" in text else text
    return _COLOUR.sub("", text) if "\x1b" in text else text


def _fill(columns: list[Column], blocks: Iterator[Block], rows: Rows, delimiter: str, name: str) -> None:
    parts = defaultdict(list)
    for block in blocks:
        try:
            values = {column: column.read(block) for column in columns}
        except AmbiguousNumber as cell:
            raise InputError(
                f'{name} has the value "{cell}", whose mark may be decimal or may group thousands: '
                "save it with decimal points and no grouping"
            ) from None
        # One value a row, of the two that a timestamp has.
        flat = {column: v if v.ndim == 1 else np.maximum(*v.T) for column, v in values.items()}
        is_row = _holds_readings(block, flat)
        is_empty = (block.starts[~is_row] == block.ends[~is_row]).all(axis=1)
        for number in np.flatnonzero(~is_row)[~is_empty].tolist():
            rows.drop(delimiter.join(block.row(number)))
        for column in columns:
            unreadable = np.flatnonzero((flat[column] == UNREADABLE) & is_row)
            if len(unreadable) and not column.unreadable:
                column.first_unreadable = block.cell(int(unreadable[0]), column.position).strip()[:40]
            column.unreadable += len(unreadable)
            parts[column].append(values[column] if is_row.all() else values[column][is_row])
        rows.kept += int(is_row.sum())
        if rows.kept * len(columns) > MOST_READINGS:
            raise InputError(
                f"{name} has more than {MOST_READINGS:,} readings, the most that hwtui reads: "
                "keep fewer rows or columns"
            )
    for column in columns:
        column.values = np.concatenate(parts.pop(column))
        column.values[column.values == UNREADABLE] = np.nan


def _holds_readings(block: Block, values: dict[Column, Floats]) -> NDArray[np.bool_]:
    """Headers, messages and totals may have as many cells as a row. A GPU's row of N/A is still a row."""
    has_number, has_label, has_nonsense = np.zeros((3, block.rows), bool)
    for column, cells in values.items():
        if isinstance(column.parser, Labels):
            has_label |= np.isfinite(cells)
        else:
            has_number |= np.isfinite(cells)
            has_nonsense |= cells == UNREADABLE
    is_row: NDArray[np.bool_] = has_number | (has_label & ~has_nonsense)
    for number in range(block.rows)[-_SUMMARY_ROWS:]:
        is_row[number] &= not _SUMMARY.fullmatch(block.cell(number, 0).strip())
    return is_row
