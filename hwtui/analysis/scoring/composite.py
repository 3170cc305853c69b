"""The composite score of the `dlperf` suite: each test against its baseline, where 100 is the baseline."""

import math
import statistics
from collections.abc import Sequence

from hwtui.analysis.scoring.baseline import figure_for
from hwtui.analysis.scoring.composite_baselines import (
    BASELINES_VERSION,
    FIXED_DEVICE,
    TESTS,
    Definition,
    Yardstick,
    published_baseline,
)
from hwtui.session.record import Result, Session
from hwtui.session.scores import LARGEST, CompositeScore, CompositeTest, Direction
from hwtui.session.weights import COMPOSITE_WEIGHTS

HIGHEST_SCORE = 200.0

# A figure and its weight.
_Weighted = Sequence[tuple[float, float]]


def percent_of_baseline(value: float, baseline: float, direction: Direction) -> float | None:
    """Over 100 is better in either direction. A value that is not finite has no score."""
    if not math.isfinite(value):
        return None
    if value <= 0:
        return 0.0
    return 100 * value / baseline if direction == "maximize" else 100 * baseline / value


def arithmetic_mean(scores: _Weighted) -> float | None:
    total = sum(weight for _, weight in scores)
    return round(sum(score * weight for score, weight in scores) / total, 2) if total else None


def geometric_mean(scores: _Weighted) -> float | None:
    logs = [(math.log(score) if score else -math.inf, weight) for score, weight in scores if weight]
    total = sum(weight for _, weight in logs)
    return round(math.exp(sum(log * weight / total for log, weight in logs)), 2) if total else None


def score_device(
    session: Session, device_id: str, model: str | None, results: list[Result]
) -> CompositeScore:
    """`results` are the device's own."""
    tests = [
        _score_test(session, name, model, [result for result in results if result.workload == name])
        for name in COMPOSITE_WEIGHTS
    ]
    scores = [(test.score, test.weight) for test in tests if test.score is not None]
    fixed = [(test.fixed_pct, test.weight) for test in tests if test.fixed_pct is not None]
    return CompositeScore(
        device=device_id,
        model=model,
        baselines_version=BASELINES_VERSION,
        score=arithmetic_mean(scores),
        geometric=geometric_mean(scores),
        weight_scored=sum(weight for _, weight in scores),
        weight_total=sum(test.weight for test in tests),
        fixed_device=FIXED_DEVICE,
        fixed_pct=geometric_mean(fixed),
        fixed_weight=sum(weight for _, weight in fixed),
        tests=tests,
    )


def _score_test(session: Session, name: str, model: str | None, repeats: list[Result]) -> CompositeTest:
    test, weight = TESTS[name], session.settings.weights.get(name, COMPOSITE_WEIGHTS[name])
    scored = CompositeTest(
        workload=name,
        unit=test.unit,
        direction=test.direction,
        weight=weight if 0 < weight < LARGEST else 0.0,
    )
    ended = [result for result in repeats if result.status in ("ok", "failed")]
    if not ended:
        scored.note = "skipped" if any(result.status == "skipped" for result in repeats) else "not run"
        return scored
    worked = [result for result in ended if result.status == "ok"]
    # A failed repeat counts as 0, like a failed test.
    succeeded = len(worked) / len(ended)
    figures = [result.mean_ms if test.unit == "ms" else result.perf for result in worked]
    if values := [value for value in figures if value is not None and math.isfinite(value)]:
        scored.value = statistics.median(values)
    elif worked:
        scored.note = "no figure"
        return scored

    result = (worked or ended)[0]
    baseline = _baseline(session, result, model, test)
    if result.comparable and FIXED_DEVICE in test.published:
        fixed = next(iter(test.published[FIXED_DEVICE].values()))
        scored.fixed_pct = succeeded * (percent_of_baseline(scored.value or 0, fixed, test.direction) or 0)
    if baseline is None:
        scored.note = "no baseline" if result.comparable else "at another size or precision, so no baseline"
        return scored
    scored.baseline, scored.baseline_kind, scored.note = baseline
    if (percent := percent_of_baseline(scored.value or 0, baseline.value, test.direction)) is not None:
        scored.clamped = round(percent, 2) > HIGHEST_SCORE
        scored.score = round(min(percent, HIGHEST_SCORE) * succeeded, 2)
    if succeeded < 1:
        scored.note = f"{len(ended) - len(worked)} of {len(ended)} runs failed" if worked else "failed"
    return scored


def _baseline(session: Session, result: Result, model: str | None, test: Definition) -> Yardstick | None:
    if yours := figure_for(session, result):
        return Yardstick(yours.mean_ms if test.unit == "ms" else yours.perf, "yours")
    return published_baseline(model, test, result.batch_size) if model and result.comparable else None
