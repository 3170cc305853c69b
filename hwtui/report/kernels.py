"""Report sections on kernels."""

from hwtui.report.parts import Section
from hwtui.session.record import Result, Session


def sections(session: Session) -> list[Section]:
    return []


def remarks(result: Result) -> list[str]:
    """Short phrases for one result, for the dashboard."""
    return []


def tabulates(result: Result) -> bool:
    """Whether a section here shows the result, so that the general table leaves it out."""
    return False
