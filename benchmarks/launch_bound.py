"""A one-thread workload of many tiny operators: the kind that a busy dashboard disturbs most.

Run as a script, it times that workload in a bare loop until SIGTERM, and prints the step times.
"""

import json
import os
import signal
import time

import torch


def step_on(device):
    torch.set_num_threads(1)
    # Cores differ in speed, above all virtual ones, so both sides of a comparison get the same.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    values = torch.randn(32, 32, device=device)

    def step():
        for _ in range(1000):
            (values * 1.5).relu_()

    return step


def bare_loop():
    step, steps_ms, ended = step_on(torch.device("cpu")), [], []
    signal.signal(signal.SIGTERM, lambda *_: ended.append(True))
    for _ in range(50):
        step()
    print("warm", flush=True)
    while not ended:
        start = time.perf_counter_ns()
        step()
        steps_ms.append((time.perf_counter_ns() - start) / 1e6)
    return steps_ms


if __name__ == "__main__":
    print(json.dumps(bare_loop()))
