"""Reference figures and scores. docs/scores.md gives the rules and the sources."""

from hwtui.session.record import Finding, Session


def appraise(session: Session) -> tuple[list[Finding], list[str]]:
    """Sets each result's `expected` and the session's `scores`, trusting none that were stored.

    Returns the findings, and sentences on what had no reference.
    """
    # It shares the diagnosis's wording, and so needs numpy: the dashboard's first frame must not wait.
    from hwtui.analysis.scoring.appraisal import appraise_devices

    return appraise_devices(session)
