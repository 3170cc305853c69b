"""How long the rest of a plan will take."""

from hwtui.runner.plan import Round
from hwtui.session.record import Result, Session, Settings


def seconds_left(rounds: list[Round], session: Session, now_s: float) -> float:
    return sum(
        max(
            _row_seconds_left(session.results[index], round_, session.settings, now_s)
            for index in round_.indices
        )
        for round_ in rounds
    )


def _row_seconds_left(result: Result, round_: Round, settings: Settings, now_s: float) -> float:
    if result.started_s is None:
        return round_.expected_s
    if result.ended_s is not None:
        return 0.0
    if result.mean_ms is None or (settings.steps is None and settings.seconds is None):
        return max(round_.expected_s - (now_s - result.started_s), 1.0)
    by_steps = [(settings.steps - result.steps) * result.mean_ms / 1e3] if settings.steps else []
    by_time = [settings.seconds - result.steps * result.mean_ms / 1e3] if settings.seconds else []
    return max(min(by_steps + by_time), 0.0)
