"""Report sections on scores."""

from hwtui.report.parts import Section
from hwtui.session.record import Result, Session


def sections(session: Session) -> list[Section]:
    return []


def remarks(result: Result) -> list[str]:
    """Short phrases for one result, for the dashboard."""
    return []


def headlines(session: Session) -> list[str]:
    """A short line for each score so far, for the dashboard."""
    return []
