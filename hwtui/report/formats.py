"""Picks the layout for a --format."""

from hwtui.report import document, frames, markdown, milabench, spreadsheet
from hwtui.report.text import TextLayout
from hwtui.session import store
from hwtui.session.errors import InputError
from hwtui.session.record import Session


def render(
    session: Session, format_name: str, *, layout: TextLayout | None = None, table: str | None = None
) -> str:
    """`layout` is for text, and `table` picks one of `frames.TABLES` for CSV."""
    match format_name:
        case "text":
            return (layout or TextLayout()).report(session)
        case "json":
            return store.encode(session).decode()
        case "csv":
            chosen = table or ("results" if session.results else "sensors")
            return spreadsheet.render(frames.TABLES[chosen](session))
        case "markdown":
            return markdown.render(document.of_session(session))
        case "html":
            # Imported here because it needs numpy, which no other format should wait for.
            from hwtui.report.html import page, timeline

            return page.render(document.of_session(session), timeline.render(session))
        case "milabench":
            return milabench.render(session)
    raise InputError(f"there is no report format {format_name!r}")
