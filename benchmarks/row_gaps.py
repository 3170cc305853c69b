"""The time from one workload's last step to the next one's first, beside the model's own construction.

python benchmarks/row_gaps.py
"""

import importlib
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch

from hwtui.workloads.catalogue import lookup
from hwtui.workloads.spec import Setup

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import hwtui, saved

ROWS = ["resnet18", "mobilenet_v2-infer", "alexnet", "resnet50-fp32-infer", "whisper"]


def construction_s(name):
    workload = lookup(name)
    module, _, function = workload.builder.partition(":")
    build = getattr(importlib.import_module(module), function)
    setup = Setup(torch.device("cpu"), "fp32", batch_size=1, free_bytes=2**34)
    build(setup, **workload.arguments)  # pays for the imports, as the fork server does
    start = time.perf_counter()
    build(setup, **workload.arguments)
    return time.perf_counter() - start


def main():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--batch-size",
            1,
            "--precision",
            "fp32",
            "--threads",
            1,
            "--warmup",
            0,
            "--steps",
            1,
            "--repeat",
            4,
        ]
        hwtui(folder, "run", *ROWS, *flags)
        results = saved(folder)["results"]
    gaps_s = {name: [] for name in ROWS}
    for before, after in pairwise(results):
        gaps_s[after["workload"]].append(
            after["step_end_s"][0] - after["step_ms"][0] / 1e3 - before["step_end_s"][-1]
        )
    for name, gaps in gaps_s.items():
        gap, own = statistics.median(gaps), construction_s(name)
        print(f"{name:22} gap {gap:.2f} s, construction {own:.2f} s, the rest {gap - own:.2f} s; target 1")


if __name__ == "__main__":
    main()
