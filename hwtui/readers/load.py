"""Whatever `report`, `replay` and `compare` are given, into a session. Files are told apart by content."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hwtui.readers.text import MIB, TextFile, open_text
from hwtui.session import journal, store
from hwtui.session.errors import InputError
from hwtui.session.record import FORMAT, Session
from hwtui.session.wording import printable

MOST_SESSION_BYTES = 1024 * MIB
# A journal is read a line at a time, and a night of eight GPUs can take a gigabyte.
MOST_JOURNAL_BYTES = 4096 * MIB


def read_session(paths: Sequence[Path], columns: str | None = None) -> Session:
    """One saved session or journal, or any number of logs and steps files. The session is not judged.

    `columns` names, with commas between, the columns of a log that has no header.
    """
    try:
        return _read(list(dict.fromkeys(paths)), columns)
    except InputError as error:
        # Messages quote the file, which may hold line ends and terminal escapes.
        raise InputError(printable(str(error))) from None


def _read(paths: list[Path], columns: str | None) -> Session:
    if not paths:
        raise InputError("no file was given: name a session, a journal or a log")
    logs = []
    for path in paths:
        with open_text(path) as file:
            if file.start.startswith("{"):
                if len(paths) > 1:
                    raise InputError(f"{path} is a whole session: give it alone, or use hwtui compare")
                return _read_own(file)
            if f'"{FORMAT}"' in file.start[:1000]:
                raise InputError(f"{path} has other text before the session: remove all before its first {{")
            # Imported here because it needs numpy, which a saved session should not wait for.
            from hwtui.readers.log import read_log

            logs.append(read_log(file, columns))
    from hwtui.readers.combine import combine

    return combine(logs)


def _read_own(file: TextFile) -> Session:
    # A journal may be cut at any byte, even within its magic.
    if journal.MAGIC.startswith(file.start[: len(journal.MAGIC)].encode()):
        file.refuse_over(MOST_JOURNAL_BYTES)
        return journal.recover_lines(_lines(file), file.name)
    file.refuse_over(MOST_SESSION_BYTES)
    return store.decode(b"".join(block.encode() for block in file.blocks(MOST_SESSION_BYTES)), file.name)


def _lines(file: TextFile) -> Iterator[bytes]:
    for block in file.blocks(MOST_SESSION_BYTES):
        yield from filter(None, block.encode().split(b"\n"))
