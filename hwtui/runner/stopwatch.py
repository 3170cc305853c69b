"""Times steps on any backend, without ever leaving a GPU waiting for the reader."""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from hwtui.runner.backend import Backend
from hwtui.workloads.spec import Step

# A step that the clock cannot resolve still took time, and rates divide by it.
_SHORTEST_MS = 1e-6


class Timing(NamedTuple):
    ms: float
    phase_ms: dict[str, float] | None


class Stopwatch:
    def __init__(self, backend: Backend, step: Step | Mapping[str, Step]) -> None:
        self._backend = backend
        self._names = list(step) if isinstance(step, Mapping) else None
        self._phases = list(step.values()) if isinstance(step, Mapping) else [step]
        self._queued: deque[list[Any]] = deque()
        self._gap_counts = True

    def step(self) -> list[Timing]:
        """Starts a step and returns the times now known: its own on a CPU, the step's before on a GPU."""
        mark = self._backend.mark
        # Queued steps share their marks, so that time the GPU spends waiting for the host counts.
        marks = [self._queued[-1][-1] if self._queued and self._gap_counts else mark()]
        self._gap_counts = True
        for phase in self._phases:
            phase()
            marks.append(mark())
        self._queued.append(marks)
        return self.drain(self._backend.queue_depth)

    def leave_out_gap(self) -> None:
        """The host has just done slow work of hwtui's own, so any wait for the next step is not its time."""
        self._gap_counts = False

    def drain(self, leave: int = 0) -> list[Timing]:
        """Waits for the queued steps."""
        return [self._read(self._queued.popleft()) for _ in range(len(self._queued) - leave)]

    def _read(self, marks: list[Any]) -> Timing:
        elapsed_ms = self._backend.elapsed_ms
        total = max(round(elapsed_ms(marks[0], marks[-1]), 6), _SHORTEST_MS)
        if self._names is None:
            return Timing(total, None)
        parts = (round(elapsed_ms(start, end), 6) for start, end in pairwise(marks))
        return Timing(total, dict(zip(self._names, parts, strict=True)))


def time_once(backend: Backend, step: Step | Mapping[str, Step]) -> float:
    watch = Stopwatch(backend, step)
    return (watch.step() + watch.drain())[0].ms
