"""A log's lines into blocks of rows, keeping count of what had to be left out."""

import re
from collections.abc import Iterable, Iterator

from hwtui.readers.block import Block, from_aligned, from_delimited, from_rows
from hwtui.readers.layout import SPACES, Layout, fit, header_names, is_blank
from hwtui.session.errors import InputError
from hwtui.session.wording import counted

_RECENT_ROWS = 16
# Telling a header from other text is slow, and a file with this many stray lines has other problems.
_MOST_LINES_EXAMINED = 500
_MOST_DROPPED_EARLY = 20_000


class Rows:
    def __init__(self, layout: Layout, name: str) -> None:
        # Kept by the caller, who knows which rows hold readings.
        self.kept = 0
        self._dropped = 0
        self._first_dropped = ""
        self._layout, self._name = layout, name
        self._width = len(layout.names)
        self._examined: set[str] = set()
        self._last_line_note: str | None = None

    def blocks(self, texts: Iterable[str]) -> Iterator[Block]:
        to_skip = self._layout.start
        before = None
        for text in texts:
            if to_skip:
                *skipped, text = text.split("\n", to_skip)
                to_skip -= len(skipped)
            if to_skip or not text:
                continue
            block = self._whole_lines(text) if text.endswith("\n") else self._last_line(text, before)
            if block:
                yield (before := block)
            if self._dropped > _MOST_DROPPED_EARLY:
                self.refuse_if_mostly_dropped()

    def drop(self, line: str) -> None:
        """Counts a line that is no row. One that starts another table ends the reading."""
        if is_blank(line) or line in self._layout.header:
            return
        if line not in self._examined and len(self._examined) < _MOST_LINES_EXAMINED:
            self._examined.add(line)
            self._refuse_other_header(line)
        if not line.startswith("#"):
            self._dropped += 1
            self._first_dropped = self._first_dropped or line.strip()[:60]

    def refuse_if_mostly_dropped(self) -> None:
        if self.kept == 0 or self.kept < self._dropped:
            example = f', such as "{self._first_dropped}"' if self._dropped else ""
            raise InputError(
                f"{self._name} has {counted(self.kept, 'row')} of readings and "
                f"{counted(self._dropped, 'other line')}{example}: check that the names match the cells, "
                "and that only the logger writes to the file"
            )

    def notes(self) -> list[str]:
        notes = [self._last_line_note] if self._last_line_note else []
        if self._dropped:
            lines = counted(self._dropped, "line")
            notes.append(f'Dropped {lines} without a whole row; the first is "{self._first_dropped}".')
        return notes

    def _refuse_other_header(self, line: str) -> None:
        delimiter, header = self._layout.delimiter, self._layout.header
        names = header_names(line, delimiter)
        if len(names) < 2 or names == (header_names(header[0], delimiter) if header else self._layout.names):
            return
        # Split at spaces, any sentence about power has several cells and one that we know.
        if delimiter != SPACES or (line.startswith("#") and line[1:].split()[0] in ("gpu", "Time", "Date")):
            raise InputError(
                f'{self._name} changes its columns at the line "{line.strip()[:60]}": split the file there'
            )

    def _whole_lines(self, text: str) -> Block | None:
        for line in self._layout.header:
            text = text.removeprefix(f"{line}\n").replace(f"\n{line}\n", "\n")
        if text and (block := self._regular(text)):
            return block
        lines = self._without_strays(text.split("\n"))
        if lines and (block := self._regular("\n".join(lines) + "\n")):
            return block
        rows = []
        for line in lines:
            if row := fit(line, self._layout.delimiter, self._width):
                rows.append(row)
            else:
                self.drop(line)
        return from_rows(rows) if rows else None

    def _without_strays(self, lines: list[str]) -> list[str]:
        """A cheap sieve, so that a comment or an error message does not slow down its whole block."""
        delimiter, kept = self._layout.delimiter, []
        for line in filter(None, lines):
            cells = len(line.split()) if delimiter == SPACES else line.count(delimiter) + 1
            if line[0] == "#" or cells < self._width:
                self.drop(line)
            else:
                kept.append(line)
        return kept

    def _regular(self, text: str) -> Block | None:
        delimiter = self._layout.delimiter
        if "#" in text and (text[0] == "#" or "\n#" in text):
            return None
        if delimiter == SPACES:
            return from_aligned(text, self._width)
        return from_delimited(text, delimiter, self._width) if len(delimiter) == 1 else None

    def _last_line(self, line: str, before: Block | None) -> Block | None:
        """A line without a line end may be whole, or cut anywhere: even "600" to "60"."""
        if is_blank(line) or line.startswith("#"):
            return None
        row = fit(line, self._layout.delimiter, self._width)
        if row is None:
            self._last_line_note = "The last line is cut off, and was dropped."
            return None
        last = row[-1].strip()
        if before and last:
            recent = [before.cell(number, -1).strip() for number in range(before.rows)[-_RECENT_ROWS:]]
            if _looks_cut(last, recent):
                self._last_line_note = (
                    f'The last line may be cut off, so its last cell "{last[:30]}" was not used.'
                )
                row[-1] = ""
        return from_rows([row])


def _looks_cut(cell: str, recent: list[str]) -> bool:
    """Whether the cell could be the start of one like those above it."""
    if re.search(r"\d ?(%|W|MHz|MiB)$|ctive$|N/A\]?$", cell):
        return False
    shape, *shapes = (re.sub(r"\d", "0", text) for text in [cell, *recent])
    is_short = shape not in shapes and any(other.startswith(shape) for other in shapes)
    return is_short or any(other != cell and other.startswith(cell) for other in recent)
