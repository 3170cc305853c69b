"""A file as blocks of whole lines, whatever its compression, encoding and line ends."""

import codecs
import contextlib
import gzip
import os
import stat
import tempfile
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hwtui.session.errors import InputError

MIB = 2**20
# Large enough to spread the cost of each numpy call, and small enough to stay in the processor's cache.
_BLOCK_BYTES = 2 * MIB
_ENOUGH_TO_PROJECT = 32 * MIB
# Up to this size, what was unpacked to be measured is kept, rather than unpacked again to be read.
_MOST_KEPT = 256 * MIB
_LARGEST_PIPE = 1024 * MIB
_GZIP = b"\x1f\x8b"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz: unpack it first",
    b"BZh": "compressed with bzip2: unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it first",
    b"PAR1": "a Parquet file: export it as CSV",
    _GZIP: "gzipped twice: unpack it first",
}


class TextFile:
    """Can be read from its start more than once."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self.gzip_is_cut = False
        self._file = file
        self._unpacked: deque[bytes] = deque()
        self._gzipped = file.read(2) == _GZIP
        start = next(self._chunks(), b"")
        self._encoding = _encoding(start, name)
        self.start = start.decode(self._encoding, "replace").lstrip("\ufeff \t\r\n")

    def refuse_over(self, most_bytes: int, most_lines: int | None = None) -> None:
        """Measures before anything is parsed, since a small gzip file can hold any amount."""
        stored = self._file.seek(0, 2)
        unpacked = lines = 0
        kept: deque[bytes] = deque()
        for chunk in self._chunks():
            unpacked += len(chunk)
            if self._gzipped and unpacked <= _MOST_KEPT:
                kept.append(chunk)
            else:
                kept.clear()
            size = unpacked if self._gzipped else stored
            if self._gzipped and unpacked > _ENOUGH_TO_PROJECT:
                # Half of what the ratio so far promises, as the rest may compress less well.
                size = max(size, unpacked * stored // self._file.tell() // 2)
            if size > most_bytes:
                self._refuse(f"{most_bytes // MIB:,} MiB of text")
            if most_lines is not None:
                lines += chunk.count(b"\n") or chunk.count(b"\r")
                if lines > most_lines:
                    self._refuse(f"{most_lines:,} lines")
            elif not self._gzipped:
                return
        self._unpacked = kept

    def _refuse(self, limit: str) -> None:
        raise InputError(
            f"{self.name} holds more than {limit}, the most that hwtui reads: "
            "keep the part that matters, for example with head"
        )

    def blocks(self, longest_line: int) -> Iterator[str]:
        """Each block ends in "\\n", except a last line that has no line end, which comes alone."""
        pieces: list[str] = []
        for text in self._decoded():
            whole, end, rest = text.rpartition("\n")
            if end:
                yield "".join([*pieces, whole, end])
                pieces.clear()
            pieces.append(rest)
            if sum(map(len, pieces)) > longest_line:
                raise InputError(
                    f"{self.name} has a line of more than {longest_line:,} characters: "
                    "give a session, a journal, or a log with one row on each line"
                )
        if last := "".join(pieces):
            yield last

    def _decoded(self) -> Iterator[str]:
        # Bytes of a Windows code page are replaced: in a log they are only the signs for degree and micro.
        decoder = codecs.getincrementaldecoder(self._encoding)("replace")
        after_return = False
        for chunk in self._chunks():
            text = decoder.decode(chunk).replace("\ufeff", "")
            if after_return:
                text = text.removeprefix("\n")
            after_return = text.endswith("\r")
            yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def _chunks(self) -> Iterator[bytes]:
        if self._unpacked:
            while self._unpacked:
                yield self._unpacked.popleft()
            return
        self._file.seek(0)
        if not self._gzipped:
            yield from iter(lambda: self._file.read(_BLOCK_BYTES), b"")
            return
        chunk = bytearray()
        try:
            with gzip.GzipFile(fileobj=self._file, mode="rb") as unpacked:
                # Unlike read, read1 loses nothing when the stream ends early.
                while piece := unpacked.read1(_BLOCK_BYTES):
                    chunk += piece
                    if len(chunk) >= _BLOCK_BYTES:
                        yield bytes(chunk)
                        chunk.clear()
        except EOFError:
            self.gzip_is_cut = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file ({error}): copy it again") from None
        yield bytes(chunk)


def _encoding(start: bytes, name: str) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {what}")
    # A power cut leaves zeros at the end of a file, and truncating an open log leaves them at its start.
    sample = start[:4096].strip(b"\0")
    if b"\0" not in sample:
        return "utf-8"
    if start[1:64:2].count(0) > 0.8 * len(start[1:64:2]):
        return "utf-16-le"
    if start[0:64:2].count(0) > 0.8 * len(start[0:64:2]):
        return "utf-16-be"
    if sample.replace(b"\0", b"").isascii() and b"ustar" not in sample:
        return "utf-8"
    raise InputError(f"{name} is not a text file: give a session, a journal or a log, plain or gzipped")


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextFile]:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise InputError(f"{path} is a folder: name the session or the logs in it")
        if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
            raise InputError(f"{path} is a device, not a file: give a session, a journal or a log")
        with path.open("rb") as file:
            if file.seekable():
                yield TextFile(file, str(path))
            else:
                with tempfile.TemporaryFile() as copy:
                    _copy_pipe(file, copy, path)
                    yield TextFile(copy, str(path))
    except FileNotFoundError:
        hint = "for standard input, give /dev/stdin" if str(path) == "-" else "check the name"
        if os.path.exists(f"{path}.journal"):
            hint = f"its run has not ended cleanly, so give {path}.journal"
        raise InputError(f"{path} does not exist: {hint}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}") from None


def _copy_pipe(pipe: IO[bytes], copy: IO[bytes], path: Path) -> None:
    while chunk := pipe.read(_BLOCK_BYTES):
        if copy.tell() > _LARGEST_PIPE:
            raise InputError(
                f"{path} gives more than {_LARGEST_PIPE // MIB:,} MiB: save a part of it to a file"
            )
        copy.write(chunk)
    copy.seek(0)
