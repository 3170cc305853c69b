"""The CPU as a device: its load, clock, memory and quota."""

import os
import statistics
from collections.abc import Callable
from pathlib import Path

from hwtui.session.record import Device, Machine
from hwtui.telemetry import cgroup
from hwtui.telemetry.cores import allowed_cpus, host_memory_bytes
from hwtui.telemetry.cpu_load import LOAD_S, CpuLoad, portable_load
from hwtui.telemetry.cpu_package import package_readings
from hwtui.telemetry.readings import MIB, PENDING, SLOW_S, Card, Reading, Unsupported, limit, single
from hwtui.telemetry.sysfs import read_int

# Reading a core's frequency can interrupt it, and loaded cores run at much the same one.
MOST_CORES_CLOCKED = 8


def cpu_card(root: Path, machine: Machine, clock: Callable[[], float]) -> Card:
    def describe(device: Device) -> list[Reading]:
        cpus = allowed_cpus()
        load = CpuLoad(root, cpus, os.getppid(), clock)  # the sensor process is a child of hwtui
        return [
            load.reading(),
            *([] if (root / "proc/stat").exists() else [portable_load()]),
            *_clock_readings(root, device, cpus, load),
            *package_readings(root, device, cpus, clock),
            _memory_reading(root, device),
            _quota_reading(root, device),
        ]

    return Card(lambda: Device(id="cpu", name=machine.cpu or "CPU"), {"the kernel": describe})


def _clock_readings(root: Path, device: Device, cpus: list[int], load: CpuLoad) -> list[Reading]:
    """Of the loaded cores: an average over idle ones would read as throttling.

    Without cpufreq, and on other systems, the only figure on offer is the nominal one, so none is shown.
    """
    folder = root / "sys/devices/system/cpu"

    def mhz(cpu: int, name: str) -> float:
        try:
            return read_int(f"{folder}/cpu{cpu}/cpufreq/{name}") / 1000
        except Unsupported:
            raise Unsupported("the system gives no live CPU clock, as in most virtual machines") from None

    def of_loaded(name: str) -> float:
        return statistics.fmean(mhz(cpu, name) for cpu in load.loaded[:MOST_CORES_CLOCKED])

    device.limits.clock_mhz = limit("clock_mhz", lambda: max(mhz(cpu, "cpuinfo_max_freq") for cpu in cpus))
    return [
        single("clock_mhz", lambda: of_loaded("scaling_cur_freq"), LOAD_S),
        single("clock_limit_mhz", lambda: of_loaded("scaling_max_freq"), SLOW_S),
    ]


def _memory_reading(root: Path, device: Device) -> Reading:
    total = host_memory_bytes(root)[0]
    limits = cgroup.memory_limits(root, total)
    device.memory_mib = (limits[0].limit_bytes if limits else total) // MIB
    if limits:
        device.notes.append("Memory is that of this process's control group, which has a limit.")
        return single("mem_used_mib", lambda: limits[0].used_bytes() / MIB, 1.0)
    return single("mem_used_mib", lambda: (total - host_memory_bytes(root)[1]) / MIB, 1.0)


def _quota_reading(root: Path, device: Device) -> Reading:
    quota = cgroup.cpu_quota(root)
    device.limits.quota_cores = quota.cores if quota else None
    last: tuple[int, int] | None = None

    def throttled_pct() -> object:
        nonlocal last
        if quota is None:
            raise Unsupported("no CPU quota is set")
        before, last = last, quota.periods()
        if before is None:
            return PENDING
        periods, throttled = last[0] - before[0], last[1] - before[1]
        return 100 * throttled / periods if periods else 0  # periods pass only while the group runs

    return single("quota_throttled_pct", throttled_pct, 1.0)
