"""Report sections on scores."""

from hwtui.report.parts import Section
from hwtui.session.record import Result, Session
from hwtui.session.scores import MilabenchScore


def sections(session: Session) -> list[Section]:
    return []


def remarks(result: Result) -> list[str]:
    """Short phrases for one result, for the dashboard."""
    return []


def headlines(session: Session) -> list[str]:
    """A short line for each score so far, for the dashboard."""
    return []


def weight_covered(scored: float, total: float) -> str:
    return f"{scored:g} of {total:g}" + (f" ({100 * scored / total:.0f}%)" if total else "")


def milabench_caveats(scored: MilabenchScore) -> list[str]:
    return []
