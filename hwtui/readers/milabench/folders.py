"""Finds the `*.data` files of milabench runs, and says which of them gave no row."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hwtui.readers.milabench.assembly import Assembly
from hwtui.readers.milabench.datafile import DataFile, read_data_file
from hwtui.readers.text import open_text
from hwtui.session.errors import InputError
from hwtui.session.record import Session, Source
from hwtui.session.wording import counted, printable

_SUFFIXES = (".data", ".data.gz")
# milabench logs its set-up commands in the same format, in folders beside the runs.
_SET_UP_FOLDERS = ("install", "prepare")
_EVENT_LINE = re.compile(r'^[ \t]*\{\s*"(event|data|pipe)"\s*:', re.MULTILINE)
_CHARACTERS_TO_RECOGNISE = 65_536
_MOST_NAMED = 12


def is_run(path: Path) -> bool:
    """Whether `path` is a folder with `*.data` files somewhere in it, or one file of milabench's events."""
    if os.path.isdir(path):
        return any(_data_files(path))
    if not os.path.isfile(path):  # a look into a pipe would use it up
        return False
    try:
        with open_text(path) as file:
            return bool(_EVENT_LINE.search(file.start[:_CHARACTERS_TO_RECOGNISE]))
    except InputError:
        return False


def read_runs(paths: Sequence[Path]) -> Session:
    """The processes of all the runs, pooled. The session is not judged."""
    try:
        return _read(paths)
    except InputError as error:
        raise InputError(printable(str(error))) from None


def _read(paths: Sequence[Path]) -> Session:
    assembly = Assembly()
    for folder, members in _by_folder(paths).items():
        files: list[DataFile] = []
        left_out: dict[str, list[str]] = {}
        for path in members:
            try:
                with open_text(path) as text:
                    file = read_data_file(text)
                why = file.unusable
            except InputError:
                if path in paths:
                    raise
                why = "unreadable"
            if why:
                left_out.setdefault(why, []).append(path.name)
            else:
                files.append(file)
        assembly.add_run(files, _source(folder, files, left_out))
    session = assembly.session()
    if not session.results:
        notes = " ".join(note for source in session.sources for note in source.notes)
        raise InputError(
            f"{', '.join(map(str, paths))} holds no milabench benchmark: give the folder of a run, "
            f"with its *.data files as milabench wrote them. {notes}".strip()
        )
    return session


def _by_folder(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """A run is a folder. A file that is reached twice counts once."""
    found: dict[str, Path] = {}
    for path in paths:
        members = list(_data_files(path)) if os.path.isdir(path) else [path]
        if not members:
            raise InputError(f"{path} holds no *.data file: give the folder of a milabench run")
        for member in members:
            found.setdefault(os.path.realpath(member), member)
    runs: dict[str, list[Path]] = {}
    for member in found.values():
        runs.setdefault(os.path.abspath(member.parent), []).append(member)
    return runs


def _data_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((*_SET_UP_FOLDERS, ".")))
        for name in sorted(names):
            # macOS leaves a "._" twin of each file in an archive.
            if name.lower().endswith(_SUFFIXES) and name[0] != "." and os.path.isfile(Path(parent, name)):
                yield Path(parent, name)


def _source(folder: str, files: list[DataFile], left_out: dict[str, list[str]]) -> Source:
    notes = [
        f"{counted(len(names), 'file')} left out ({why}): {', '.join(names[:_MOST_NAMED])}"
        + (" and more." if len(names) > _MOST_NAMED else ".")
        for why, names in left_out.items()
    ]
    skipped = {
        "Lines that are no whole event": sum(file.unreadable_lines for file in files),
        "Rates that are no possible number": sum(file.impossible_rates for file in files),
        'Rates whose task is not "train"': sum(file.other_rates for file in files),
    }
    notes += [f"{what} were skipped: {count:,}." for what, count in skipped.items() if count]
    return Source(
        name=printable(os.path.basename(folder)),
        format="milabench run",
        rows=sum(file.events for file in files),
        notes=[printable(note) for note in notes],
    )
