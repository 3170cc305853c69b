"""Every built-in workload and suite, and how a name on the command line finds them."""

import difflib
import fnmatch
from collections.abc import Iterable
from dataclasses import dataclass

from hwtui.workloads import user
from hwtui.workloads.spec import Workload

_RESNET_MODULES = ("transformers.models.resnet.modeling_resnet",)


def _matmul(precision: str, summary: str) -> Workload:
    return Workload(precision, summary, "TFLOP/s", "hwtui.workloads.matmul:build", precision=precision)


def _resnet18(name: str, summary: str, *, train: bool) -> Workload:
    return Workload(
        name,
        summary,
        "samples/s",
        "hwtui.workloads.resnet:build",
        {"train": train},
        precision="fp32",
        any_precision=True,
        batch_size=16,
        launch_bound=True,
        preload=_RESNET_MODULES,
    )


WORKLOADS = {
    workload.name: workload
    for workload in (
        _matmul("fp32", "Square matmul in strict float32"),
        _matmul("tf32", "Square matmul in TensorFloat-32"),
        _matmul("fp16", "Square matmul in float16"),
        _matmul("bf16", "Square matmul in bfloat16"),
        Workload("memory", "Copy bandwidth of the device's memory", "GB/s", "hwtui.workloads.memory:build"),
        _resnet18("resnet18", "ResNet-18 training", train=True),
        _resnet18("resnet18-infer", "ResNet-18 inference", train=False),
        Workload(
            "soak",
            "Square matmul in the device's hottest precision",
            "TFLOP/s",
            "hwtui.workloads.matmul:build",
            precision="bf16",
            precision_fallbacks=("fp16", "fp32"),
            any_precision=True,
        ),
    )
}


@dataclass(frozen=True)
class Suite:
    summary: str
    workloads: tuple[str, ...]
    # On a CPU its batches shrink, so that the suite keeps to its time.
    fits_cpu: bool = False


SUITES = {
    "check": Suite(
        "The first minute on a new machine",
        ("fp32", "tf32", "fp16", "bf16", "memory", "resnet18", "resnet18-infer"),
        fits_cpu=True,
    ),
}


@dataclass(frozen=True)
class Choice:
    """A workload, and how it was asked for."""

    workload: Workload
    by_name: bool = False
    fits_cpu: bool = False


def lookup(name: str) -> Workload:
    """Raises LookupError, with a message for the user, if there is no such workload."""
    if name in WORKLOADS:
        return WORKLOADS[name]
    if ".py:" in name or name.endswith(".py"):
        return user.describe(name)
    close = difflib.get_close_matches(name.lower(), [*SUITES, *WORKLOADS], cutoff=0.5)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    raise LookupError(f"unknown workload {name!r}. {hint}`hwtui list` shows them all.")


def choose(names: Iterable[str]) -> list[Choice]:
    """Suites, globs and names, in order and each workload once."""
    chosen: dict[str, Choice] = {}
    for name in names:
        for choice in _expand(name):
            if choice.by_name or choice.workload.name not in chosen:
                chosen[choice.workload.name] = choice
    return list(chosen.values())


def _expand(name: str) -> list[Choice]:
    if name in SUITES:
        suite = SUITES[name]
        return [Choice(WORKLOADS[member], fits_cpu=suite.fits_cpu) for member in suite.workloads]
    if name not in WORKLOADS and (matches := fnmatch.filter(WORKLOADS, name)):
        return [Choice(WORKLOADS[match]) for match in matches]
    return [Choice(lookup(name), by_name=True)]
