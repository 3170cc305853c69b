"""The one word for a session, and the exit code that goes with it."""

from hwtui.session.record import Session, Verdict
from hwtui.session.wording import counted

_EARLY_ENDINGS = {
    "quit": "the run was quit part-way",
    "signal": "the run was interrupted",
    "unfinished": "the run did not end cleanly",
}


def decide(session: Session, *, saw_load: bool, so_far: bool = False) -> tuple[Verdict, str]:
    """The verdict and its reason. `so_far` judges a session that is still going by what it has shown."""
    failures = _kinds(session, "fail")
    if failed := [result.workload for result in session.results if result.status == "failed"]:
        names = list(dict.fromkeys(failed))
        failures.append(f"{', '.join(names) if len(names) <= 3 else counted(len(names), 'workload')} failed")
    if failures:
        return "fail", ", ".join(failures)
    if any(finding.kind == "gpu-unusable" and not finding.accepted for finding in session.findings):
        return "unknown", "a GPU that cannot be used was left untested"
    if session.ending in _EARLY_ENDINGS and not so_far:
        return "unknown", _EARLY_ENDINGS[session.ending]
    if reason := _nothing_to_judge(session, saw_load):
        return "unknown", "nothing measured yet" if so_far else reason
    if warnings := _kinds(session, "warn"):
        return "warn", ", ".join(warnings)
    return "pass", "nothing wrong found"


def _kinds(session: Session, severity: str) -> list[str]:
    return list(dict.fromkeys(finding.kind for finding in session.findings if finding.severity == severity))


def _nothing_to_judge(session: Session, saw_load: bool) -> str | None:
    tried = [result for result in session.results if result.status != "skipped"]
    if any(result.steps for result in tried):
        return None
    if session.results:
        return "no step was measured" if tried else "every workload was skipped"
    return None if saw_load or _kinds(session, "warn") else "no device was seen under load"


def exit_code(verdict: Verdict, *, strict: bool) -> int:
    return {"pass": 0, "warn": int(strict), "fail": 1, "unknown": 3}[verdict]
