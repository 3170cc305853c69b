"""How much of the machine this process may use. `os.cpu_count()` and free memory both overstate it."""

import os
from pathlib import Path

from hwtui.telemetry import cgroup
from hwtui.telemetry.sysfs import table


def allowed_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_cores(root: Path = Path("/")) -> int:
    """A quota is rounded down: one thread more than it pays for gets all of them throttled."""
    cores = len(allowed_cpus())
    quota = cgroup.cpu_quota(root)
    return max(1, min(cores, int(quota.cores))) if quota else cores


def host_memory_bytes(root: Path) -> tuple[int, int]:
    """The machine's total and available memory."""
    info = table(root / "proc/meminfo", ":")
    if "MemAvailable" in info:
        return int(info["MemTotal"].split()[0]) * 1024, int(info["MemAvailable"].split()[0]) * 1024
    import psutil

    memory = psutil.virtual_memory()
    return memory.total, memory.available


def available_memory_bytes(root: Path = Path("/")) -> int:
    total, available = host_memory_bytes(root)
    headroom = [limit.limit_bytes - limit.used_bytes() for limit in cgroup.memory_limits(root, total)]
    return max(0, min([available, *headroom]))
