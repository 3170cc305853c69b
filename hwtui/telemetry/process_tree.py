"""The CPU time of a process and all its descendants, as they come and go."""

import os
from pathlib import Path
from typing import NamedTuple

from hwtui.telemetry.readings import Unavailable
from hwtui.telemetry.sysfs import read_bytes

# Each of a process's four times is rounded down to a tick.
_ROUNDING_TICKS = 4


class _Process(NamedTuple):
    parent: int
    started: int
    # Its own time, and that of the children that it has waited for.
    ticks: int


class ProcessTree:
    """A child's time moves to its parent when it is waited for, so the sum over the living loses nothing."""

    def __init__(self, proc: Path, root_pid: int) -> None:
        self._proc = str(proc)
        self._root_pid = root_pid
        # Parents come before their children.
        self._members: dict[int, _Process] = {}
        self._examined: set[str] = set()
        self._newest_pid = b""

    def ticks_since_last_asked(self) -> int | None:
        """None if a member ended and took its time with it, as an orphan does."""
        before = self._members
        pids = [*(before or [self._root_pid])]
        pids += self._newcomers(set(pids))
        while True:
            found = {pid: self._read(pid) for pid in pids}
            members = {
                pid: process
                for pid, process in found.items()
                if process and process.started == before.get(pid, process).started
            }
            if len(members) == len(pids):
                break
            # One has ended, perhaps after its parent was read: read the rest again.
            pids = list(members)
        self._members = members
        change = sum(p.ticks for p in members.values()) - sum(p.ticks for p in before.values())
        for pid in before.keys() - members.keys():
            heir = before[pid].parent
            while heir in before and heir not in members:
                heir = before[heir].parent
            inherited = members[heir].ticks - before[heir].ticks if heir in members else -_ROUNDING_TICKS - 1
            if inherited < before[pid].ticks - _ROUNDING_TICKS:
                return None
        return max(0, change)

    def _newcomers(self, members: set[int]) -> list[int]:
        """Only processes that were not there last time are read, and none if no pid was handed out."""
        newest_pid = read_bytes(f"{self._proc}/loadavg").split()[-1]
        if newest_pid == self._newest_pid and newest_pid != b"0":  # sandboxes always say 0
            return []
        self._newest_pid = newest_pid
        listed = set(os.listdir(self._proc))
        fresh = [int(name) for name in listed - self._examined if name.isdigit()]
        self._examined = listed
        parents = {
            pid: process.parent for pid in fresh if pid not in members and (process := self._read(pid))
        }
        newcomers: list[int] = []
        while children := [
            pid for pid, parent in parents.items() if parent in members and pid not in members
        ]:
            members.update(children)
            newcomers += children
        return newcomers

    def _read(self, pid: int) -> _Process | None:
        try:
            # The name, in brackets, may itself hold spaces and brackets.
            fields = read_bytes(f"{self._proc}/{pid}/stat").rpartition(b")")[2].split()
        except Unavailable:
            return None
        if not fields or fields[0] == b"X":  # dead: its parent has its time already
            return None
        return _Process(int(fields[1]), int(fields[19]), sum(map(int, fields[11:15])))
