"""Holds results against the peaks measured in the same session."""

from hwtui.session.record import Session


def place(session: Session) -> None:
    """Sets each result's `roofline`."""
