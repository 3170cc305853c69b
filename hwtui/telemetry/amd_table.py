"""AMD's `gpu_metrics` table, from the library's struct or from sysfs, as fields under AMD-SMI's names."""

import struct
from collections.abc import Mapping
from typing import Any

from hwtui.telemetry.readings import NOT_REPORTED, Unsupported

# A field that the card does not fill is left out. "gfxclk" is the mean over the compute dies.
Table = dict[str, float]

RESIDENCIES = tuple(f"{name}_residency_acc" for name in ("prochot", "ppt", "socket_thm", "vr_thm", "hbm_thm"))

# A field's offset and struct code.
_Layout = Mapping[str, tuple[int, str]]
_RADEON: _Layout = {
    "temperature_edge": (4, "H"),
    "temperature_hotspot": (6, "H"),
    "temperature_mem": (8, "H"),
    "average_gfx_activity": (16, "H"),
    "average_umc_activity": (18, "H"),
    "average_socket_power": (22, "H"),
    "energy_accumulator": (24, "Q"),
    "average_gfxclk_frequency": (40, "H"),
    "current_gfxclk": (54, "H"),
    "current_uclk": (58, "H"),
    "pcie_link_width": (74, "H"),
    "pcie_link_speed": (76, "H"),
}
_INSTINCT: _Layout = {
    "temperature_hotspot": (4, "H"),
    "temperature_mem": (6, "H"),
    "current_socket_power": (10, "H"),
    "average_gfx_activity": (12, "H"),
    "average_umc_activity": (14, "H"),
}
_APU_MASK: _Layout = {"apu_throttle_status": (120, "Q")}
# Without "thm_core" at 244: the CPU cores sit at their own limit by design.
_APU_RESIDENCIES: _Layout = {
    "throttle_residency_prochot": (228, "I"),
    "throttle_residency_spl": (232, "I"),
    "throttle_residency_fppt": (236, "I"),
    "throttle_residency_sppt": (240, "I"),
    "throttle_residency_thm_gfx": (248, "I"),
    "throttle_residency_thm_soc": (252, "I"),
}


def _with_accumulators(energy: int, clocks: int) -> _Layout:
    counters = ("accumulation_counter", *RESIDENCIES)
    return {
        **_INSTINCT,
        "energy_accumulator": (energy, "Q"),
        **{name: (energy + 16 + 4 * index, "I") for index, name in enumerate(counters)},
        "pcie_link_width": (energy + 44, "H"),
        "pcie_link_speed": (energy + 46, "H"),
        "pcie_replay_count_acc": (energy + 88, "Q"),
        "current_gfxclks": (clocks, "8H"),
        "current_uclk": (clocks + 40, "H"),
    }


# By revision, never by size: the APUs' table 2.1 is as long as 1.3, and counts hundredths of a degree.
_LAYOUTS: dict[tuple[int, ...], _Layout] = {
    (1, 1): _RADEON,
    (1, 2): _RADEON,
    (1, 3): {**_RADEON, "indep_throttle_status": (112, "Q")},
    (1, 4): _INSTINCT,
    (1, 5): _INSTINCT,
    (1, 6): _with_accumulators(energy=16, clocks=264),
    (1, 7): _with_accumulators(energy=24, clocks=296),
    (1, 8): _with_accumulators(energy=24, clocks=296),
    # Of an APU's table only the throttling is read: the units of its gauges vary, and hwmon has them all.
    **dict.fromkeys([(2, 2), (2, 3), (2, 4)], _APU_MASK),
    (3, 0): _APU_RESIDENCIES,
}
_CODES = {name: code for layout in _LAYOUTS.values() for name, (_, code) in layout.items()}
# All ones means "not filled". The library widens 32-bit counters, with or without their sentinel.
_SENTINELS = {"H": (2**16 - 1,), "I": (2**32 - 1, 2**64 - 1), "Q": (2**64 - 1,)}


def from_sysfs(data: bytes) -> Table:
    layout = _LAYOUTS.get(tuple(data[2:4]))
    if layout is None:
        raise Unsupported(NOT_REPORTED)
    fields = {name: struct.unpack_from(f"<{code}", data, offset) for name, (offset, code) in layout.items()}
    return _filled({name: values if len(values) > 1 else values[0] for name, values in fields.items()})


def from_library(metrics: Any) -> Table:
    """An older binding's struct lacks the later fields."""
    if metrics.common_header.format_revision > 1:  # an APU's table, whose units vary
        raise Unsupported(NOT_REPORTED)
    return _filled({name: getattr(metrics, name) for name in _CODES if hasattr(metrics, name)})


def _filled(fields: dict[str, Any]) -> Table:
    dies = [clock for clock in fields.pop("current_gfxclks", ())[:] if clock not in _SENTINELS["H"]]
    table = {name: value for name, value in fields.items() if value not in _SENTINELS[_CODES[name]]}
    if dies:
        table["gfxclk"] = sum(dies) / len(dies)
    return table
