"""Which sensor charts a device gets, with their limits, and what stands in for those it lacks."""

from bisect import bisect_left

from hwtui.report.phrases import reading
from hwtui.session.channels import CHANNELS
from hwtui.session.record import Device, SensorLog
from hwtui.tui import palette
from hwtui.tui.charts.axes import round_scale
from hwtui.tui.charts.envelope import Envelopes
from hwtui.tui.charts.plot import Plot, Series
from hwtui.tui.palette import ink

_MAIN = ("clock_mhz", "power_w", "temp_c", "mem_used_mib")
_STAND_INS = ("util_pct", "other_load_cores", "steal_pct", "quota_throttled_pct", "mem_util_pct", "fan_pct")
_COLOURS = {
    "clock_mhz": palette.BLUE,
    "power_w": palette.YELLOW,
    "temp_c": palette.ORANGE,
    "mem_used_mib": palette.VIOLET,
    "util_pct": palette.CYAN,
}
# A chart spans at least this much, in the channel's unit.
_LEAST_SPREAD = {"MHz": 200, "W": 20, "°C": 20, "MiB": 1024, "%": 10, "cores": 1}
_MIB_PER_GIB = 1024


def value_at(log: SensorLog | None, channel: str, t_s: float | None = None) -> float | None:
    """The reading that covers `t_s`, or the latest."""
    if log is None or not log.t_s or channel not in log.columns:
        return None
    row = len(log.t_s) - 1 if t_s is None else bisect_left(log.t_s, t_s)
    return log.columns[channel][row] if row < len(log.t_s) else None


class SensorPlots:
    def __init__(self) -> None:
        # Once a channel has moved its chart stays, so that the layout does not jump about.
        self._alive: set[tuple[str, str]] = set()

    def plots(
        self, device: Device, log: SensorLog, envelopes: Envelopes, at_s: float | None, most: int
    ) -> list[Plot]:
        for channel in log.columns.keys() & {*_MAIN, *_STAND_INS}:
            if (device.id, channel) not in self._alive and any(
                high for _, high in envelopes.of(log.t_s, log.columns[channel]).values()
            ):
                self._alive.add((device.id, channel))
        channels = [
            name for name in (*_MAIN, *_STAND_INS) if (device.id, name) in self._alive and name in log.columns
        ]
        return [_plot(channel, device, log, envelopes, at_s) for channel in channels[:most]]

    def absence(self, device: Device, *, imported: bool) -> str | None:
        """One line on the main charts that are not there, and why."""
        absent = [name for name in _MAIN if (device.id, name) not in self._alive]
        if not absent:
            return None
        *others, last = (CHANNELS[name].label.lower() for name in absent)
        reasons = [device.missing[name] for name in reversed(absent) if name in device.missing]
        reason = "not in the log" if imported else reasons[0] if reasons else "no reading"
        return f"No {', '.join(others)}{' or ' if others else ''}{last}: {reason}"


def _plot(channel: str, device: Device, log: SensorLog, envelopes: Envelopes, at_s: float | None) -> Plot:
    colour = _COLOURS.get(channel, palette.BLUE)
    series = [Series(envelopes.of(log.t_s, log.columns[channel]), colour)]
    caption = [
        (CHANNELS[channel].label, ink(colour, bold=True)),
        (reading(channel, value_at(log, channel, at_s)), ink(bold=True)),
    ]
    name, limit = _limit(channel, device, log, at_s)
    levels = [] if limit is None else [(limit, palette.RED if channel == "temp_c" else palette.FAINT)]
    if limit is not None:
        caption.append((f"╌ {name} {reading(channel, limit)}", ink(palette.QUIET)))
    if channel == "temp_c" and (memory_c := value_at(log, "mem_temp_c", at_s)) is not None:
        series.insert(0, Series(envelopes.of(log.t_s, log.columns["mem_temp_c"]), palette.QUIET))
        of_limit = f" of {device.limits.mem_temp_c:.0f}" if device.limits.mem_temp_c else ""
        caption.append((f"memory {memory_c:.0f}{of_limit} °C", ink(palette.QUIET)))
    values = [value for line in series for pair in line.ranges.values() for value in pair] + [
        v for v, _ in levels
    ]
    unit = CHANNELS[channel].unit
    if unit in ("%", "MiB", "cores") or not values:
        values += [0, 100] if channel == "util_pct" else [0]
    if unit != "MiB":
        return Plot(caption, round_scale(min(values), max(values), _LEAST_SPREAD[unit]), series, levels)
    in_gib = {dot: (low / _MIB_PER_GIB, high / _MIB_PER_GIB) for dot, (low, high) in series[0].ranges.items()}
    caption[0] = ("Memory, GiB", caption[0][1])
    levels = [(value / _MIB_PER_GIB, line_colour) for value, line_colour in levels]
    scale = round_scale(0, max(values) / _MIB_PER_GIB, _LEAST_SPREAD[unit] / _MIB_PER_GIB)
    return Plot(caption, scale, [Series(in_gib, colour)], levels, weight=0.7)


def _limit(channel: str, device: Device, log: SensorLog, at_s: float | None) -> tuple[str, float | None]:
    match channel:
        case "clock_mhz":
            return "top", value_at(log, "clock_limit_mhz", at_s) or device.limits.clock_mhz
        case "power_w":
            return "limit", value_at(log, "power_limit_w", at_s) or device.limits.power_default_w
        case "temp_c":
            return "limit", device.limits.temp_c
        case "mem_used_mib":
            return "of", device.memory_mib
    return "", None
