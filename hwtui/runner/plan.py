"""Turns what the user asked for, and the devices that are there, into rounds of jobs."""

import itertools
import re
from dataclasses import dataclass

from hwtui.runner.pacing import CPU_BUDGET, GPU_BUDGET, SWEEP_BUDGET, expected_seconds
from hwtui.runner.protocol import Job
from hwtui.session.errors import InputError
from hwtui.session.record import Result, Settings
from hwtui.workloads import user
from hwtui.workloads.catalogue import Choice

# Long enough for a real batch on a large CPU, short enough for twenty steps within the time cap.
_CPU_FIT_STEP_S = 0.3
_START_UP_S = 0.7


@dataclass(frozen=True)
class Round:
    """One workload on every device at once. The jobs are keyed by their result's index."""

    jobs: dict[int, Job]
    results: list[Result]
    sweep: bool
    is_users: bool
    expected_s: float


def parse_devices(text: str | None) -> list[str]:
    """The device ids in --device, in which "all" and "cuda" stand for every GPU."""
    names = [name.strip().lower() for name in (text if text is not None else "all").split(",")]
    for name in names:
        if not re.fullmatch(r"cpu|all|cuda(:(0|[1-9]\d{0,3}))?", name):
            raise InputError(
                f"--device takes cpu, cuda:N, a list such as cuda:0,cuda:2, or all; not {name!r}"
            )
    return names


def select_devices(text: str | None, gpus: list[str], why_none: str) -> list[str]:
    selected: list[str] = []
    for name in parse_devices(text):
        if name == "all":
            selected += gpus or ["cpu"]
        elif name == "cuda" and gpus:
            selected += gpus
        elif name == "cpu" or name in gpus:
            selected.append(name)
        else:
            raise InputError(
                f"there is no device {name}: " + (f"torch sees {', '.join(gpus)}" if gpus else why_none)
            )
    return list(dict.fromkeys(selected))


def make_plan(
    choices: list[Choice], devices: list[str], settings: Settings, cores: int, origin: float
) -> list[Round]:
    # A core is left for each GPU's worker, and one for the dashboard: headless too, so that runs compare.
    cpu_threads = settings.threads or max(1, cores - len(devices))
    rounds = []
    # Repeats go round the whole list, so that they also sample how the machine changes over time.
    for number, (repeat, choice) in enumerate(itertools.product(range(settings.repeat), choices)):
        workload = choice.workload
        jobs = [
            Job(
                workload=workload.name,
                device=device,
                settings=settings,
                budget=SWEEP_BUDGET if workload.sweep else CPU_BUDGET if device == "cpu" else GPU_BUDGET,
                origin=origin,
                threads=cpu_threads if device == "cpu" else settings.threads,
                by_name=choice.by_name,
                fit_step_s=_CPU_FIT_STEP_S if choice.fits_cpu and device == "cpu" else None,
            )
            for device in devices
        ]
        results = [
            Result(
                workload=workload.name,
                device=device,
                unit=workload.unit,
                isolation=settings.isolation,
                repeat=repeat,
                launch_bound=workload.launch_bound and device != "cpu",
            )
            for device in devices
        ]
        expected_s = max(expected_seconds(settings, job.budget) for job in jobs)
        rounds.append(
            Round(
                jobs=dict(enumerate(jobs, number * len(devices))),
                results=results,
                sweep=workload.sweep,
                is_users=workload.builder == user.BUILDER,
                expected_s=expected_s + (0 if workload.sweep else _START_UP_S),
            )
        )
    return rounds
