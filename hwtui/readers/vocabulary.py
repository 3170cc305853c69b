"""What a column holds, told from its name.

A name is recognised only when every word of it is accounted for, so "cpu_temp" and "power.min_limit"
are left alone rather than taken for something near.
"""

import re
from typing import NamedTuple

from hwtui.readers import units
from hwtui.readers.names import Name, parse_name

NVIDIA_SMI, DMON, AMD_SMI, HWINFO, PLAIN = "nvidia-smi", "dmon", "amd-smi", "hwinfo", "csv"

# Role: its quantity, and the phrases that name it, best first. A role is a channel, a fact of the
# device ("max:"), a throttle cause ("flag:", or "ticks:" for a counter of it), or a part of the table.
_ROLES: dict[str, tuple[str, str]] = {
    "clock_mhz": ("frequency", "sm clock|graphics clock|sm|graphics|pclk|sclk|sclk clock|clock|clock rate"),
    "mem_clock_mhz": ("frequency", "mem clock|mclk|mclk clock|uclk|mem"),
    "clock_limit_mhz": ("frequency", "clock limit|sm clock limit"),
    "power_w": (
        "power",
        "power|socket power|board power|total board power|total power|graphics package power|"
        "socket graphics package power|power util|power instant|ppt",
    ),
    "power_limit_w": (
        "power",
        "enforced power limit|power limit|power management limit|power mgmt limit|"
        "max graphics package power|limit",
    ),
    "temp_c": ("temperature", "temp|gtemp|temp die"),
    "hotspot": ("temperature", "hotspot|hotspot temp"),
    "edge_temp_c": ("temperature", "edge|edge temp"),
    "mem_temp_c": ("temperature", "mem temp|mtemp|mem hotspot temp|mem hotspot|mem"),
    "temp_margin_c": ("margin", "temp tlimit|tlimit|temp margin|thermal margin"),
    "util_pct": ("share", "util|graphics util|sm util|compute util|sm|graphics"),
    "mem_util_pct": (
        "share",
        "mem controller util|mem read write util|umc util|mem copy util|mem ctrl util|mem util",
    ),
    "mem_used_mib": ("memory", "mem used|mem total used|mem util|mem|used"),
    "fan_pct": ("share", "fan|fan util"),
    "processes": (
        "count",
        "processes|processes count|compute processes|compute processes count|compute apps count",
    ),
    "pcie_gen": ("count", "pcie link gen|pcie gen|pcie link gen gpucurrent"),
    "pcie_width": ("count", "pcie link width|pcie width"),
    "pcie_replays": ("count", "pcie replay|pcie replays|pcie replay count|pcie replay counters|replay count"),
    "energy_j": ("energy", "energy|total energy|energy counters"),
    "ecc_corrected": (
        "count",
        "ecc errors corrected volatile total|ecc corrected volatile|ecc corrected|ecc errors corrected|sbecc|"
        "ecc corrected vol total|total corrected count|single bit ecc|ecc errors corrected aggregate total|"
        "ecc corrected aggregate|ecc corrected total",
    ),
    "ecc_uncorrected": (
        "count",
        "ecc errors uncorrected volatile total|ecc uncorrected volatile|ecc uncorrected|"
        "ecc errors uncorrected|dbecc|ecc uncorrected vol total|total uncorrected count|double bit ecc|"
        "ecc errors uncorrected aggregate total|ecc uncorrected aggregate|ecc uncorrected total",
    ),
    "remapped_rows": ("count", "remapped rows|remapped rows uncorrected"),
    "remap_pending": ("flag", "remapped rows pending|remap pending|retired pages pending"),
    "remap_failed": ("flag", "remapped rows failure|remap failed|row remap failure"),
    "power_cap_s": ("time", "counters sw power limit|power violation|sw power limit"),
    "thermal_s": ("time", "counters sw thermal slowdown|thermal violation|sw thermal slowdown|sw thermal"),
    "hw_thermal_s": ("time", "counters hw thermal slowdown|hw thermal slowdown|hw thermal"),
    "power_brake_s": (
        "time",
        "counters hw power brake slowdown|counters hw power braking|counters hw power brake",
    ),
    "mask": ("mask", "|mask"),
    "flag:IDLE": ("flag", "idle"),
    "flag:POWER_CAP": (
        "flag",
        "sw power limit|sw power|power capped|pviol|ppt violation|ppt violation util|performance limit power|"
        "power violation|power|power limit",
    ),
    "flag:THERMAL": (
        "flag",
        "sw thermal slowdown|sw thermal|thermal slowdown|thermal|tviol|performance limit thermal|"
        "thermal violation|socket thermal violation|socket thermal violation util",
    ),
    "flag:THERMAL:memory": ("flag", "mem thermal violation|mem thermal violation util|mem tviol"),
    "flag:THERMAL:regulator": ("flag", "vr thermal violation|vr thermal violation util|vr tviol"),
    "flag:HW_THERMAL": (
        "flag",
        "hw thermal slowdown|hw thermal|prochot violation|prochot violation util|phot tviol",
    ),
    "flag:HW_SLOWDOWN": ("flag", "hw slowdown"),
    "flag:POWER_BRAKE": (
        "flag",
        "hw power brake slowdown|hw power brake|power brake|power brake slowdown|hw brake|hw power",
    ),
    "flag:CLOCK_SETTING": (
        "flag",
        "applications setting|applications clock setting|app setting|app settings",
    ),
    "flag:SYNC_BOOST": ("flag", "sync boost"),
    "ticks:POWER_CAP": ("count", "ppt accumulated|ppt residency acc"),
    "ticks:THERMAL": ("count", "socket thermal accumulated|socket thm residency acc"),
    "ticks:THERMAL:memory": ("count", "mem thermal accumulated|mem thm residency acc"),
    "ticks:THERMAL:regulator": ("count", "vr thermal accumulated|vr thm residency acc"),
    "ticks:HW_THERMAL": ("count", "prochot accumulated|prochot residency acc"),
    "max:clock_mhz": ("frequency", "max sm clock|max graphics clock|max sm|max graphics|max clock"),
    "max:mem_clock_mhz": ("frequency", "max mem clock|max mem"),
    "max:power_default_w": ("power", "power default limit|power default"),
    "max:temp_c": ("temperature", "temp slowdown|temp slowdown threshold|thermal limit|temp limit"),
    "max:shutdown_c": ("temperature", "temp shutdown|temp shutdown threshold"),
    "max:pcie_gen": ("count", "pcie link gen max|pcie gen max"),
    "max:pcie_width": ("count", "pcie link width max|pcie width max"),
    "max:memory_mib": ("memory", "mem total"),
    "step": ("time", "step time|step duration|step|time per step|per step|step elapsed|duration|step wall"),
    "index": ("text", "index|number|minor number"),
    "uuid": ("text", "uuid"),
    "pci": ("text", "pci bus index|bus index|bdf|pci bdf|pci bus"),
    "serial": ("text", "serial|serial number"),
    "name": ("text", "name|product name|model name|market name|series"),
    "host": ("text", "host|host name"),
    "driver": ("text", "driver version"),
}
IDENTITY = frozenset(role for role, (quantity, _) in _ROLES.items() if quantity == "text")

# Words that add nothing to any name, and those that add nothing to a throttle cause's.
_FILLER = frozenset(
    {"gpu", "current", "cur", "core", "avg", "average", "mean", "draw", "consumption", "sensor", "speed"}
    | {"nvidia", "nvml", "smi", "dcgm", "fi", "in", "is", "reported"}
)
_ABOUT_THROTTLING = frozenset({"throttle", "reasons"})
_THROTTLE_FILLER = _ABOUT_THROTTLING | {"clock", "active", "status", "flag"}
# Without a word about throttling or a unit, these phrases could be anything.
_VAGUE_CAUSES = ({"power"}, {"power", "limit"}, {"thermal"}, {"idle"}, {"mask"}, set[str]())
_NEED_A_UNIT = ({"sm"}, {"graphics"}, {"mem"}, {"used"}, {"step"}, {"limit"}, {"ppt"})
_TIME_WORDS = frozenset(
    {"time", "date", "elapsed", "epoch", "unix", "utc", "iso", "wall", "uptime", "monotonic", "mono"}
)
_TIME_FILLER = frozenset(
    {"local", "rel", "relative", "since", "start", "end", "sample", "host", "clock", "offset", "run"}
    | {"now", "8601", "hh", "mm", "ss", "yyyymmdd", "perf", "total"}
)
_BARE_UNITS = {"power": "power_w", "frequency": "clock_mhz", "time": "time"}

# Names that mean something else, or nothing, outside their own tool.
_TOOL_NAMES: dict[str, dict[str, str]] = {
    DMON: {"sm": "util_pct", "mem": "mem_util_pct", "fb": "mem_used_mib", "pci": "pcie_replays"},
    AMD_SMI: {
        "gfx": "util_pct",
        "usage": "fan_pct",
        "width": "pcie_width",
        "current_width": "pcie_width",
        "max_power": "power_limit_w",
    },
}
_AMD_CLOCK = re.compile(r"(gfx|mem)(?:_\d+)?_(?:(max)_|cur_)?clk")
_AMD_CLOCK_ROLES = {
    ("gfx", None): "clock_mhz",
    ("gfx", "max"): "clock_limit_mhz",
    ("mem", None): "mem_clock_mhz",
    ("mem", "max"): "max:mem_clock_mhz",
}

_PHRASES: dict[frozenset[str], list[tuple[str, int]]] = {}
for _role, (_, _phrases) in _ROLES.items():
    for _rank, _phrase in enumerate(_phrases.split("|")):
        _PHRASES.setdefault(frozenset(_phrase.split()), []).append((_role, _rank))


class Meaning(NamedTuple):
    role: str
    unit: str | None = None
    # Among columns of one role, the lowest is the best.
    rank: int = 0
    gpu: int | None = None

    @property
    def quantity(self) -> str:
        return "time" if self.role == "time" else _ROLES[self.role][0]

    @property
    def is_measurement(self) -> bool:
        return self.role != "time" and self.role not in IDENTITY and not self.role.startswith("max:")


def _bare(name: str) -> str:
    return re.sub(r"\s*[\[(].*", "", name).strip().lower().replace(" ", "_")


def recognise_tool(names: list[str]) -> str:
    bare = {_bare(name) for name in names}
    if any("[yes/no]" in name.lower() for name in names):
        return HWINFO
    if bare & {"gtemp", "pclk", "sbecc", "bar1", "rxpci"} or {"sm", "mem", "enc"} <= bare:
        return DMON
    amd = {
        "socket_power",
        "gfx_activity",
        "umc_activity",
        "gfx_usage",
        "hotspot_temperature",
        "used_vram",
        "xcp",
    }
    if (
        bare & amd
        or {"edge", "hotspot"} <= bare
        or any(re.fullmatch(r"gfx_(\d+_|cur_)\w*clk", n) for n in bare)
    ):
        return AMD_SMI
    if any(re.match(r"(clocks\w*|power|temperature|utilization|memory)\.[a-z]", name) for name in bare):
        return NVIDIA_SMI
    return PLAIN


def names_amd_sensors(names: list[str]) -> bool:
    """Whether a home-made log, or rocm-smi's, uses the words of AMD's driver."""
    words = {word for name in map(parse_name, names) if _by_words(name) for word in name.words}
    return "reasons" not in words and not words.isdisjoint({"sclk", "edge", "ppt"})


def as_flag(name: str) -> Meaning | None:
    """What a vague name such as "thermal" means over cells that say Active or Not Active."""
    meaning = _by_words(parse_name(f"throttle {name}"))
    return meaning if meaning and meaning.role.startswith("flag:") else None


def meanings(names: list[str]) -> list[Meaning | None]:
    tool = recognise_tool(names)
    known = dict(_TOOL_NAMES.get(tool, {}))
    if tool == AMD_SMI:
        # `amd-smi metric` has a temperature under this name, and `amd-smi monitor` a utilisation.
        known["mem"] = "mem_temp_c" if "hotspot" in map(_bare, names) else "mem_util_pct"
    found = {name: _meaning(name, tool, known) for name in set(names)}
    if tool == PLAIN and any(m and m.role == "mask" for m in found.values()) and names_amd_sensors(names):
        # AMD's bits differ from NVML's, and from chip to chip.
        found = {name: None if m and m.role == "mask" else m for name, m in found.items()}
    return _with_steps_settled(names, [found[name] for name in names])


def _with_steps_settled(names: list[str], found: list[Meaning | None]) -> list[Meaning | None]:
    """ "duration" and "time" are a step's time only in a file about steps."""
    has_sensors = any(meaning and meaning.is_measurement and meaning.role != "step" for meaning in found)
    if has_sensors:
        return [
            None if meaning and meaning.role == "step" and "step" not in parse_name(name).words else meaning
            for name, meaning in zip(names, found, strict=True)
        ]
    counts_steps = any(parse_name(name).words in (("step",), ("step", "index")) for name in names)
    if counts_steps and not any(meaning and meaning.role == "step" for meaning in found):
        for position, meaning in reversed(list(enumerate(found))):
            if (
                meaning
                and meaning.role == "time"
                and not re.search("stamp|date|epoch", names[position].lower())
            ):
                found[position] = meaning._replace(role="step")
                break
    return found


def _meaning(text: str, tool: str, known: dict[str, str]) -> Meaning | None:
    name, bare = parse_name(text), _bare(text)
    if bare in known:
        return Meaning(known[bare], name.unit)
    if tool == AMD_SMI and (clock := _AMD_CLOCK.fullmatch(bare)):
        return Meaning(_AMD_CLOCK_ROLES[clock[1], clock[2]], name.unit)
    if tool == AMD_SMI and "throttle" in bare:
        return None  # true even at idle on Radeon cards, and no mask of NVIDIA's
    if tool == HWINFO:
        # Most of its columns are the CPU's, under names such as "Core Clocks".
        if not re.match(r"gpu|performance_limit|date$|time$", bare):
            return None
        name = parse_name(text.replace("[Yes/No]", ""))
    return _by_words(name)


def _by_words(name: Name) -> Meaning | None:
    words = frozenset(name.words) - _FILLER
    if not words:
        return _without_words(name)
    if words & _TIME_WORDS and words <= _TIME_WORDS | _TIME_FILLER:
        return Meaning("time", name.unit) if name.unit is None or name.unit in units.FACTORS["time"] else None
    about_throttling = bool(words & _ABOUT_THROTTLING)
    cause = words - _THROTTLE_FILLER
    candidates = (
        [] if about_throttling else [found for found in _PHRASES.get(words, []) if not _is_cause(found[0])]
    )
    if about_throttling or cause not in _VAGUE_CAUSES:
        candidates += [found for found in _PHRASES.get(cause, []) if _is_cause(found[0])]
    for role, rank in candidates:
        if _fits(role, name.unit, words):
            # A column that says it is the GPU's beats one that may be the host's.
            return Meaning(role, name.unit, rank + (0 if "gpu" in name.words else 100), name.gpu)
    return None


def _without_words(name: Name) -> Meaning | None:
    """Names such as "gpu", "GPU %", "watts" and "seconds"."""
    if name.unit is None:
        return Meaning("index") if set(name.words) == {"gpu"} and name.gpu is None else None
    about_the_gpu = {"share": "util_pct", "temperature": "temp_c"} if "gpu" in name.words else {}
    if name.words == ("core",):
        about_the_gpu = {"temperature": "temp_c"}
    for quantity, role in (_BARE_UNITS | about_the_gpu).items():
        if name.unit in units.FACTORS[quantity] and not (role == "time" and name.words):
            return Meaning(role, name.unit, 200, name.gpu)
    return None


def _is_cause(role: str) -> bool:
    return role == "mask" or role.startswith("flag:") or role.endswith("_s")


def _fits(role: str, unit: str | None, words: frozenset[str]) -> bool:
    quantity = _ROLES[role][0]
    if unit is None:
        # A counter of time is useless without its unit, except nvidia-smi's, which is known.
        return words not in _NEED_A_UNIT and (not role.endswith("_s") or "counters" in words)
    return unit in units.FACTORS.get(quantity, {})
