"""A one-thread workload of many tiny operators: the kind that a busy dashboard disturbs most.

Run as a script, it times that workload in a bare loop for the given seconds and prints the step times.
"""

import json
import sys
import time

import torch


def step_on(device):
    torch.set_num_threads(1)
    values = torch.randn(32, 32, device=device)

    def step():
        for _ in range(1000):
            (values * 1.5).relu_()

    return step


def bare_loop(seconds):
    step, steps_ms = step_on(torch.device("cpu")), []
    for _ in range(50):
        step()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        start = time.perf_counter_ns()
        step()
        steps_ms.append((time.perf_counter_ns() - start) / 1e6)
    return steps_ms


if __name__ == "__main__":
    print(json.dumps(bare_loop(float(sys.argv[1]))))
