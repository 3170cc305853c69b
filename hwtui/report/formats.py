"""Picks the layout for a --format."""

import re

from hwtui.report import document, frames, markdown, milabench, spreadsheet
from hwtui.report.text import TextLayout
from hwtui.session import store
from hwtui.session.errors import InputError
from hwtui.session.record import Session

# JSON must escape ESC, but may leave its one-character equivalents, which terminals obey too.
_C1_CONTROL = re.compile(r"[\x7f-\x9f]")


def render(
    session: Session, format_name: str, *, layout: TextLayout | None = None, table: str | None = None
) -> str:
    """`layout` is for text, and `table` picks one of `frames.TABLES` for CSV."""
    match format_name:
        case "text":
            return (layout or TextLayout()).report(session)
        case "json":
            return json_text(store.encode(session))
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


def json_text(encoded: bytes) -> str:
    return _C1_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded.decode())
