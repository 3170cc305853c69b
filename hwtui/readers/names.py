"""A column's name taken apart into words, a unit and a GPU's number."""

import re
from typing import NamedTuple

from hwtui.readers import units

_SYNONYMS = {
    "temp": "temperature temperatures temps tmp",
    "clock": "clocks clk freq frequency",
    "mem": "memory vram fb hbm",
    "power": "pwr pow",
    "util": "utilization utilisation utilized use usage load busy activity",
    "graphics": "gfx gr graphic",
    "used": "allocated alloc",
    "limit": "cap lim capping",
    "max": "maximum",
    "throttle": "throttled throttling throttles thr event events",
    "reasons": "reason",
    "mask": "bitmask bits hex flags",
    "thermal": "thrm therm",
    "slowdown": "slow",
    "sw": "software",
    "hw": "hardware",
    "violation": "viol violations",
    "counters": "counter",
    "instant": "inst instantaneous",
    "corrected": "correctable sbe",
    "uncorrected": "uncorrectable dbe",
    "errors": "error errs",
    "gen": "generation",
    "processes": "procs process",
    "count": "num n",
    "index": "idx id",
    "hotspot": "junction",
    "step": "iter iteration batch it",
    "duration": "latency dur",
    "time": "timestamp ts t datetime times",
    "host": "hostname node pod machine",
    "gpu": "gpus card cuda device dev",
}
_CANONICAL = {word: canonical for canonical, words in _SYNONYMS.items() for word in words.split()}
_COMPOUNDS = {
    "hot spot": "hotspot",
    "load (avg|average)": "loadavg",
    "time stamp": "time",
    "pci e ": "pcie ",
    "pc ie": "pcie",
    "t limit": "tlimit",
    "gputemp": "gpu temp",
    "gpuutil": "gpu util",
    "memutil": "mem util",
    "memused": "mem used",
    "smclk": "sm clock",
    "memclk": "mem clock",
    "(sm|gpu|mem|core)clock": r"\1 clock",
    "gpupower": "gpu power",
    "powerdraw": "power",
    "power (used|consumed)": "power",
    "plimit": "power limit",
    "temp([cf])": r"temp \1",
    "powerw": "power w",
    "modelname": "model name",
    "wallclock": "wall",
}
_RATE = re.compile(r"(it|iter|step|batch)\w*?( ?/ ?|[_ ]?per[_ ]?)(s|min|h)", re.IGNORECASE)
_BRACKETED = re.compile(r"[\[(]([^\[\]()]*)[\])]")
_CAMEL_UNIT = re.compile(
    r"(?<![a-z])(?:[MGKk]Hz|[MGK]iB|[mukµ][WJ]h?|mC)(?![a-z])|(?<=[a-z])(?:[MGK]Hz|[MGK]iB)"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=\d)")


class Name(NamedTuple):
    words: tuple[str, ...]
    unit: str | None
    # The N of "gpuN_temp", in a log with columns for each GPU.
    gpu: int | None


def parse_name(text: str) -> Name:
    unit = None
    text = re.sub(r"[µμ]|\ufffd(?=[sJW]\b)", "u", text[:200])
    text = _RATE.sub("steprate", text)
    for bracket in _BRACKETED.finditer(text):
        inside = units.spelling(bracket[1])
        if inside in units.KNOWN:
            unit, text = inside, text.replace(bracket[0], " ")
    text = _WORD_BREAK.sub(" ", _CAMEL_UNIT.sub(lambda found: f" {found[0].lower()} ", text))
    text = " ".join(re.findall(r"[^\W_]+|%", text.lower()))
    for compound, plain in _COMPOUNDS.items():
        text = re.sub(rf"\b{compound}\b", plain, text)
    words = text.split()
    # "min" is a unit only in brackets: elsewhere it is a minimum.
    named_units = [word for word in words if word in units.KNOWN and word not in ("min", "errs")]
    if named_units:
        unit = unit or named_units[-1]
    words = [_CANONICAL.get(word, word) for word in words if word not in named_units]
    for position in range(1, len(words)):
        if words[position - 1] == "gpu" and re.fullmatch("[0-9]{1,3}", words[position]):
            number = int(words.pop(position))
            return Name(tuple(word for word in words if word != "system"), unit, number)
    return Name(tuple(words), unit, None)
