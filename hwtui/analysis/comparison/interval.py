"""The ratio of two measurements, with a 95% interval that allows for the spread between runs."""

import math
import statistics
from typing import NamedTuple

from hwtui.analysis.comparison.profile import Measurement
from hwtui.analysis.statistics import t95

# One run cannot see how the next would differ. On two boots of an H200, the two models that kept the card
# busy differed by 0.8% and 2.7%. Without repeats, this half-width is assumed for each side.
ASSUMED_RUN_TO_RUN_PCT = 2.0


class Ratio(NamedTuple):
    value: float
    # None where a run had a single step, and so no spread.
    low: float | None = None
    high: float | None = None


def ratio(before: Measurement, after: Measurement) -> Ratio:
    """after / before, worked out on logarithms so that swapping the two gives the reciprocal."""
    sides = [[math.log(perf) for perf in side.perfs] for side in (before, after)]
    centre = statistics.fmean(sides[1]) - statistics.fmean(sides[0])
    if min(map(len, sides)) > 1:
        # A few repeats can agree by chance more closely than each of them was measured.
        within = math.hypot(*(_within_runs(side) for side in (before, after)))
        half_width = max(_welch(sides), within)
    else:
        half_width = math.hypot(own_half_width(before, after), own_half_width(after, before))
    # A wider interval says nothing, and its ends would overflow.
    if half_width > 10:
        return Ratio(math.exp(centre))
    return Ratio(math.exp(centre), math.exp(centre - half_width), math.exp(centre + half_width))


def own_half_width(side: Measurement, other: Measurement | None = None) -> float:
    """Of the logarithm of one figure. A single run is taken to vary at least as `other`'s repeats do."""
    if len(side.perfs) > 1:
        between = t95(len(side.perfs) - 1) * _spread(side) / math.sqrt(len(side.perfs))
        return max(between, _within_runs(side))
    if side.ci95_pct is None:
        return math.inf
    seen = t95(math.inf) * _spread(other) if other and len(other.perfs) > 1 else 0.0
    return max(math.hypot(_within_runs(side), ASSUMED_RUN_TO_RUN_PCT / 100), seen)


def _spread(side: Measurement) -> float:
    return statistics.stdev(map(math.log, side.perfs))


def _within_runs(side: Measurement) -> float:
    return math.log1p((side.ci95_pct or 0) / 100) / math.sqrt(len(side.perfs))


def _welch(sides: list[list[float]]) -> float:
    variances = [statistics.variance(side) / len(side) for side in sides]
    total = sum(variances)
    if not total:
        return 0.0
    shares = ((part / total) ** 2 / (len(side) - 1) for part, side in zip(variances, sides, strict=True))
    return t95(1 / sum(shares)) * math.sqrt(total)
