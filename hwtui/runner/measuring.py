"""The measuring loop: steps, their times, and what may interrupt them."""

import queue
from collections.abc import Callable

from hwtui.runner.backend import Backend
from hwtui.runner.pacing import Pacer
from hwtui.runner.protocol import Command, Job, Message, Signal, Timed, Totals, Wrong
from hwtui.runner.stopwatch import Stopwatch, Timing
from hwtui.workloads.spec import Task

Inbox = queue.SimpleQueue[Command]

# Reading the peak memory and checking the output both take time that the device could be loaded for.
_CHORES_EVERY_S = 2.0


class Measurement:
    def __init__(
        self,
        job: Job,
        task: Task,
        backend: Backend,
        inbox: Inbox,
        send: Callable[[Message], None],
        clock: Callable[[], float],
    ) -> None:
        self._task = task
        self._backend = backend
        self._inbox = inbox
        self._send = send
        self._clock = clock
        self._watch = Stopwatch(backend, task.step)
        self._pacer = Pacer(job.settings, job.budget)
        self._checks = 0
        self._last_s = 0.0

    def run(self) -> None:
        """Waits for "go", then steps until there are enough or it is told to stop."""
        going = self._wait_for_go()
        chores_due_s = self._last_s
        while going and not self._pacer.done:
            self._report(self._watch.step())
            if self._last_s > chores_due_s and not self._pacer.done:
                self._do_chores()
                chores_due_s = self._last_s + _CHORES_EVERY_S
            if not self._inbox.empty() and not self._pacer.done:
                going = self._obey(self._inbox.get())
        self._report(self._watch.drain())
        self._do_chores()

    def _report(self, timings: list[Timing]) -> None:
        for ms, phase_ms in timings:
            if self._pacer.done:  # the step that a GPU had queued beyond the last one
                return
            now_s = self._clock()
            self._send(Timed(self._pacer.warming, round(now_s, 5), ms, phase_ms))
            self._pacer.add(ms, now_s - self._last_s)
            self._last_s = now_s

    def _do_chores(self) -> None:
        if self._task.check is not None:
            self._report(self._watch.drain())
            self._checks += 1
            if mismatch := self._task.check():
                self._send(Wrong(self._clock(), mismatch.count, mismatch.detail))
        self._send(Totals(self._backend.peak_memory_mib(), self._checks))

    def _obey(self, command: Command) -> bool:
        if command != Signal("pause"):
            return command != Signal("stop")
        self._report(self._watch.drain())
        self._pacer.warm_up()
        return self._pacer.done or self._wait_for_go()

    def _wait_for_go(self) -> bool:
        while (command := self._inbox.get()) not in (Signal("go"), Signal("stop")):
            pass
        self._last_s = self._clock()
        return command == Signal("go")
