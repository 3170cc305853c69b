"""The sections of a comparison of many sessions."""

from collections import Counter

from hwtui.analysis.comparison.fleet import Fleet, Member, Standing
from hwtui.report.document import Document
from hwtui.report.pair import hardware
from hwtui.report.parts import Line, Section, Table, Tone
from hwtui.session.wording import counted, figure, percent

# The rest is in the CSV: a kernel sweep alone has more than a hundred rows for each device.
_MOST_WORKLOAD_COLUMNS = 3
_MOST_NAMED_PER_SESSION = 4


def outline(fleet: Fleet) -> Document:
    kinds = Counter(hardware(member.profile) for member in fleet.members)
    heading = [
        f"hwtui compare: {counted(len(fleet.members), 'session')}",
        "; ".join(f"{count} with {kind}" for kind, count in kinds.most_common()),
    ]
    findings = [line for member in fleet.members for line in _findings(member)]
    sections = [_machines(fleet), *[_groups(fleet)] * bool(fleet.groups)]
    verdict = Line(fleet.verdict.upper(), fleet.verdict_reason, fleet.verdict)
    return Document(heading, verdict, findings, sections, [])


def _machines(fleet: Fleet) -> Section:
    ran = Counter((row.workload, row.unit) for member in fleet.members for row in member.rows if row.perf)
    shown = [workload for workload, _ in ran.most_common(_MOST_WORKLOAD_COLUMNS)]
    headers = [
        "session",
        "host",
        *(" ".join(workload) for workload in shown),
        "worst %",
        "verdict",
        "standing",
    ]
    table = Table(headers, [], (0, 1, len(headers) - 2, len(headers) - 1))
    for member in fleet.members:
        profile, rows = member.profile, member.rows
        rates = [
            min((row.perf for row in rows if row.perf and (row.workload, row.unit) == workload), default=None)
            for workload in shown
        ]
        worst = min((row.ratio * 100 for row in rows if row.ratio), default=None)
        word, tone = _standing(member)
        table.rows.append(
            [
                profile.label,
                profile.hostname or "-",
                *map(figure, rates),
                percent(worst),
                profile.verdict,
                word,
            ]
        )
        table.tones.append(tone)
    note = (
        "Rates are those of each session's slowest device. Worst % is its lowest result, against the median "
        "of the devices of that model that ran the workload alike."
    )
    return Section("Machines", table, [Line("", note, "quiet")])


def _standing(member: Member) -> tuple[str, Tone]:
    calls = {row.call for row in member.rows}
    if "outlier" in calls:
        return "OUTLIER", "fail"
    if "failed" in calls:
        return "FAILED", "fail"
    if "inconclusive" in calls:
        return "inconclusive", "unknown"
    return ("typical", "pass") if "typical" in calls else ("not compared", "unknown")


def _groups(fleet: Fleet) -> Section:
    headers = ["workload", "model", "devices", "lowest", "median", "highest", "", "outlier under"]
    rows = [
        [
            f"{group.workload} ({group.unlike})" if group.unlike else group.workload,
            group.device_name,
            str(group.devices),
            *map(figure, (group.lowest, group.median, group.highest)),
            group.unit,
            "-" if group.outlier_below_pct is None else f"{100 - group.outlier_below_pct:.0f}%",
        ]
        for group in fleet.groups
    ]
    return Section("Workloads", Table(headers, rows, (0, 1, 6)))


def _findings(member: Member) -> list[Line]:
    profile = member.profile
    name = f"{profile.label} ({profile.hostname})" if profile.hostname else profile.label
    lines = []
    if slow := sorted((row for row in member.rows if row.call == "outlier"), key=lambda row: row.ratio or 0):
        by_device: dict[str, list[Standing]] = {}
        for row in slow:
            by_device.setdefault(row.device, []).append(row)
        named = [_slowness(rows) for rows in by_device.values()]
        unusual = [f"{changed.what} {changed.b} against {changed.a}" for changed in slow[0].differences]
        why = (
            f"Unlike its peers: {', '.join(unusual)}."
            if unusual
            else "No recorded reading or version differs."
        )
        lines.append(Line("OUTLIER", f"{name}: {_first_few(named)}.", "fail", why))
    if profile.verdict == "fail":
        lines.append(Line("FAIL", f"{name}: {profile.verdict_reason}.", "fail"))
    if left_out := [f"{_where(row)} ({row.reason})" for row in member.rows if row.reason and not row.ratio]:
        lines.append(Line("NOT COMPARED", f"{name}: {_first_few(left_out)}.", "unknown"))
    return lines


def _slowness(rows: list[Standing]) -> str:
    worst, *others = rows
    also = f" (also slow in {counted(len(others), 'other workload')})" if others else ""
    return f"{_where(worst)} at {(worst.ratio or 0) * 100:.0f}% of the median{also}"


def _where(row: Standing) -> str:
    return f"{row.workload} on {row.device}"


def _first_few(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED_PER_SESSION
    return ", ".join(items[:_MOST_NAMED_PER_SESSION]) + (f" and {more} more" if more > 0 else "")
