"""Looks up what a device read at one moment, and the limit that the reading was under."""

from bisect import bisect_left

from hwtui.session.record import Device, SensorLog

# These limits can be changed during a session, so they are channels too.
_LIMIT_CHANNELS = {"clock_mhz": "clock_limit_mhz", "power_w": "power_limit_w"}


def value_at(log: SensorLog | None, channel: str, t_s: float | None = None) -> float | None:
    """The reading that covers `t_s`, or the latest."""
    if log is None or not log.t_s or channel not in log.columns:
        return None
    row = len(log.t_s) - 1 if t_s is None else bisect_left(log.t_s, t_s)
    return log.columns[channel][row] if row < len(log.t_s) else None


def limit_at(device: Device, log: SensorLog | None, channel: str, t_s: float | None = None) -> float | None:
    return value_at(log, _LIMIT_CHANNELS.get(channel, ""), t_s) or _stated_limit(device, channel)


def limits_throughout(device: Device, log: SensorLog, channel: str) -> set[float]:
    logged = set(log.columns.get(_LIMIT_CHANNELS.get(channel, ""), ())) - {None}
    return {limit for limit in logged or {_stated_limit(device, channel)} if limit}


def _stated_limit(device: Device, channel: str) -> float | None:
    limits = device.limits
    return {
        "clock_mhz": limits.clock_mhz,
        "mem_clock_mhz": limits.mem_clock_mhz,
        "power_w": limits.power_default_w,
        "temp_c": limits.temp_c,
        "edge_temp_c": limits.edge_temp_c,
        "mem_temp_c": limits.mem_temp_c,
        "mem_used_mib": device.memory_mib,
    }.get(channel)
