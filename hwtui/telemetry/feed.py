"""Turns the messages of successive sensor processes into one orderly stream of session events."""

import platform
from collections.abc import Callable

from hwtui import __version__
from hwtui.session.events import Described, Noticed, Sampled
from hwtui.session.record import Device, Incident, Machine
from hwtui.telemetry import problems
from hwtui.telemetry.readings import MAIN_CHANNELS, POLL_S
from hwtui.telemetry.wire import Message, Polled

SensorEvent = Described | Sampled | Noticed

# Ten missed polls. A shorter pause is ordinary on a loaded machine, and a chart can bridge it.
GAP_S = 2.0


class Feed:
    def __init__(self, emit: Callable[[SensorEvent], None]) -> None:
        self._emit = emit
        self.described: Described | None = None
        self.lost: list[str] = []
        self._polls: list[Polled] = []
        self._held: list[Incident] = []
        # The latest poll; None before the first, and once a gap has been reported.
        self._last: Polled | None = None

    def take(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, Polled):
                if self._last and (pause_s := message.t_s - self._last.t_s) > GAP_S:
                    self.gap(f"the sensors were not read for {pause_s:.1f} s", message.t_s)
                self._polls.append(message)
                self._last = message
            elif isinstance(message, Described):
                self._describe(message)
            elif isinstance(message, Noticed):
                self._notice(message.incident)
        self._flush()

    def gap(self, detail: str, now_s: float) -> None:
        """Breaks every chart after its last row."""
        since_s = self._last.t_s if self._last else now_s
        if self._last:
            blank_s = round(min(since_s + POLL_S, max(now_s, since_s)), 3)
            self._polls.append(Polled(blank_s, {device: {} for device in self._last.rows}))
            self._last = None
        end_s = max(now_s, since_s)
        self._notice(Incident(kind="sensor-gap", device=None, t_s=since_s, end_s=end_s, detail=detail))

    def describe_without_sensors(self, reason: str) -> None:
        """So that nobody waits for ever on a description. A real one may still follow."""
        machine = Machine(
            versions={"python": platform.python_version(), "hwtui": __version__},
            problems=[problems.no_sensors("Hardware", reason)],
        )
        missing = dict.fromkeys(MAIN_CHANNELS, reason)
        self._describe(Described(machine, [Device(id="cpu", name="CPU", missing=missing)]))

    def _describe(self, described: Described) -> None:
        if described != self.described:
            self._flush()
            self.described = described
            self._emit(described)
        held, self._held = self._held, []
        for incident in held:
            self._notice(incident)

    def _notice(self, incident: Incident) -> None:
        if self.described is None:
            self._held.append(incident)
            return
        if incident.kind == "device-lost" and incident.device:
            self.lost.append(incident.device)
        self._flush()
        self._emit(Noticed(incident))

    def _flush(self) -> None:
        polls, self._polls = self._polls, []
        for device in dict.fromkeys(device for poll in polls for device in poll.rows):
            times = [poll.t_s for poll in polls if device in poll.rows]
            rows = [poll.rows[device] for poll in polls if device in poll.rows]
            channels: dict[str, int | float] = {}
            for row in rows:
                channels |= row
            self._emit(Sampled(device, times, {name: [row.get(name) for row in rows] for name in channels}))
