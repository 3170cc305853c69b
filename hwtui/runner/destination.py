"""Where a session and its journal go, and where they go instead when that place fails."""

import contextlib
import itertools
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from hwtui.processes import working_folder
from hwtui.session import store
from hwtui.session.errors import InputError
from hwtui.session.journal import Journal

_STDOUT_NAMES = ("-", "/dev/stdout")


class Destination:
    """Creating the journal is what reserves a name, so two runs in one folder never share one."""

    def __init__(self, out: str | None, now: datetime, *, replace: bool = True) -> None:
        """`replace` lets the file that `out` names be overwritten. Raises InputError if it is unwritable."""
        self.notices: list[str] = []
        self.to_stdout = out in _STDOUT_NAMES
        self.saved: Path | None = None
        self._lock = threading.Lock()
        # A workload in this process may change the working directory.
        self._folder = working_folder()
        self._default_name = f"hwtui-{now:%Y%m%d-%H%M%S}.json"
        self._stale_journals: list[Path] = []
        self._journal: Journal | None = None
        self._needs_snapshot = True
        if out is None or self.to_stdout:
            self.path = Path(self._default_name)
            if not self._move_to_first_usable([Path()]):
                raise InputError("found no folder to save the session in: name a file with --out")
            if self.path.parent != Path() and not self.to_stdout:
                self.notices.append(f"This folder is not writable; saving to {self.path} instead.")
        else:
            self._claim_named(Path(out).expanduser(), replace, out.endswith(os.sep))

    def _claim_named(self, path: Path, replace: bool, is_folder: bool) -> None:
        try:
            if is_folder or path.is_dir():
                raise InputError(f"--out {path} is a folder: name a file")
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"cannot write to --out {path}: Permission denied")
            if path.exists() and not path.is_file():  # such as /dev/null, which has no room for a journal
                self._move_to_first_usable([Path()])
                self.path = path
            else:
                self._reserve(path, replace=replace)
        except OSError as error:
            raise InputError(f"cannot write to --out {path}: {error.strerror}") from None

    def _reserve(self, wanted: Path, *, replace: bool) -> None:
        for path in _numbered(wanted):
            if replace or not path.exists():
                with contextlib.suppress(FileExistsError):
                    self._journal = Journal(self._folder / path.with_name(f"{path.name}.journal"))
                    self.path = wanted if replace else path
                    return

    def _move_to_first_usable(self, preferred: list[Path]) -> bool:
        for folder in [*preferred, *_spare_folders()]:
            with contextlib.suppress(OSError):
                self._reserve(folder / self._default_name, replace=False)
                return True
        return False

    def _relocate(self, error: OSError) -> bool:
        """Moves to a spare folder that has not failed yet."""
        failed = self.path
        if self._journal is not None:
            self._journal.close()
            self._stale_journals.append(self._journal.path)
            self._journal = None
        tried = {journal.parent for journal in self._stale_journals}
        for folder in _spare_folders():
            with contextlib.suppress(OSError):
                if folder not in tried:
                    self._reserve(folder / self._default_name, replace=False)
                    self._needs_snapshot = True
                    self.notices.append(
                        f"Cannot write {failed} ({error.strerror}); saving to {self.path} instead."
                    )
                    return True
        self.notices.append(
            f"Cannot write {failed} ({error.strerror}), nor anywhere else. Measuring goes on."
        )
        return False

    def write_journal(self, take: Callable[[bool], tuple[bytes | None, list[bytes]]]) -> None:
        """`take(snapshot)` gives a snapshot to start afresh from, if asked or due, and the lines since."""
        with self._lock:
            snapshot, lines = take(self._needs_snapshot and self._journal is not None)
            if self._journal is None:
                return
            try:
                if snapshot is not None:
                    self._journal.restart(snapshot)
                    self._needs_snapshot = False
                self._journal.append(lines)
            except OSError as error:
                self._relocate(error)

    def save(self, data: bytes) -> Path | None:
        """The path that now holds the session; None if no place would take it."""
        with self._lock:
            while True:
                try:
                    store.save(self._folder / self.path, data)
                except OSError as error:
                    if not self._relocate(error):
                        return None
                else:
                    self.saved = self.path
                    return self.path

    def remove_journal(self) -> None:
        with self._lock:
            if self._journal is not None:
                self._journal.close()
                self._stale_journals.append(self._journal.path)
                self._journal = None
            for path in self._stale_journals:
                with contextlib.suppress(OSError):
                    path.unlink()


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    suffix = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    for number in itertools.count(2):
        yield path.with_name(f"{path.name.removesuffix(suffix)}-{number}{suffix}")


def _spare_folders() -> Iterator[Path]:
    for find in (Path.home, tempfile.gettempdir, lambda: "/dev/shm"):
        with contextlib.suppress(OSError, RuntimeError):
            yield Path(find())
