"""Sensor readings for hwtui's own process, which never loads a vendor's library.

Those libraries block, print and crash, so a helper process polls them. The sampler watches that
process, replaces it when it hangs or dies, and passes on what it reads.
"""

import threading
import time
from collections.abc import Callable

from hwtui.session.events import Described, Sampled
from hwtui.telemetry.connection import START_HANG_S, Connection
from hwtui.telemetry.feed import Feed, SensorEvent
from hwtui.telemetry.guard import Quarantine
from hwtui.telemetry.readings import explain
from hwtui.telemetry.wire import MISSING_AFTER_S, Orders

# Rows wait in the pipe in between, so a crash loses none of them.
WAKE_S = 0.5
# Until the first description, which a run waits for.
EAGER_WAKE_S = 0.05
# Time for one vendor's library to hang as it starts, and for the next process to do without it.
DESCRIBE_WITHIN_S = START_HANG_S + 5
# A process that dies with no call to blame would die again at once, so restarts slow down to this.
LONGEST_RESTART_WAIT_S = 60.0
# Rates such as CPU load need a second poll.
SURVEY_POLLS = 2


class Sampler:
    """Calls `emit` from its own thread, with a `Described` first. Times count from `origin`."""

    def __init__(
        self,
        origin: float,
        emit: Callable[[SensorEvent], None],
        wake_s: float = WAKE_S,
        missing_after_s: float = MISSING_AFTER_S,
    ) -> None:
        self._origin = origin
        self._wake_s = wake_s
        self._missing_after_s = missing_after_s
        self._feed = Feed(emit)
        self._quarantine = Quarantine()
        self._undescribed_s = 0.0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="hwtui-sensors", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Emits the rows that were still waiting, and nothing once it has returned."""
        self._stopping.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()

    def _now(self) -> float:
        return round(time.monotonic() - self._origin, 3)

    def _run(self) -> None:
        restart_wait_s = 0.0
        while not self._stopping.wait(restart_wait_s):
            call, fault = self._follow_one_process()
            if fault is None:
                restart_wait_s = 0.0
            elif call:
                subject, source, name = [*call.split("/", 2), "", ""][:3]
                self._quarantine.strike(call, f"{source} {fault} when asked", self._now())
                self._feed.gap(f"{source} {fault} in its call '{name}' for {subject}", self._now())
                restart_wait_s = 0.0
            else:
                reason = f"the sensor process {fault}"
                if self._feed.described is None:
                    self._feed.describe_without_sensors(reason)
                self._feed.gap(reason, self._now())
                restart_wait_s = min(max(2 * restart_wait_s, self._wake_s), LONGEST_RESTART_WAIT_S)

    def _follow_one_process(self) -> tuple[str, str | None]:
        """The call that it ended in, and its fault if it had one."""
        feed = self._feed
        orders = Orders(
            origin=self._origin,
            bans=self._quarantine.bans(self._now()),
            known=feed.described.devices if feed.described else [],
            lost=feed.lost,
            missing_after_s=self._missing_after_s,
        )
        try:
            connection = Connection(orders)
        except OSError as error:
            return "", f"could not start ({explain(error)})"
        try:
            while True:
                wait_s = self._wake_s if feed.described else EAGER_WAKE_S
                stopping = self._stopping.wait(wait_s)
                feed.take(connection.receive(wait_s))
                if feed.described is None:
                    self._undescribed_s += wait_s
                    if self._undescribed_s >= DESCRIBE_WITHIN_S:
                        feed.describe_without_sensors("the drivers are slow to answer")
                if stopping or connection.retired:
                    return "", None
                if fault := connection.fault():
                    return connection.call, fault
        finally:
            connection.close()


def survey() -> tuple[Described, dict[str, dict[str, float | None]]]:
    """The description, and one row of readings for each of its devices."""
    descriptions: list[Described] = []
    rows: dict[str, dict[str, float | None]] = {}
    polls = 0
    described, polled = threading.Event(), threading.Event()

    def collect(event: SensorEvent) -> None:
        nonlocal polls
        if isinstance(event, Described):
            descriptions.append(event)
            described.set()
        elif isinstance(event, Sampled) and event.columns:
            rows[event.device] = {channel: column[-1] for channel, column in event.columns.items()}
            polls += len(event.t_s) if event.device == "cpu" else 0
            if polls >= SURVEY_POLLS:
                polled.set()

    # Too short to wait out a silence: whatever has not answered by the end needs its reason.
    sampler = Sampler(time.monotonic(), collect, EAGER_WAKE_S, missing_after_s=0)
    sampler.start()
    try:
        described.wait()
        polled.wait(SURVEY_POLLS)  # a second for each, far more than a process that works needs
    finally:
        sampler.stop()
    latest = descriptions[-1]
    return latest, {
        device.id: dict.fromkeys(device.missing) | rows.get(device.id, {}) for device in latest.devices
    }
