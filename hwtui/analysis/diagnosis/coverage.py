"""What could not be judged, for want of which reading."""

from collections.abc import Iterable
from typing import NamedTuple

from hwtui.session.channels import CHANNELS
from hwtui.session.record import Device, is_cpu
from hwtui.session.wording import device_label


class _Need(NamedTuple):
    subject: str
    # Any one of these is enough; the first is the one that is named.
    channels: tuple[str, ...]


_GPU_NEEDS = (
    _Need("heating", ("temp_c",)),
    _Need("clock limits", ("clock_mhz",)),
    _Need("hardware slowdown", ("throttle", "power_brake_s")),
    _Need("the power limit", ("power_limit_w",)),
    _Need("waiting for the host", ("util_pct",)),
    _Need("contention", ("processes",)),
    _Need("the PCIe link", ("pcie_width", "pcie_gen")),
    _Need("memory errors", ("ecc_uncorrected", "ecc_corrected", "remap_pending")),
)
_CPU_NEEDS = (
    _Need("heating", ("temp_c",)),
    _Need("clock limits", ("clock_mhz",)),
    _Need("contention", ("other_load_cores",)),
)
_THROTTLE_SIGNS = {"throttle", "thermal_s", "thermal_events"}
WANTED = frozenset(
    {channel for need in (*_GPU_NEEDS, *_CPU_NEEDS) for channel in need.channels} | _THROTTLE_SIGNS
)
# With none of these, no rule about the hardware has anything to go on.
TELLING = frozenset({"temp_c", "clock_mhz"} | _THROTTLE_SIGNS)


def gaps(device: Device, read: set[str], reasons: dict[str, str]) -> list[str]:
    """Sentences that lack only the device's name in front. `reasons` say why a channel was not read."""
    if not read:
        return ["no sensor was read, so its hardware was not checked."]
    needs = [need for need in (_CPU_NEEDS if device.is_cpu else _GPU_NEEDS) if read.isdisjoint(need.channels)]
    by_reason: dict[str, list[_Need]] = {}
    for need in needs:
        by_reason.setdefault(reasons.get(need.channels[0], ""), []).append(need)
    sentences = []
    if read.isdisjoint(_THROTTLE_SIGNS) and not {"temp_c", "clock_mhz"} <= read:
        sentences.append(
            "thermal throttling not checked: it takes throttle causes, or temperature and clock."
        )
    for reason, alike in by_reason.items():
        subjects = _listed([need.subject for need in alike], "and")
        readings = _listed([_in_a_sentence(CHANNELS[need.channels[0]].label) for need in alike], "or")
        why = f" ({reason.rstrip('.')})" if reason else ""
        sentences.append(f"{subjects} not checked: no reading of {readings}{why}.")
    return sentences


def grouped(sentences: Iterable[tuple[str, str]]) -> list[str]:
    """Each sentence once, after the names of all the devices that it holds for."""
    devices: dict[str, list[str]] = {}
    for device_id, sentence in sentences:
        devices.setdefault(sentence, []).append(device_id)
    return [f"{_names(ids)}: {sentence}" for sentence, ids in devices.items()]


def _names(ids: list[str]) -> str:
    numbers = [device_label(device_id).removeprefix("GPU ") for device_id in ids if not is_cpu(device_id)]
    gpus = [f"GPU{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}"] if numbers else []
    cpus = [device_label(device_id).removeprefix("The ") for device_id in ids if is_cpu(device_id)]
    return " and ".join(cpus + gpus)


def _listed(words: list[str], conjunction: str) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def _in_a_sentence(name: str) -> str:
    return name if name[:2].isupper() else name[0].lower() + name[1:]
