"""What a comparison says, in each format."""

from hwtui.analysis.comparison.fleet import Fleet, Standing
from hwtui.analysis.comparison.pair import Contrast, Pair
from hwtui.report import fleet, frames, markdown, pair, spreadsheet
from hwtui.report.parts import Section
from hwtui.report.text import TextLayout
from hwtui.session.store import to_json


def render(compared: Pair | Fleet, format_name: str, layout: TextLayout) -> str:
    if format_name == "json":
        return to_json(compared).decode() + "\n"
    if format_name == "csv":
        return spreadsheet.render(_frame(compared))
    document = pair.outline(compared) if isinstance(compared, Pair) else fleet.outline(compared)
    if format_name == "markdown":
        return markdown.render(document)
    if format_name == "html":
        from hwtui.report.html import page, ratios

        return page.render(document, ratios.render(compared))
    # In a terminal the end is what stays in sight.
    ending = [Section("Findings", lines=document.findings)] * bool(document.findings)
    ending.append(Section("Verdict", lines=[document.verdict]))
    return layout.document(document.heading, [*document.sections, *ending])


def _frame(compared: Pair | Fleet) -> frames.Frame:
    if isinstance(compared, Pair):
        return frames.of_records(Contrast, compared.rows)
    return frames.of_records(Standing, (row for member in compared.members for row in member.rows))
