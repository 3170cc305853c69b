"""A result's speed second by second, against the best pace that it has held."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from hwtui.session.record import Result

# The power controller rings with a period of a second, which a lap of that length averages out.
_LAP_S = 1.0
# Nobody waits on an import, so its laps lengthen as it goes: a million slow steps make some 14,000 laps.
_IMPORT_LAP_SHARE = 2000
# A wait between steps of this many seconds, and this many steps' time, is a pause.
_PAUSE_S = 1.0
_PAUSE_STEPS = 5
_USUAL_LAPS = 9
_LEAST_USUAL_LAPS = 2


class Lap(NamedTuple):
    """About a second of measured steps, or one step if that is longer."""

    start_s: float
    end_s: float
    steps: int
    mean_ms: float


class LapTimer:
    def __init__(self, result: Result, *, imported: bool) -> None:
        self._result, self._imported = result, imported
        self._end_s = -math.inf
        self._steps = 0
        # The first lap, and the first after a pause, hold the burst, and the sensors lag behind them.
        self._settled = False

    def laps(self, until_s: float) -> Iterator[Lap]:
        """The laps that have ended since the last call."""
        ends, times_ms = self._result.step_end_s, self._result.step_ms
        first = bisect_right(ends, self._end_s)
        while first < len(ends):
            start_s = self._end_s if self._steps else self._result.measured_from_s
            fewest = self._steps // _IMPORT_LAP_SHARE if self._imported else 0
            last = max(bisect_left(ends, start_s + _LAP_S, first), first + fewest)
            if last >= len(ends) or ends[last] > until_s:
                return
            last_s = times_ms[last] / 1000
            waited_s = ends[last] - last_s - (ends[last - 1] if last else start_s)
            paused = waited_s > max(_PAUSE_S, _PAUSE_STEPS * last_s)
            steps = last + 1 - first
            if self._settled and not paused:
                yield Lap(start_s, ends[last], steps, sum(times_ms[first : last + 1]) / steps)
            self._settled, self._end_s = not paused, ends[last]
            self._steps += steps
            first = bisect_right(ends, self._end_s, last)


class UsualPace:
    """The lowest median of several undisturbed laps, so that neither warm-up nor a slow drift moves it up."""

    def __init__(self) -> None:
        self._laps: deque[tuple[float, float, float]] = deque(maxlen=_USUAL_LAPS)
        self.mean_ms = math.nan
        # The typical change from one lap to the next, as a share of the pace.
        self.jitter = 0.0
        # What two readings were at that pace: utilisation, and other load on the CPU.
        self.util_pct = self.other_cores = math.nan

    def add(self, mean_ms: float, util_pct: float, other_cores: float) -> None:
        settling = len(self._laps) < _USUAL_LAPS
        self._laps.append((mean_ms, util_pct, other_cores))
        if len(self._laps) < _LEAST_USUAL_LAPS:
            return
        times = [lap[0] for lap in self._laps]
        typical = median(times)
        if settling or typical < self.mean_ms:
            self.mean_ms = typical
            self.jitter = median(abs(after - before) for before, after in pairwise(times)) / typical
            self.util_pct, self.other_cores = (_known_median([lap[i] for lap in self._laps]) for i in (1, 2))


def _known_median(values: list[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return median(known) if known else math.nan


class Loss:
    """The laps that one cause made slow, counted once `min_laps` of them come with no long gap between."""

    def __init__(self, min_laps: int, gap_s: float = 0.0) -> None:
        self._min_laps, self._gap_s = min_laps, gap_s
        self._pending: list[tuple[Lap, float]] = []
        self.onset_s: float | None = None
        self.last_s = -math.inf
        self.seconds = self._usual_s = 0.0

    def __bool__(self) -> bool:
        return self.onset_s is not None

    def add(self, lap: Lap, usual_ms: float) -> None:
        if self._pending and lap.start_s - self._pending[-1][0].end_s > self._gap_s:
            self._pending.clear()
        self._pending.append((lap, usual_ms))
        if len(self._pending) < self._min_laps and lap.start_s - self.last_s > self._gap_s:
            return
        if self.onset_s is None:
            self.onset_s = self._pending[0][0].start_s
        for slow, slow_usual_ms in self._pending:
            seconds = slow.end_s - slow.start_s
            self.seconds += seconds
            self._usual_s += seconds * slow_usual_ms / slow.mean_ms
        self.last_s = lap.end_s
        self._pending.clear()

    @property
    def pct(self) -> float:
        """The share of the speed that was lost in those laps."""
        return 100 * (1 - self._usual_s / self.seconds) if self.seconds else math.nan

    def span(self, now_s: float, ended_s: float | None) -> tuple[float, float | None]:
        """The onset and the end, given when the latest lap and the result ended."""
        over = now_s - self.last_s > max(self._gap_s, 2 * _LAP_S)
        return self.onset_s or 0, self.last_s if over else ended_s
