"""The roofline in a report: a table for each family of kernels, then what they add up to."""

from collections import Counter
from collections.abc import Iterator

from hwtui.analysis.roofline import worst
from hwtui.report.kernel_rows import call_us, rows_by_device, share, tabulated
from hwtui.report.parts import Line, Section
from hwtui.session.record import Result, Session
from hwtui.session.roofline import MEMORY_PEAK, ROOFLINE_FAMILIES, Placement, sweep_family
from hwtui.session.wording import counted, figure

_TITLES = {"gemm": "Matrix products", "conv": "Convolutions", "broadcast": "Broadcasts and reductions"}
_HEADERS = ["µs", "GFLOP/s", "%", "GB/s", "%", "limit"]
_KEY = (
    "In the tables, µs is the mean time of a call, each % is of the measured peak, calls is how many made "
    "one timed step, and cache tells whether the data fitted in the last-level cache."
)
_CALLED_OUT = 5


def sections(session: Session) -> Iterator[Section]:
    for device, results in rows_by_device(session, ROOFLINE_FAMILIES).items():
        for family in ROOFLINE_FAMILIES:
            if rows := [result for result in results if sweep_family(result.workload) == family]:
                yield tabulated(f"{_TITLES[family]} on {device}", rows, _HEADERS, [*map(_figures, rows)])
        if any(result.roofline for result in results):
            summary = _summary(results, _unstable_rows(session, device))
            yield Section(f"Roofline on {device}", lines=[*summary, Line("", _KEY, "quiet")])


def _unstable_rows(session: Session, device: str) -> set[str]:
    """One stable repeat of a peak is enough, since the best one is the roof."""
    rows = [result for result in session.results if result.device == device]
    return {row.workload for row in rows if row.stable is False} - {
        row.workload for row in rows if row.stable
    }


def _figures(result: Result) -> list[str]:
    if (placed := result.roofline) is None:
        return [call_us(result, result.mean_ms), *"-----"]
    return [
        call_us(result, result.mean_ms),
        figure(placed.gflops, 3),
        share(placed.compute_pct),
        figure(placed.gbps, 3),
        share(placed.memory_pct),
        placed.limited_by or "-",
    ]


def _summary(results: list[Result], unstable: set[str]) -> Iterator[Line]:
    placed = [(result, result.roofline) for result in results if result.roofline]
    yield from _peaks([place for _, place in placed], unstable)
    if limits := Counter(place.limited_by for _, place in placed if place.limited_by):
        yield Line("limits", f"compute in {counted(limits['compute'], 'row')}, memory in {limits['memory']}")
    for result, place in worst(placed, _CALLED_OUT):
        shape = f" ({result.shape})" if result.shape and result.shape not in result.workload else ""
        yield Line(
            result.workload, f"only {share(place.roof_pct)}% of the {place.limited_by} peak{shape}", "info"
        )
    over = Counter(_why_over(result, place, unstable) for result, place in placed if _is_over(place))
    for reason, count in over.items():
        yield Line("over 100%", f"{counted(count, 'row')}: {reason}", "quiet")


def _peaks(places: list[Placement], unstable: set[str]) -> Iterator[Line]:
    rates = {place.peak: (place.peak_gflops, "GFLOP/s") for place in places}
    rates[MEMORY_PEAK] = places[0].peak_gbps, "GB/s"
    known = [
        f"{name} {figure(rate)} {unit}" + " (unstable)" * (name in unstable)
        for name, (rate, unit) in rates.items()
        if rate
    ]
    if known:
        yield Line("peaks", ", ".join(known))
    if missing := [name for name, (rate, _) in rates.items() if not rate]:
        yield Line("no peak", f"for the shares and the limit, add {' '.join(missing)} to the run", "unknown")


def _is_over(place: Placement) -> bool:
    return round(max(place.compute_pct or 0, place.memory_pct or 0)) > 100


def _why_over(result: Result, place: Placement, unstable: set[str]) -> str:
    by_memory = (place.memory_pct or 0) > (place.compute_pct or 0)
    if by_memory and result.fits_cache:
        return "the data fitted in the cache, which is faster than memory"
    if (peak := MEMORY_PEAK if by_memory else place.peak) in unstable:
        return f"the {peak} peak was unstable, so it may be too low"
    if by_memory:
        return "part of the data stayed in the cache, or was only read, which is faster than the peak's copy"
    if sweep_family(result.workload) == "conv":
        return "Winograd and FFT need fewer FLOP than are counted, or the kernel beats the matmul library's"
    return "the peak is one shape under sustained load, which a short burst or a kinder shape can beat"
