"""What the tables of the roofline and of the operators say alike about a sweep's rows."""

from collections import defaultdict

from hwtui.report import phrases
from hwtui.report.parts import Line, Section, Table
from hwtui.session.record import Result, Session
from hwtui.session.roofline import sweep_family
from hwtui.session.wording import counted, figure


def rows_by_device(session: Session, families: tuple[str, ...]) -> dict[str, list[Result]]:
    rows = defaultdict(list)
    for result in session.results:
        if sweep_family(result.workload) in families:
            rows[result.device].append(result)
    return rows


def short_name(result: Result) -> str:
    """Without the family, which heads the column."""
    return result.workload.partition("-")[2]


def call_us(result: Result, step_ms: float | None) -> str:
    return "-" if step_ms is None else figure(step_ms * 1e3 / max(result.calls_per_step, 1), 3)


def share(percent: float | None) -> str:
    return "-" if percent is None else f"{percent:.{0 if percent >= 9.95 else 1}f}"


def tabulated(title: str, results: list[Result], headers: list[str], figures: list[list[str]]) -> Section:
    """A row for each result: its name, its `figures`, how it was timed and its state."""
    # A row that was never reached has nothing to show but its reason.
    shown = [
        (result, cells)
        for result, cells in zip(results, figures, strict=True)
        if result.started_s is not None
    ]
    batched = any(result.batch_size for result, _ in shown)
    family = f"{sweep_family(results[0].workload)}-"
    headers = [family, *["batch"] * batched, *headers, "calls", "cache", "state"]
    words = tuple(column for column, header in enumerate(headers) if header in (family, "limit", "state"))
    table = Table(headers, [], words)
    for result, cells in shown:
        state = phrases.result_state(result)
        batch = f"{result.batch_size or '-'}{'' if result.comparable else '*'}"
        name = short_name(result) + ("" if result.comparable or batched else "*")
        timing = (
            [str(result.calls_per_step), "fits" if result.fits_cache else "no"]
            if result.steps
            else ["-", "-"]
        )
        word = "stopped" if result.status == "interrupted" else state.word
        table.rows.append([name, *[batch] * batched, *cells, *timing, word])
        table.tones.append(state.tone)
    return Section(title, table, _footnotes(results))


def _footnotes(results: list[Result]) -> list[Line]:
    """Each reason and note once, with the rows that it is true of."""
    groups: dict[Line, list[str]] = defaultdict(list)
    for result in results:
        if result.status != "ok":
            state = phrases.result_state(result)
            groups[Line(state.word, state.detail, state.tone)].append(result.workload)
        for note in result.notes:
            groups[Line("", f"* {note}" if "shrunk" in note else note, "quiet")].append(result.workload)
    return [line._replace(text=f"{line.text} ({named(names)})") for line, names in groups.items()]


def named(workloads: list[str], most: int = 2) -> str:
    """Their names, or only how many there are if that is more than `most`."""
    names = list(dict.fromkeys(workloads))
    return ", ".join(names) if len(names) <= most else counted(len(names), "row")
