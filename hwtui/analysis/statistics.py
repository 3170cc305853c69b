"""Statistics of a stream of step times, in constant memory and constant time per step."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

# Two steps a quarter: with fewer, neither spread nor drift can be told from chance.
MIN_STEPS_TO_JUDGE = 8

# Steps are kept as sums of equal blocks, which double in size whenever there are this many.
_MAX_BLOCKS = 1024
_INTERVAL_BATCHES = 10
_BATCHES_PER_QUARTER = 5

# Student's t at 95% as a series in 1 / degrees (Cornish-Fisher), whose last term makes it exact at 1.
_T95_SERIES = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953, 0.73289, 0.67320)
# 99% points of the studentized range of four means, by the batches in each (4, 8, 12, 16 degrees).
_RANGE99 = {2: 9.17, 3: 6.20, 4: 5.50, 5: 5.19}


@dataclass(frozen=True)
class Summary:
    count: int
    mean_ms: float
    min_ms: float
    std_pct: float
    sem_pct: float
    ci95_pct: float | None
    # The spread of the four quarters' means, and how much of a spread noise alone could give.
    drift_pct: float | None
    drift_noise_pct: float | None

    def instability(self, max_std: float, max_sem: float) -> list[str] | None:
        """Each limit that was passed, in words; None with too few steps to tell."""
        if self.count < MIN_STEPS_TO_JUDGE:
            return None
        passed = [
            f"{name} {_above(value, limit)} > {limit:g}"
            for name, value, limit in (("std%", self.std_pct, max_std), ("sem%", self.sem_pct, max_sem))
            if value > limit
        ]
        if self.drift_pct is not None and self.drifts(max_std):
            passed.append(f"drift% {_above(self.drift_pct, max_std)} > {max_std:g}")
        return passed

    def drifts(self, max_std: float) -> bool:
        return (self.drift_pct or 0) > max(max_std, self.drift_noise_pct or 0)


def _above(value: float, limit: float) -> str:
    """With enough decimals that it does not read as "5.0 > 5"."""
    decimals = next((places for places in range(1, 6) if round(value, places) > limit), 6)
    return f"{value:.{decimals}f}"


class StepStatistics:
    """The result depends on the steps alone, not on how they were batched into `add` calls."""

    def __init__(self) -> None:
        self.count = 0
        self._min = math.inf
        # Sums are taken about the first step, which keeps a very steady run's variance accurate.
        self._origin = 0.0
        self._sum = self._sum_of_squares = 0.0
        self._block_size = 1
        self._blocks: list[float] = []
        self._block_starts: list[float] = []
        self._open_sum = 0.0
        self._open_count = 0

    def add(self, steps_ms: Sequence[float]) -> None:
        if not steps_ms:
            return
        if not self.count:
            self._origin = steps_ms[0]
        offsets = [ms - self._origin for ms in steps_ms]
        self.count += len(steps_ms)
        self._min = min(self._min, min(steps_ms))
        self._sum += sum(offsets)
        self._sum_of_squares += sum(map(operator.mul, offsets, offsets))
        position = 0
        while position < len(steps_ms):
            part = steps_ms[position : position + self._block_size - self._open_count]
            position += len(part)
            self._fill_block(part)

    def _fill_block(self, part: Sequence[float]) -> None:
        if not self._open_count:
            self._block_starts.append(part[0])
        self._open_sum += sum(part)
        self._open_count += len(part)
        if self._open_count < self._block_size:
            return
        self._blocks.append(self._open_sum)
        self._open_sum, self._open_count = 0.0, 0
        if len(self._blocks) == _MAX_BLOCKS:
            self._blocks = list(map(operator.add, self._blocks[::2], self._blocks[1::2]))
            self._block_starts = self._block_starts[::2]
            self._block_size *= 2

    def even_sample(self) -> list[float]:
        """Up to 1024 evenly spaced steps, for a live median whose cost does not grow."""
        return self._block_starts

    def summary(self) -> Summary | None:
        if not self.count:
            return None
        offset = self._sum / self.count
        mean = max(self._origin + offset, self._min)
        to_pct = 100 / mean
        std_pct = math.sqrt(max(self._sum_of_squares / self.count - offset**2, 0)) * to_pct
        totals = [0.0, *accumulate(self._blocks)]
        ci95_pct = drift_pct = noise_pct = None
        if self.count > 1:
            batches = self._batch_means(totals, min(self.count, _INTERVAL_BATCHES))
            ci95_pct = _half_width(batches) * to_pct
        if self.count >= MIN_STEPS_TO_JUDGE:
            quarters = self._batch_means(totals, 4)
            drift_pct = (max(quarters) - min(quarters)) * to_pct
            per_quarter = min(self.count // 4, _BATCHES_PER_QUARTER)
            noise_pct = _quarter_noise(self._batch_means(totals, 4 * per_quarter), per_quarter) * to_pct
        sem_pct = std_pct / math.sqrt(self.count)
        return Summary(self.count, mean, self._min, std_pct, sem_pct, ci95_pct, drift_pct, noise_pct)

    def _batch_means(self, totals: list[float], batches: int) -> list[float]:
        edges = [len(self._blocks) * batch // batches for batch in range(batches + 1)]
        return [
            (totals[end] - totals[start]) / ((end - start) * self._block_size)
            for start, end in pairwise(edges)
        ]


def t95(degrees: float) -> float:
    """The two-sided 95% point of Student's t. Infinite degrees give the normal distribution's."""
    return sum(term / degrees**power for power, term in enumerate(_T95_SERIES))


def _half_width(batch_means: list[float]) -> float:
    """Batch means with Student's t, widened while neighbouring batches are still correlated."""
    count = len(batch_means)
    deviations = _centred(batch_means)
    squares = sum(map(operator.mul, deviations, deviations))
    if not squares:
        return 0.0
    lag1 = sum(map(operator.mul, deviations, deviations[1:])) / squares
    # The estimate is biased low by about (1 + 3r) / n.
    correlation = min(max(lag1 + (1 + 3 * lag1) / count, 0), 0.8)
    inflation = (1 + correlation) / (1 - correlation)
    return t95(count - 1) * math.sqrt(squares / (count - 1) / count * inflation)


def _quarter_noise(batch_means: list[float], per_quarter: int) -> float:
    quarters = (batch_means[start : start + per_quarter] for start in range(0, len(batch_means), per_quarter))
    squares = sum(deviation**2 for quarter in quarters for deviation in _centred(quarter))
    return _RANGE99[per_quarter] * math.sqrt(squares / (4 * (per_quarter - 1)) / per_quarter)


def _centred(values: list[float]) -> list[float]:
    mean = sum(values) / len(values)
    return [value - mean for value in values]


def summarise(steps_ms: Sequence[float]) -> Summary | None:
    statistics = StepStatistics()
    statistics.add(steps_ms)
    return statistics.summary()
