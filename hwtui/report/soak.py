"""What a soak showed of each device."""

from hwtui.analysis.soak import summarise
from hwtui.report.parts import Line, Section, Table
from hwtui.session.record import Session
from hwtui.session.wording import clock_time, figure


def section(session: Session) -> Section:
    headers = ["device", "burst", "sustained", "", "peak °C", "throttled at", "steady at", "time under"]
    table = Table(headers, [], (0, 3, 7))
    for result in session.results:
        if result.workload != "soak" or result.perf is None:
            continue
        summary = summarise(session, result)
        seen = summary.cause_pct is not None
        shares = ", ".join(f"{cause} {share:.0f}%" for cause, share in (summary.cause_pct or {}).items())
        table.rows.append(
            [
                result.device,
                "same" if result.burst_perf is None else figure(result.burst_perf),
                figure(result.perf),
                result.unit,
                "-" if summary.peak_temp_c is None else f"{summary.peak_temp_c:.0f}",
                _moment(summary.throttled_after_s, "never" if seen else "-"),
                _moment(summary.equilibrium_after_s, "-" if summary.peak_temp_c is None else "not yet"),
                shares or ("no cause" if seen else "-"),
            ]
        )
    stops = [Line("", incident.detail) for incident in session.incidents if incident.kind == "stopped-hot"]
    return Section("Soak, timed from the start of the load", table, stops)


def _moment(t_s: float | None, otherwise: str) -> str:
    return otherwise if t_s is None else clock_time(t_s)
