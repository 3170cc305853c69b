"""Workloads as a user might write them, most of them faulty."""

import argparse
import ctypes
import itertools
import multiprocessing
import os
import subprocess
import sys
import time


def _goes_wrong_at(step_number, fault):
    steps = itertools.count()

    def step():
        time.sleep(0.002)
        if next(steps) == step_number:
            fault()

    return step


def naps(device):
    return lambda: time.sleep(0.005)


def computes(device):
    return lambda: sum(range(200_000))


def reports_process(device):
    print(f"pid {os.getpid()} in {os.getcwd()} on {device}")
    return naps(device)


def raises(device):
    return _goes_wrong_at(7, lambda: 1 / 0)


def segfaults(device):
    return _goes_wrong_at(7, lambda: ctypes.string_at(0))


def hangs(device):
    return _goes_wrong_at(7, lambda: time.sleep(600))


def exits(device):
    return _goes_wrong_at(7, lambda: os._exit(5))


def exhausts_memory(device):
    import torch

    return _goes_wrong_at(7, lambda: torch.empty(2**58, device=device))


def dies_leaving_a_child(device):
    if os.fork() == 0:
        time.sleep(600)
    return segfaults(device)


def floods(device):
    return lambda: (print("x" * 100_000), os.write(2, b"\x1b[31m\xff" * 1000))


def returns_no_step(device):
    return 42


def starts_a_child(device):
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    return naps(device)


def forks(device):
    return _goes_wrong_at(3, os.fork)


def returns_a_coroutine(device):
    async def step():
        time.sleep(1)

    return step


def returns_a_generator(device):
    def step():
        yield time.sleep(1)

    return step


def parses_arguments(device):
    argparse.ArgumentParser().parse_args()
    return naps(device)


def asks(device):
    return _goes_wrong_at(3, input)


def moves_away(device):
    os.chdir(os.pardir)
    return naps(device)


def spawns(device):
    child = multiprocessing.get_context("spawn").Process(target=naps, args=[None])
    child.start()
    child.join()
    assert child.exitcode == 0
    return naps(device)
