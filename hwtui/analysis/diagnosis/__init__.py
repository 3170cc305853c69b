"""Says why a device is slow, from a session that may still be growing. docs/diagnosis.md lists the rules."""

from typing import TYPE_CHECKING

from hwtui.session.record import Finding, Session

if TYPE_CHECKING:
    from hwtui.analysis.diagnosis.engine import Engine


class Diagnosis:
    """The findings depend on the session alone, not on how often `advance` was called."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._engine: Engine | None = None

    def advance(self, until_s: float) -> None:
        """Takes in what is new up to `until_s`; `math.inf` says that the session is over."""
        if self._engine is None:
            # The rules need numpy, which the dashboard's first frame must not wait for.
            from hwtui.analysis.diagnosis.engine import Engine

            self._engine = Engine(self._session)
        self._engine.advance(until_s)

    def findings(self) -> list[Finding]:
        return self._engine.findings() if self._engine else []

    def unchecked(self) -> list[str]:
        """What could not be judged, and for want of which reading."""
        return self._engine.unchecked() if self._engine else []

    def saw_load(self) -> bool:
        """Whether any device was seen under load, with enough readings to judge anything."""
        return self._engine is not None and self._engine.saw_load()
