"""Holds a session's results against their references, and scores it."""

from hwtui.analysis.diagnosis.coverage import grouped
from hwtui.analysis.scoring import composite, milabench, unreferenced
from hwtui.analysis.scoring.expectation import expect
from hwtui.analysis.scoring.matching import match
from hwtui.analysis.scoring.shortfall import below_expected
from hwtui.session.record import Device, Finding, Result, Session
from hwtui.session.scores import Scores
from hwtui.session.weights import COMPOSITE_WEIGHTS


def appraise_devices(session: Session) -> tuple[list[Finding], list[str]]:
    by_device: dict[str, list[Result]] = {}
    for result in session.results:
        by_device.setdefault(result.device, []).append(result)
    session.scores = Scores(milabench=milabench.score(session) if milabench.applies(session) else None)
    findings, sentences = [], []
    for device_id, results in by_device.items():
        device = session.device(device_id) or Device(id=device_id, name=device_id)
        matched = match(device)
        for result in results:
            result.expected = expect(session, result, device, matched)
        if finding := below_expected(session, device, results):
            findings.append(finding)
        sentences += [(device_id, text) for text in unreferenced.sentences(session, device, matched, results)]
        if session.origin == "run" and any(result.workload in COMPOSITE_WEIGHTS for result in results):
            session.scores.composite.append(
                composite.score_device(session, device_id, matched.model, results)
            )
    return findings, grouped(sentences)
