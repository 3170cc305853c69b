"""Rows of cells as offsets into their bytes.

A million rows hold up to a hundred million cells. Making a string of each would take most of the time,
so cells are found, compared and converted as arrays, and become strings only when they are new.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

# Longer cells are cut: no reading, time or name needs more.
_LONGEST_CELL = 128
_PADDING = bytes(_LONGEST_CELL + 8)
_NEWLINE, _QUOTE, _SPACE = b'\n" '
_SEPARATOR = "\x1f"
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
# 2**64 over the golden ratio, which spreads similar keys far apart.
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_SLOT_BITS = 17


class Cells(NamedTuple):
    """One column of a block."""

    data: bytes
    starts: Integers
    ends: Integers

    def texts(self, most: int | None = None) -> list[str]:
        spans = zip(self.starts[:most].tolist(), self.ends[:most].tolist(), strict=True)
        return [self.data[start:end].decode(errors="replace") for start, end in spans]

    def words(self) -> NDArray[np.uint64]:
        """A row for each cell: its bytes, eight to a word, and zeros after its end."""
        lengths = np.minimum(self.ends - self.starts, _LONGEST_CELL)
        at_every_byte = np.ndarray(len(self.data) - 7, "<u8", self.data, strides=(1,))
        words = np.empty((len(lengths), max(-(-int(lengths.max()) // 8), 1)), "<u8")
        for place in range(words.shape[1]):
            kept = _LOW_BYTES.take(lengths - 8 * place, mode="clip")
            words[:, place] = at_every_byte[self.starts + 8 * place] & kept
        return words


class Block(NamedTuple):
    data: bytes
    # A row of offsets for each row of cells.
    starts: Integers
    ends: Integers

    @property
    def rows(self) -> int:
        return len(self.starts)

    def column(self, position: int) -> Cells:
        return Cells(self.data, self.starts[:, position].copy(), self.ends[:, position].copy())

    def cell(self, row: int, position: int) -> str:
        return self.data[self.starts[row, position] : self.ends[row, position]].decode(errors="replace")

    def row(self, number: int) -> list[str]:
        return Cells(self.data, self.starts[number], self.ends[number]).texts()


def from_rows(rows: list[list[str]]) -> Block:
    """Rows of equal width, at least one."""
    text = "".join(_SEPARATOR.join(row) + "\n" for row in rows).replace('"', " ")
    block = from_delimited(text, _SEPARATOR, len(rows[0]))
    return block or from_rows([[cell.replace(_SEPARATOR, " ") for cell in row] for row in rows])


def from_delimited(text: str, delimiter: str, width: int) -> Block | None:
    """None unless every line has `width` cells, and after them the same number of empty ones."""
    data = text.encode() + _PADDING
    characters = np.frombuffer(data, np.uint8)
    is_line_end = characters == _NEWLINE
    lines = np.count_nonzero(is_line_end)
    ends: Integers = np.flatnonzero(is_line_end | (characters == ord(delimiter)))
    quoted = '"' in text
    if quoted:
        inside_quotes = np.logical_xor.accumulate(characters == _QUOTE)
        ends = ends[~inside_quotes[ends]]
    if len(ends) % lines or len(ends) < lines * width:
        return None
    after_ends = np.empty_like(ends)
    after_ends[0] = 0
    np.add(ends[:-1], 1, out=after_ends[1:])
    starts, ends = after_ends.reshape(lines, -1), ends.reshape(lines, -1)
    if not is_line_end[ends[:, -1]].all() or (starts[:, width:] != ends[:, width:]).any():
        return None
    if quoted:
        wrapped = (characters[starts] == _QUOTE) & (characters[ends - 1] == _QUOTE)
        starts, ends = starts + wrapped, ends - wrapped
    return Block(data, starts[:, :width], ends[:, :width])


def from_aligned(text: str, width: int) -> Block | None:
    """None unless every line has `width` cells with spaces between them."""
    data = b" " + text.encode() + _PADDING
    characters = np.frombuffer(data, np.uint8)
    line_ends = np.flatnonzero(characters == _NEWLINE)
    is_ink = characters > _SPACE
    edges = np.flatnonzero(is_ink[1:] != is_ink[:-1]) + 1
    if len(edges) != 2 * width * len(line_ends):
        return None
    starts, ends = edges[0::2].reshape(-1, width), edges[1::2].reshape(-1, width)
    if (ends[:, -1] > line_ends).any() or (starts[1:, 0] < line_ends[:-1]).any():
        return None
    return Block(data, starts, ends)


class Remembered:
    """Readings repeat, so each spelling is parsed once, and looked up by a 64-bit hash of its bytes."""

    def __init__(self, parse: Callable[[str], float]) -> None:
        self._parse = parse
        self._keys = np.zeros(0, np.uint64)
        self._values = np.zeros(0)

    def read(self, cells: Cells) -> Floats:
        keys = np.zeros(len(cells.starts), np.uint64)
        # From the last word, so that the zeros after a short cell leave its key as it is.
        for word in cells.words().T[::-1]:
            keys = (keys ^ word) * _SCATTER
            keys ^= keys >> np.uint64(31)
        if not len(self._keys):
            # Sized by the block, which is short where a table has thousands of columns.
            slots = 1 << min(len(keys).bit_length() + 4, _SLOT_BITS)
            self._keys, self._values = np.zeros(slots, np.uint64), np.full(slots, self._parse(""))
        places = (keys & np.uint64(len(self._keys) - 1)).astype(np.intp)
        values: Floats = self._values[places]
        new = np.flatnonzero(self._keys[places] != keys)
        if len(new):
            _, firsts, spelling = np.unique(keys[new], return_index=True, return_inverse=True)
            rows = new[firsts]
            parsed = np.empty(len(rows))
            order = rows.argsort()  # labels are numbered as they appear
            texts = Cells(cells.data, cells.starts[rows[order]], cells.ends[rows[order]]).texts()
            parsed[order] = [self._parse(text[:_LONGEST_CELL]) for text in texts]
            values[new] = parsed[spelling]
            self._keys[places[rows]], self._values[places[rows]] = keys[rows], parsed
        return values
