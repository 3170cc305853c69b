"""What was not the same for two figures: the first place to look for why they differ."""

from collections.abc import Mapping

from msgspec import Struct

from hwtui.analysis.comparison.profile import CONDITIONS, Profile
from hwtui.session.channels import CHANNELS

# Readings wander by less than this between runs of one healthy card: in percent, or in the channel's unit.
_NOTABLE_PCT = {"power_limit_w": 0.5, "clock_mhz": 3.0, "mem_clock_mhz": 1.0, "power_w": 5.0}
_NOTABLE_GAP = {"temp_c": 5.0, "util_pct": 10.0, "pcie_width": 1.0}


class Difference(Struct):
    what: str
    a: str
    b: str


def facts(profile: Profile) -> dict[str, str]:
    """What a session says of its machine. What a log leaves out is not known to differ."""
    described = {"CPU": profile.cpu, "OS": profile.os, **profile.versions}
    return {name: value for name, value in described.items() if value}


def in_words(a: Mapping[str, str], b: Mapping[str, str], absent: str | None = None) -> list[Difference]:
    """What only one side has is a difference if `absent` gives a word for it."""
    pairs = ((name, a.get(name, absent), b.get(name, absent)) for name in {**a, **b})
    return [Difference(name, one, other) for name, one, other in pairs if one and other and one != other]


def in_readings(a: Mapping[str, float], b: Mapping[str, float], suffix: str = "") -> list[Difference]:
    return [
        Difference(
            _label(channel) + suffix, *(f"{side[channel]:.0f} {CHANNELS[channel].unit}" for side in (a, b))
        )
        for channel in CONDITIONS
        if channel in a and channel in b and _is_notable(channel, a[channel], b[channel])
    ]


def _is_notable(channel: str, a: float, b: float) -> bool:
    least = _NOTABLE_GAP.get(channel) or max(a, b) * _NOTABLE_PCT[channel] / 100
    return a != b and abs(a - b) >= least


def _label(channel: str) -> str:
    return CHANNELS[channel].label.lower().replace("pcie", "PCIe")
