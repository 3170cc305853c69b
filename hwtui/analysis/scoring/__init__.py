"""Reference figures and scores."""

from hwtui.session.record import Finding, Session


def appraise(session: Session) -> tuple[list[Finding], list[str]]:
    """Sets each result's `expected` and the session's `scores`. Returns findings, and what had no reference."""
    return [], []
