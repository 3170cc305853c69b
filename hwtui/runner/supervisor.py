"""Runs one workload at a time on all devices at once, and survives whatever its workers do."""

import contextlib
import itertools
import queue
from collections.abc import Callable
from dataclasses import dataclass

from hwtui.runner.controls import Controls
from hwtui.runner.launchers import Launcher, LaunchError
from hwtui.runner.link import Link
from hwtui.runner.plan import Round
from hwtui.runner.protocol import Finished, Job, Message, Probe, Probed, Ready, Signal, Timed, Totals, Wrong
from hwtui.session.events import Began, Built, Ended, Event, Noticed, Progressed, Stepped
from hwtui.session.record import Incident, Status
from hwtui.session.wording import clock_time

_NAP_S = 0.2
# A sweep's rows are so short that waiting for the reader would show in their overhead.
_SWEEP_NAP_S = 0.01
_LOOK_EVERY_S = 0.25
# --timeout is about steps: building a large model or waking a driver may take longer.
_MIN_SETUP_TIMEOUT_S = 120.0


@dataclass
class _Row:
    index: int
    job: Job
    link: Link
    deadline_s: float
    ready: bool = False


class Supervisor:
    def __init__(
        self,
        launcher: Launcher,
        controls: Controls,
        record: Callable[[Event], None],
        clock: Callable[[], float],
        should_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """Once `should_stop` is true, the running rows end early but count as measured."""
        self._launcher = launcher
        self._controls = controls
        self._record = record
        self._clock = clock
        self._should_stop = should_stop
        self._rows: dict[Link, _Row] = {}
        # A sweep's workers between two of its rows, by device.
        self._idle: dict[str, Link] = {}
        self._sharing = False

    def probe(self) -> Probed:
        try:
            link = Link(self._launcher, self._controls.mailbox, _NAP_S)
        except LaunchError as error:
            return Probed(error=str(error))
        with contextlib.closing(link):
            link.send(Probe())
            deadline_s = self._clock() + _MIN_SETUP_TIMEOUT_S
            while not self._controls.ended() and self._clock() < deadline_s:
                for sender, messages in self._mail(_LOOK_EVERY_S):
                    if sender is link and messages is None:
                        return Probed(error=f"torch died looking for GPUs: {link.cause_of_death()}")
                    if sender is link and messages and isinstance(messages[0], Probed):
                        return messages[0]
        return Probed(error="torch hung looking for GPUs")

    def run(self, round_: Round) -> None:
        self._controls.skipping = False
        self._sharing = round_.sweep
        if not round_.sweep:
            self._close_idle()
        for index, job in round_.jobs.items():
            self._start(index, job, round_.is_users)
        told: Signal | None = None
        while self._rows:
            self._deliver(_LOOK_EVERY_S)
            if self._controls.ended():
                self._abort_all("interrupted", "the run was ended early")
            elif self._controls.skipping:
                self._abort_all("skipped", "skipped by the user")
            elif all(row.ready for row in self._rows.values()):  # so that all devices start together
                told = self._steer(told)
            self._watch_for_silence(stepping=told is not None and told.what != "pause")

    def close(self) -> None:
        self._abort_all("interrupted", "the run was ended early")
        self._close_idle()
        self._launcher.close()

    def _start(self, index: int, job: Job, is_users: bool) -> None:
        self._record(Began(index, self._clock()))
        nap_s = _SWEEP_NAP_S if self._sharing else _NAP_S
        try:
            link = self._idle.pop(job.device, None) or Link(self._launcher, self._controls.mailbox, nap_s)
        except LaunchError as error:
            self._record(
                Ended(index, self._clock(), "interrupted" if self._controls.ended() else "failed", str(error))
            )
            return
        timeout_s = job.settings.timeout if is_users else max(job.settings.timeout, _MIN_SETUP_TIMEOUT_S)
        self._rows[link] = _Row(index, job, link, self._clock() + timeout_s)
        link.send(job)

    def _steer(self, told: Signal | None) -> Signal:
        wanted = Signal("stop" if self._should_stop() else "pause" if self._controls.paused else "go")
        if wanted != told:
            for row in self._rows.values():
                row.link.send(wanted)
                self._heard_from(row)
        return wanted

    def _watch_for_silence(self, *, stepping: bool) -> None:
        for row in list(self._rows.values()):
            if (stepping or not row.ready) and self._clock() > row.deadline_s:
                waiting_for = "a step" if row.ready else "its set-up"
                self._abort(
                    row, "failed", f"hung: {waiting_for} outlasted --timeout {row.job.settings.timeout:g}"
                )

    def _mail(self, wait_s: float) -> list[tuple[Link, list[Message] | None]]:
        mailbox, letters = self._controls.mailbox, []
        with contextlib.suppress(queue.Empty):
            letters.append(mailbox.get(timeout=wait_s))
        letters += [mailbox.get() for _ in range(mailbox.qsize())]
        return [letter for letter in letters if letter is not None]

    def _deliver(self, wait_s: float) -> None:
        letters = self._mail(wait_s)
        for link, messages in letters:
            if link in self._rows and messages is not None:
                self._receive(self._rows[link], messages)
            elif link in self._rows and not link.closed:
                self._end(self._rows[link], "failed", link.cause_of_death())
            elif link not in self._rows and messages is None:
                link.close()
                self._idle = {device: idle for device, idle in self._idle.items() if idle is not link}
        if wait_s and not letters:
            # A dead worker's pipe stays open if it had started processes of its own.
            for row in [row for row in self._rows.values() if row.link.has_exited()]:
                self._abort(row, "failed", row.link.cause_of_death())

    def _receive(self, row: _Row, messages: list[Message]) -> None:
        self._heard_from(row)
        for warmup, group in itertools.groupby(
            messages, lambda m: m.warmup if isinstance(m, Timed) else None
        ):
            if warmup is not None:
                self._record(_stepped(row.index, warmup, [step for step in group if isinstance(step, Timed)]))
                continue
            for message in group:
                self._note(row, message)

    def _note(self, row: _Row, message: Message) -> None:
        match message:
            case Ready():
                row.ready = True
                self._record(Built(row.index, message.prepared))
            case Totals():
                self._record(Progressed(row.index, message.peak_memory_mib, message.checks))
            case Wrong():
                where = f"{row.job.workload} on {row.job.device} at {clock_time(message.t_s)}"
                incident = Incident(
                    kind="wrong-result",
                    device=row.job.device,
                    t_s=message.t_s,
                    detail=f"Wrong result from {where}: {message.detail}.",
                    code=message.count,
                )
                self._record(Noticed(incident))
            case Finished() if not row.link.closed:  # a thread that is told to end reports success
                self._end(row, message.status, message.reason, message.traceback)

    def _heard_from(self, row: _Row) -> None:
        row.deadline_s = self._clock() + row.job.settings.timeout + _NAP_S

    def _abort_all(self, status: Status, reason: str) -> None:
        for row in list(self._rows.values()):
            self._abort(row, status, reason)

    def _abort(self, row: _Row, status: Status, reason: str) -> None:
        """Kills the worker, and keeps the steps that it had sent."""
        row.link.close()
        self._deliver(0)
        if row.link in self._rows:
            self._end(row, status, reason)

    def _end(self, row: _Row, status: Status, reason: str | None, traceback: str = "") -> None:
        ended_s = self._clock()
        del self._rows[row.link]
        if self._sharing and status != "failed" and not row.link.closed:
            self._idle[row.job.device] = row.link
        else:
            row.link.close()
        self._record(Ended(row.index, ended_s, status, reason, row.link.take_log() + traceback))

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.popitem()[1].close()


def _stepped(index: int, warmup: bool, steps: list[Timed]) -> Stepped:
    phases = {} if warmup else steps[0].phase_ms or {}
    return Stepped(
        index,
        warmup,
        [step.end_s for step in steps],
        [step.ms for step in steps],
        {phase: [(step.phase_ms or {})[phase] for step in steps] for phase in phases},
    )
