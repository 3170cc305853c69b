"""Says why torch cannot use a GPU that is there, and how to mend it."""

import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

from hwtui.session.record import Device, Incident, Machine, Problem
from hwtui.telemetry.join import MIG_NOTE, Joined
from hwtui.telemetry.problems import BLOCKING

_PLATFORMS = {"nvidia": "CUDA", "amd": "ROCm"}
_INSTALL = "Install a {} build of torch: https://pytorch.org/get-started/locally/ gives the command."


class TorchBuild(NamedTuple):
    version: str | None
    cuda: str | None
    hip: str | None
    # What torch said when it failed to import or to initialise the GPU.
    error: str | None


def unusable_gpus(
    machine: Machine, sensed: list[Device], joined: Joined, torch: TorchBuild, environ: Mapping[str, str]
) -> list[Incident]:
    incidents = []
    for vendor in _PLATFORMS:
        cards = [device for device in sensed if device.vendor == vendor and not device.is_cpu]
        numbered = [device for device in joined.devices if device.vendor == vendor]
        masks = _masks(vendor, environ)
        blocker = next((problem for problem in machine.problems if problem in BLOCKING[vendor]), None)
        unused = [card for card in joined.unmatched if card.vendor == vendor]
        if numbered:
            paired = {name for names in joined.aliases.values() for name in names}
            # With torch working, a mask explains the rest; and a device that was not paired is one of them.
            if masks or len(unused) <= sum(device.id not in paired for device in numbered):
                continue
        elif not cards:
            # Beside another vendor's working GPUs, a card without a driver was left so on purpose.
            if blocker and not joined.devices and all(_entries(mask) for mask in masks):
                incidents.append(_incident(None, blocker))
            continue
        for mask in masks:
            cards = _let_through(mask, cards)
        for card in unused:
            if card in cards and not card.integrated:
                problem = blocker or _torch_problem(vendor, torch) or _gpu_problem(card, machine, torch)
                incidents.append(_incident(card.id, problem))
    return incidents


def driver_faults(machine: Machine) -> list[Incident]:
    """Why a GPU that is there does not even show in its driver."""
    return [
        _incident(None, problem)
        for problem in machine.problems
        if any(problem in found for found in BLOCKING.values())
    ]


def _incident(device: str | None, problem: Problem) -> Incident:
    return Incident(kind="gpu-unusable", device=device, t_s=0.0, detail=problem.cause, advice=problem.fix)


def _masks(vendor: str, environ: Mapping[str, str]) -> list[str]:
    """In the order in which they apply: HIP's mask indexes what ROCR's has left."""
    cuda = environ.get("CUDA_VISIBLE_DEVICES")
    if vendor == "nvidia":
        no_gpus_in_container = environ.get("NVIDIA_VISIBLE_DEVICES") == "none"
        masks = ["" if no_gpus_in_container else None, cuda]
    else:
        hip = environ.get("HIP_VISIBLE_DEVICES", cuda)
        masks = [environ.get("ROCR_VISIBLE_DEVICES"), hip, environ.get("GPU_DEVICE_ORDINAL")]
    return [mask for mask in masks if mask is not None]


def _entries(mask: str) -> list[str]:
    """Parsing stops at the first entry that is not valid, such as -1."""
    entries = (entry.strip() for entry in mask.split(","))
    return list(itertools.takewhile(re.compile(r"[0-9]+|(GPU|MIG)-.+").fullmatch, entries))


def _let_through(mask: str, cards: list[Device]) -> list[Device]:
    """Indices are taken in the driver's order: the runtime's own is unknown when it does not start."""
    visible = []
    for entry in _entries(mask):
        if entry.isdigit():
            named = cards[int(entry) : int(entry) + 1]
        else:
            named = [
                card
                for card in cards
                if f"GPU-{card.uuid}".startswith(entry)
                or any(note.startswith(MIG_NOTE + entry) for note in card.notes)
            ]
        if len(named) != 1:
            break
        visible += named
    return visible


def _torch_problem(vendor: str, torch: TorchBuild) -> Problem | None:
    platform = _PLATFORMS[vendor]
    fix = _INSTALL.format(platform)
    if torch.version is None:
        return Problem(cause=f"torch cannot be imported: {_first_line(torch.error)}", fix=fix)
    if torch.cuda if vendor == "nvidia" else torch.hip:
        return None
    build = "ROCm" if torch.hip else "CUDA" if torch.cuda else "CPU-only"
    return Problem(cause=f"torch {torch.version} is a {build} build, and this GPU needs {platform}.", fix=fix)


def _gpu_problem(card: Device, machine: Machine, torch: TorchBuild) -> Problem:
    supported = machine.versions.get("cuda driver")
    if card.vendor == "nvidia" and torch.cuda and supported:
        # Within a major version, a newer runtime works on an older driver.
        too_old = _major(supported) < _major(torch.cuda) or "too old" in (torch.error or "")
        if too_old:
            return Problem(
                cause=f"The driver supports CUDA up to {supported}, "
                f"and torch {torch.version} is built for CUDA {torch.cuda}.",
                fix=f"Upgrade the NVIDIA driver, or install a torch built for CUDA {supported} or older.",
            )
    notes = [note for note in card.notes if note.startswith("MIG")]
    if notes and not any(note.startswith(MIG_NOTE) for note in notes):
        return Problem(
            cause="MIG is on, but the GPU has no instance to run on.",
            fix="Create one (sudo nvidia-smi mig -cgi PROFILE -C), or turn MIG off (sudo nvidia-smi -mig 0).",
        )
    if "802" in (torch.error or ""):
        return Problem(
            cause="CUDA says that the system is not yet initialised: the NVSwitch fabric is not up.",
            fix="Install the nvidia-fabricmanager of the driver's version, and start its service.",
        )
    tool = "nvidia-smi" if card.vendor == "nvidia" else "rocminfo"
    return Problem(
        cause=f"torch cannot start the GPU: {_first_line(torch.error)}"
        if torch.error
        else "The driver lists this GPU, but torch does not see it, or has no kernels for it.",
        fix=f"Check that {tool} shows it without errors, and that this torch supports its architecture.",
    )


def _major(version: str) -> int:
    digits = version.partition(".")[0]
    return int(digits) if digits.isdigit() else 0


def _first_line(error: str | None) -> str:
    return (error or "").strip().partition("\n")[0][:200] or "no reason was given"
