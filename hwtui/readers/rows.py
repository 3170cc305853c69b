"""A log's lines into columns of cells, a block at a time, keeping count of what had to be left out."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hwtui.readers.layout import SPACES, Layout, fit, header_names, is_blank
from hwtui.session.errors import InputError
from hwtui.session.wording import counted

_RECENT_ROWS = 16
# Telling a header from other text is slow, and a file with this many stray lines has other problems.
_MOST_LINES_EXAMINED = 2_000


class Block(NamedTuple):
    """Rows of `width` cells each, end to end."""

    cells: list[str]
    width: int

    def column(self, position: int) -> list[str]:
        return self.cells[position :: self.width]

    def row(self, number: int) -> list[str]:
        return self.cells[number * self.width : (number + 1) * self.width]


class Rows:
    def __init__(self, layout: Layout, name: str) -> None:
        self.dropped = 0
        self.first_dropped = ""
        self._layout, self._name = layout, name
        self._width = len(layout.names)
        self._examined: set[str] = set()
        self._last_line_note: str | None = None

    def blocks(self, texts: Iterable[str]) -> Iterator[Block]:
        to_skip = self._layout.start
        block = None
        for text in texts:
            lines = text.split("\n")
            ends_whole = not lines[-1]
            if ends_whole:
                lines.pop()
            lines, to_skip = lines[to_skip:], max(to_skip - len(lines), 0)
            if any(line in text for line in self._layout.header) or "#" in text or "\n\n" in text:
                lines = [
                    line for line in lines if line and line not in self._layout.header and line[0] != "#"
                ]
            if lines:
                block = self._split(lines, '"' in text) if ends_whole else self._last_line(lines[0], block)
                if block.cells:
                    yield block

    def drop(self, line: str) -> None:
        """Counts a line that is no row. One that starts another table ends the reading."""
        if is_blank(line):
            return
        if line not in self._examined and len(self._examined) < _MOST_LINES_EXAMINED:
            self._examined.add(line)
            self._refuse_other_header(line)
        self.dropped += 1
        self.first_dropped = self.first_dropped or line.strip()[:60]

    def notes(self) -> list[str]:
        notes = [self._last_line_note] if self._last_line_note else []
        if self.dropped:
            notes.append(
                f'Dropped {counted(self.dropped, "line")} without a whole row; the first is "{self.first_dropped}".'
            )
        return notes

    def _refuse_other_header(self, line: str) -> None:
        delimiter = self._layout.delimiter
        names = header_names(line, delimiter)
        ours = header_names(self._layout.header[0], delimiter) if self._layout.header else self._layout.names
        is_prose = delimiter == SPACES and not line.startswith("#")
        if len(names) > 1 and names != ours and not is_prose:
            raise InputError(
                f'{self._name} changes its columns at the line "{line.strip()[:60]}": split the file there'
            )

    def _split(self, lines: list[str], quoted: bool) -> Block:
        delimiter = self._layout.delimiter
        if quoted or delimiter == SPACES:
            rows = self._split_each(lines)
            if len(rows) == len(lines) and set(map(len, rows)) == {self._width}:
                return Block(list(itertools.chain.from_iterable(rows)), self._width)
        else:
            counts = set(map(str.count, lines, itertools.repeat(delimiter)))
            if counts == {self._width - 1}:
                return Block(delimiter.join(lines).split(delimiter), self._width)
        cells = []
        for line in lines:
            row = fit(line, delimiter, self._width)
            if row is None:
                self.drop(line)
            else:
                cells += row
        return Block(cells, self._width)

    def _split_each(self, lines: list[str]) -> list[list[str]]:
        if self._layout.delimiter == SPACES:
            return list(map(str.split, lines))
        try:
            return list(csv.reader(lines, delimiter=self._layout.delimiter[0], skipinitialspace=True))
        except csv.Error:
            return []

    def _last_line(self, line: str, before: Block | None) -> Block:
        """A line without a line end may be whole, or cut anywhere: even "600" to "60"."""
        row = fit(line, self._layout.delimiter, self._width)
        if row is None:
            if not is_blank(line):
                self._last_line_note = "The last line is cut off, and was dropped."
            return Block([], self._width)
        recent = before.column(self._width - 1)[-_RECENT_ROWS:] if before else []
        if recent and _looks_cut(row[-1].strip(), [cell.strip() for cell in recent]):
            self._last_line_note = (
                f'The last line may be cut off, so its last cell "{row[-1][:30]}" was not used.'
            )
            row[-1] = ""
        return Block(row, self._width)


def _looks_cut(cell: str, recent: list[str]) -> bool:
    if re.search(r"\d ?(%|W|MHz|MiB)$|ctive$|N/A\]?$", cell):
        return False
    shape = re.sub(r"\d", "0", cell)
    shapes = [re.sub(r"\d", "0", other) for other in recent]
    return shape not in shapes or any(other != cell and other.startswith(cell) for other in recent)
