"""Holds results against the peaks measured in the same session."""

from collections.abc import Iterable

from hwtui.session.record import Result, Session
from hwtui.session.roofline import MATMUL_PEAKS, MEMORY_PEAK, ROOFLINE_FAMILIES, Placement, sweep_family

# By device and workload, in GFLOP/s or GB/s.
Peaks = dict[tuple[str, str], float]
Placed = tuple[Result, Placement]

_PEAK_UNITS = {**dict.fromkeys(MATMUL_PEAKS, ("TFLOP/s", 1e3)), MEMORY_PEAK: ("GB/s", 1.0)}
# A row at more than this share of the roof is not worth calling out.
_POOR_BELOW_PCT = 50.0


def place(session: Session) -> None:
    """Sets each result's `roofline`."""
    peaks = _measured_peaks(session)
    for result in session.results:
        result.roofline = _placement(result, peaks)


def on_roofline(result: Result) -> bool:
    return sweep_family(result.workload) in ROOFLINE_FAMILIES


def worst(placed: Iterable[Placed], count: int) -> list[Placed]:
    """The rows furthest below the roof, worst first. The passes and layouts of one shape count once."""
    poor = [pair for pair in placed if 0 < (pair[1].roof_pct or 0) < _POOR_BELOW_PCT]
    by_shape: dict[str, Placed] = {}
    for result, placement in sorted(poor, key=lambda pair: pair[1].roof_pct or 0):
        by_shape.setdefault(result.shape or result.workload, (result, placement))
    return list(by_shape.values())[:count]


def _measured_peaks(session: Session) -> Peaks:
    """The best of a row's repeats, since a peak is a ceiling."""
    peaks: Peaks = {}
    for result in session.results:
        unit, scale = _PEAK_UNITS.get(result.workload, (None, 0.0))
        if result.unit == unit and result.status == "ok" and result.perf:
            key = result.device, result.workload
            peaks[key] = max(peaks.get(key, 0.0), result.perf * scale)
    return peaks


def _placement(result: Result, peaks: Peaks) -> Placement | None:
    is_kernel = on_roofline(result)
    # Broadcasts have no precision to choose, and are held against float32 whatever their type.
    precision = result.precision or ("fp32" if is_kernel else None)
    is_peak = result.workload in (*MATMUL_PEAKS, "soak")
    if result.status != "ok" or not result.mean_ms or not result.flops_per_step or not precision or is_peak:
        return None
    peak = precision.removeprefix("tf32-")  # under autocast, the products are in the narrower type
    placed = Placement(
        gflops=result.flops_per_step / result.mean_ms / 1e6,
        peak=peak,
        peak_gflops=_joint_peak(result, peak, peaks),
    )
    if placed.peak_gflops:
        placed.compute_pct = 100 * placed.gflops / placed.peak_gflops
    if is_kernel and result.bytes_per_step:
        placed.gbps = result.bytes_per_step / result.mean_ms / 1e6
        placed.peak_gbps = peaks.get((result.device, MEMORY_PEAK))
        if placed.peak_gbps:
            placed.memory_pct = 100 * placed.gbps / placed.peak_gbps
    if placed.compute_pct is not None and placed.memory_pct is not None:
        placed.limited_by = "compute" if placed.compute_pct > placed.memory_pct else "memory"
    return placed


def _joint_peak(result: Result, workload: str, peaks: Peaks) -> float | None:
    """Ranks on one CPU share its peak; ranks that are not listed are taken to be like those that are."""
    listed = result.devices or [result.device]
    if any((device, workload) not in peaks for device in listed):
        return None
    return sum(peaks[device, workload] for device in dict.fromkeys(listed)) * max(
        result.ranks / len(listed), 1
    )
