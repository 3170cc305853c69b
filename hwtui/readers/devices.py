"""A logged GPU's description: its name, its limits, and why it lacks the readings that it lacks."""

import re

import numpy as np

from hwtui.readers import vocabulary
from hwtui.readers.block import Floats
from hwtui.readers.gpus import Gpu
from hwtui.readers.table import Table
from hwtui.session.channels import CHANNELS
from hwtui.session.record import Device
from hwtui.session.wording import printable

# What a diagnosis looks for, and the nvidia-smi field that would have given it.
_WANTED = {
    "clock_mhz": "clocks.sm",
    "power_w": "power.draw",
    "power_limit_w": "enforced.power.limit",
    "temp_c": "temperature.gpu",
    "util_pct": "utilization.gpu",
    "throttle": "clocks_event_reasons.active",
}
_VENDOR_OF_TOOL = {vocabulary.NVIDIA_SMI: "nvidia", vocabulary.DMON: "nvidia", vocabulary.AMD_SMI: "amd"}
_VENDOR_IN_NAME = {"nvidia": "nvidia|geforce|tesla|quadro|rtx", "amd": "amd|radeon|instinct"}
_PCI = re.compile(r"[0-9a-f]*([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])")


def describe(table: Table, gpu: Gpu, readings: dict[str, Floats], channels: dict[str, Floats]) -> Device:
    """The id is left to the caller, and so is the name where the log has none."""
    labels = {role: printable(text) for role, text in gpu.labels.items()}
    # Under "gpu" or "device", some logs give the model.
    name = labels.get("name") or (
        labels["index"] if gpu.index is None and " " in labels.get("index", "") else ""
    )
    named = (vendor for vendor, words in _VENDOR_IN_NAME.items() if re.search(words, name, re.IGNORECASE))
    pci = _PCI.fullmatch(labels.get("pci", "").lower())
    device = Device(
        id="",
        name=name,
        vendor=_VENDOR_OF_TOOL.get(table.tool) or next(named, None) or _vendor_by_sensors(table, readings),
        uuid=labels.get("uuid"),
        pci=pci[1] if pci else None,
    )
    for column in gpu.columns:
        if column.meaning.role in labels.keys() - {"index", "serial"}:
            table.used.setdefault(column.position, column.meaning.role)
    if "host" in labels:
        device.notes.append(
            f"Logged on {labels['host']}" + (f" as GPU {labels['index']}." if "index" in labels else ".")
        )
    _set_limits(device, readings)
    for column in gpu.columns:
        if column.meaning.role in CHANNELS.keys() - channels.keys():
            device.missing.setdefault(column.meaning.role, f"the log's {column.name} has no usable readings")
    for channel, field in _WANTED.items():
        if channel not in channels:
            advice = f" (log {field})" if table.tool == vocabulary.NVIDIA_SMI else ""
            device.missing.setdefault(channel, f"not in the log{advice}")
    return device


def _vendor_by_sensors(table: Table, readings: dict[str, Floats]) -> str | None:
    """It decides what is hot: AMD's hotspot runs at temperatures that would throttle NVIDIA's core."""
    only_hotspot = "hotspot" in readings and "temp_c" not in readings
    is_plain = table.tool == vocabulary.PLAIN
    return "amd" if is_plain and (only_hotspot or vocabulary.names_amd_sensors(table.names)) else None


def _set_limits(device: Device, readings: dict[str, Floats]) -> None:
    for role, values in readings.items():
        kind, _, limit = role.partition(":")
        if kind != "max" or (value := float(np.nanmedian(values))) <= 0:
            continue
        if limit == "memory_mib":
            device.memory_mib = value
        else:
            setattr(device.limits, limit, int(value) if limit.startswith("pcie") else value)
