"""The CPU and memory limits of this process's control group, in version 1 or 2."""

from pathlib import Path
from typing import NamedTuple

from hwtui.telemetry.sysfs import table, text


class Quota(NamedTuple):
    cores: float
    folder: Path

    def periods(self) -> tuple[int, int]:
        """How many scheduling periods have passed, and in how many of them the group was held back."""
        stat = table(self.folder / "cpu.stat")
        return int(stat["nr_periods"]), int(stat["nr_throttled"])


class MemoryLimit(NamedTuple):
    limit_bytes: int
    usage_file: Path

    def used_bytes(self) -> int:
        """Without the file cache, which the kernel gives up before it kills anything."""
        stat = table(self.usage_file.with_name("memory.stat"))
        cache = sum(
            int(stat.get(f"total_{name}", stat.get(name, 0))) for name in ("inactive_file", "active_file")
        )
        return max(0, int(text(self.usage_file) or 0) - cache)


def cpu_quota(root: Path) -> Quota | None:
    quotas = []
    for folder in _groups(root, "cpu"):
        words = text(folder / "cpu.max").split() or [
            text(folder / "cpu.cfs_quota_us"),
            text(folder / "cpu.cfs_period_us"),
        ]
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):  # not "max" or -1
            quotas.append(Quota(int(words[0]) / int(words[1]), folder))
    return min(quotas, default=None)


def memory_limits(root: Path, total_bytes: int) -> list[MemoryLimit]:
    """Those below the machine's memory, the tightest first. Version 1 spells "none" as a huge number."""
    limits = []
    for folder in _groups(root, "memory"):
        for limit, usage in (("max", "current"), ("limit_in_bytes", "usage_in_bytes")):
            value = text(folder / f"memory.{limit}")
            if value.isdigit() and int(value) < total_bytes:
                limits.append(MemoryLimit(int(value), folder / f"memory.{usage}"))
    return sorted(limits)


def _groups(root: Path, controller: str) -> list[Path]:
    """The group's folder and its ancestors', which limit it too.

    A container may be told its path on the host but see its own group at the mount point, the last of these.
    """
    folders = []
    for line in text(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            folders += [mount / part for part in (group, *group.parents)]
    return folders
