"""A report for someone who was not there: the verdict and its grounds first, and the machine described."""

from typing import NamedTuple

from hwtui.report import machine, outline
from hwtui.report.parts import Line, Section
from hwtui.session.record import Session


class Document(NamedTuple):
    # The title, then lines of facts.
    heading: list[str]
    verdict: Line
    findings: list[Line]
    sections: list[Section]
    # The machine, then each device, which few will read: a format may fold those away or leave them out.
    appendix: list[Section]


def of_session(session: Session) -> Document:
    findings = outline.finding_lines(session)
    sections = [section for section in outline.sections(session) if not findings or section.lines != findings]
    *described, set_up = machine.sections(session.machine, session.devices, {})
    # Without problems the section says that none was found, but nobody looked at a log's machine.
    sections += [set_up] * bool(session.machine.problems)
    appendix = [section for section in described if section.lines]
    return Document(outline.heading(session), outline.verdict(session), findings, sections, appendix)
