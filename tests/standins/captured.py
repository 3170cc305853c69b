"""Stand-in cards that answer as real ones did in the output of nvidia-smi, rocm-smi and amd-smi."""

import json
import re
from xml.etree import ElementTree

from tests.standins.amd import METRICS_LAYOUT, metrics
from tests.standins.nvml import MEM_CLOCK, MEM_TEMP, MIB, SM_CLOCK
from tests.standins.script import Timeline

# A key of the stand-in: its scale, its path in `nvidia-smi -q -x`, and its name in `--query-gpu`.
_NVIDIA = {
    SM_CLOCK: (1, "clocks/sm_clock", "clocks.current.sm [MHz]"),
    MEM_CLOCK: (1, "clocks/mem_clock", "clocks.current.memory [MHz]"),
    "max_clock:1": (1, "max_clocks/sm_clock", "clocks.max.sm [MHz]"),
    "max_clock:2": (1, "max_clocks/mem_clock", "clocks.max.memory [MHz]"),
    "power_mw": (1e3, "*/power_draw */average_power_draw", "power.draw [W]"),
    "power_limit_mw": (1e3, "*/enforced_power_limit */current_power_limit", "enforced.power.limit [W]"),
    "default_limit_mw": (1e3, "*/default_power_limit", "power.default_limit [W]"),
    "temp": (1, "*/gpu_temp", "temperature.gpu"),
    MEM_TEMP: (1, "*/memory_temp", "temperature.memory"),
    "margin": (1, "*/gpu_temp_tlimit", "temperature.gpu.tlimit"),
    "threshold:0": (1, "*/gpu_temp_max_threshold", "GPU Shutdown Temp"),
    "threshold:1": (1, "*/gpu_temp_slow_threshold", "GPU Slowdown Temp"),
    "threshold:2": (1, "*/gpu_temp_max_mem_threshold", "Memory Max Operating Temp"),
    "threshold:3": (1, "*/gpu_temp_max_gpu_threshold", "GPU Max Operating Temp"),
    "fan": (1, "fan_speed", "fan.speed [%]"),
    "pcie_gen": (1, ".//current_link_gen", "pcie.link.gen.current"),
    "pcie_width": (1, ".//current_link_width", "pcie.link.width.current"),
    "max_pcie_gen": (1, ".//max_link_gen", "pcie.link.gen.max"),
    "max_pcie_width": (1, ".//max_link_width", "pcie.link.width.max"),
    "pcie_replays": (1, "pci/replay_counter", ""),
    "ecc:0": (1, "*/volatile/dram_correctable", "ecc.errors.corrected.volatile.total"),
    "ecc:1": (1, "*/volatile/dram_uncorrectable", "ecc.errors.uncorrected.volatile.total"),
    "field:74": (
        1e3,
        "*/clocks_event_reasons_counters_sw_power_cap",
        "clocks_event_reasons_counters.sw_power_cap [us]",
    ),
    # Parts of the answers that are tuples.
    "busy": (1, "*/gpu_util", "utilization.gpu [%]"),
    "memory_busy": (1, "*/memory_util", "utilization.memory [%]"),
    "total": (MIB, "fb_memory_usage/total", "memory.total [MiB]"),
    "reserved": (MIB, "fb_memory_usage/reserved", "memory.reserved [MiB]"),
    "used": (MIB, "fb_memory_usage/used", "memory.used [MiB]"),
}
_REASON_BITS = {"gpu_idle": 0x1, "applications_clocks_setting": 0x2, "sw_power_cap": 0x4}
# nvidia-smi prints "N/A" for a call that the card refuses, but not for one that the driver lacks.
_FIRST_DRIVERS = {
    "nvmlDeviceGetMemoryInfo_v2": 510,
    "nvmlDeviceGetComputeRunningProcesses_v3": 510,
    "nvmlDeviceGetCurrentClocksEventReasons": 535,
    "nvmlDeviceGetTemperatureV": 570,
    "nvmlDeviceGetMarginTemperature": 570,
}


def _number(text, scale=1):
    found = re.match(r"\(?(-?[\d.]+)", text or "")
    return float(found[1]) * scale if found else None


def _nvidia_card(name, reasons, answers):
    util = answers.pop("busy"), answers.pop("memory_busy")
    memory = answers.pop("total"), answers.pop("reserved") or 0, answers.pop("used")
    return answers | {
        "name": name,
        "reasons": reasons,
        "memory": memory,
        "util": None if None in util else util,
    }


def _library(driver):
    major = int(driver.partition(".")[0])
    return {"driver": driver, "hidden": [call for call, first in _FIRST_DRIVERS.items() if major < first]}


def from_xml(path):
    """A card, and the options of `nvml_environment` for its driver."""
    log = ElementTree.parse(path)
    gpu = log.find("gpu")
    answers = {
        key: _number(next(filter(None, map(gpu.findtext, paths.split())), None), scale)
        for key, (scale, paths, _) in _NVIDIA.items()
    }
    active = [node.tag.partition("_reason_")[2] for node in gpu.iter() if node.text == "Active"]
    card = _nvidia_card(gpu.findtext("product_name"), sum(_REASON_BITS[name] for name in active), answers)
    if gpu.findtext("mig_mode/current_mig") == "Enabled":
        used = gpu.findall("mig_devices/mig_device/fb_memory_usage/used")
        card["mig"] = [{"memory": (0, 0, _number(node.text, MIB))} for node in used]
    return card, _library(log.findtext("driver_version"))


def from_query(path, load_at_s):
    """The same, for a card that goes from its idle reading to its loaded one."""
    capture = json.loads(path.read_text())

    def moment(reading):
        reading = reading | reading["temperature_block"]
        answers = {key: _number(reading.get(name), scale) for key, (scale, _, name) in _NVIDIA.items()}
        return _nvidia_card(reading["name"], int(reading["clocks_event_reasons.active"], 16), answers)

    idle, load = moment(capture["idle"]), moment(capture["load"])
    card = {key: Timeline({0: idle[key], load_at_s: load[key]}) for key in idle}
    if capture["idle"]["mig.mode.current"] == "Enabled":
        card["mig"] = []
    return card, _library(capture["driver"])


def from_metrics_info(answer):
    """The struct behind what `amdsmi_get_gpu_metrics_info` returned for a Radeon."""
    fields = {
        name: tuple(0xFFFF if each == "N/A" else each for each in value) if isinstance(value, list) else value
        for name, value in answer.items()
        if name in METRICS_LAYOUT and value != "N/A"
    }
    return metrics((1, 3), fields)


def from_rocm_smi(answer):
    """One card of `rocm-smi --json`."""
    names = {
        "temperature_edge": "Temperature (Sensor edge) (C)",
        "temperature_hotspot": "Temperature (Sensor junction) (C)",
        "temperature_mem": "Temperature (Sensor memory) (C)",
        "average_socket_power": "Average Graphics Package Power (W)",
        "average_gfx_activity": "GPU use (%)",
        "current_gfxclk": "sclk clock speed:",
        "current_uclk": "mclk clock speed:",
    }
    fields = {name: int(_number(answer[key])) for name, key in names.items()}
    return {
        "name": answer.get("Card series") or answer["Card Series"],
        "metrics": metrics((1, 3), fields),
        "cap": _number(answer["Max Graphics Package Power (W)"], 1e6),
        "sysfs": {
            "device": answer["Device ID"],
            "mem_info_vram_total": answer["VRAM Total Memory (B)"],
            "mem_info_vram_used": answer["VRAM Total Used Memory (B)"],
        },
    }


def from_static(figures):
    """The limits that `amd-smi static` printed."""
    card = {"cap": figures["power_cap_w"] * 1e6, "name": figures.get("market_name"), "sysfs": {}}
    for metric, limits in ((5, figures["slowdown_c"]), (7, figures["shutdown_c"])):
        for sensor, name in enumerate(("edge", "hotspot", "vram")):
            card[f"temp:{sensor}:{metric}"] = None if limits[name] == "N/A" else limits[name]
    return card
