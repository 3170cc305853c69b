"""The operators in a report: each device's times, and the devices side by side."""

from collections.abc import Iterator

from hwtui.report.kernel_rows import call_us, rows_by_device, short_name, tabulated
from hwtui.report.parts import Line, Section, Table
from hwtui.session.record import Result, Session
from hwtui.session.roofline import OPERATOR_FAMILY
from hwtui.session.wording import figure

# With more devices than this, only the ratios fit the page.
_MOST_WITH_TIMES = 2


def sections(session: Session) -> Iterator[Section]:
    by_device = rows_by_device(session, (OPERATOR_FAMILY,))
    for device, rows in by_device.items():
        yield tabulated(f"Operators on {device}", rows, ["min µs", "mean µs"], [*map(_times, rows)])
    if len(by_device) > 1:
        yield _side_by_side(by_device)


def _side_by_side(by_device: dict[str, list[Result]]) -> Section:
    base, *others = sorted(by_device, key=lambda device: device != "cpu")
    measured = {
        (device, row.workload, row.repeat): row
        for device, rows in by_device.items()
        for row in rows
        if row.steps
    }
    timed = [base, *others] if len(by_device) <= _MOST_WITH_TIMES else []
    headers = [f"{OPERATOR_FAMILY}-", *(f"{device} {kind}" for device in timed for kind in ("min", "mean"))]
    table = Table([*headers, *(["ratio"] if timed else others)], [])
    for row in by_device[base]:
        peers = {device: measured.get((device, row.workload, row.repeat)) for device in by_device}
        if any(peers.values()):
            times = [cell for device in timed for cell in _times(peers[device])]
            ratios = [_ratio(peers[base], peers[device]) for device in others]
            table.rows.append([short_name(row), *times, *ratios])
    key = "Times are in µs. " * bool(timed)
    key += f"A ratio is the minimum time on {base} over that on the other device."
    if any(cell.startswith("~") for cells in table.rows for cell in cells):
        key += " With ~, the batches differed, and the ratio is of the times per sample."
    return Section("Operators side by side", table, [Line("", key, "quiet")] if table.rows else [])


def _times(result: Result | None) -> list[str]:
    return ["-", "-"] if result is None else [call_us(result, result.min_ms), call_us(result, result.mean_ms)]


def _ratio(base: Result | None, other: Result | None) -> str:
    if base is None or other is None or not base.min_ms or not other.min_ms:
        return "-"
    ratio = base.min_ms / _samples(base) / (other.min_ms / _samples(other))
    return f"{'' if base.batch_size == other.batch_size else '~'}{figure(ratio, 3)}"


def _samples(result: Result) -> int:
    return max(result.calls_per_step, 1) * (result.batch_size or 1)
