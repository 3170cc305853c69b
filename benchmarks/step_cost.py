"""Whether watching changes the result: steps under the live dashboard against a bare loop's.

    python benchmarks/step_cost.py [--rounds 12]

Each round starts both afresh, the real program in a 160x48 pseudo-terminal. They then take half-second
turns, the other one stopped with all its processes, so that a noisy machine slows both alike.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise

import psutil
from dashboard_cost import SIZE, TRUE_COLOUR, WORKLOAD, WORKLOAD_FILE, drain, wait_for_bytes, with_interval

from tests.support import Terminal, descendants, saved

TURN_S, TURNS = 0.5, 16


def take_turns(terminal, watched, bare):
    for turn in range(2 * TURNS + 1):
        running, resting = (watched, bare) if turn % 2 else (bare, watched)
        for process in resting:
            process.suspend()
        for process in running:
            process.resume()
        drain(terminal, TURN_S)
    for process in watched:
        process.resume()


def within_turns(steps_ms):
    """A step that was stopped part-way marks the start of a turn, and is left out."""
    stopped = [index for index, ms in enumerate(steps_ms) if ms > 0.8 * TURN_S * 1e3]
    return [ms for start, stop in pairwise(stopped) for ms in steps_ms[start + 1 : stop]]


def one_round():
    arguments = ["run", WORKLOAD, "--seconds", 600, "--warmup", 50, "--threads", 1]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([sys.executable, WORKLOAD_FILE], stdout=subprocess.PIPE) as bare,
        Terminal(folder, *arguments, size=SIZE, env=TRUE_COLOUR) as terminal,
    ):
        try:
            bare.stdout.readline()
            wait_for_bytes(terminal, b"med")
            main = terminal.process.pid
            take_turns(terminal, [psutil.Process(main), *descendants(main)], [psutil.Process(bare.pid)])
            bare.terminate()
            bare_ms = json.loads(bare.stdout.read())
        finally:
            bare.kill()
        terminal.press("q")
        drain(terminal, 60)
        return within_turns(bare_ms), within_turns(saved(folder)["results"][0]["step_ms"])


def std_pct(steps_ms):
    return 100 * statistics.pstdev(steps_ms) / statistics.fmean(steps_ms)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=12)
    count = parser.parse_args().rounds
    # Blocked, it still continues a process, but Textual does not take it for a return from Ctrl-Z.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCONT})
    rounds = [one_round() for _ in range(count)]
    ratios = [statistics.fmean(watched) / statistics.fmean(bare) for bare, watched in rounds]
    print(f"mean step, dashboard / bare loop: {with_interval(ratios)}; target 1.02")
    print(f"std%, bare loop: {with_interval([std_pct(bare) for bare, _ in rounds], 1)}")
    differences = [std_pct(watched) - std_pct(bare) for bare, watched in rounds]
    print(f"std%, dashboard - bare loop: {with_interval(differences, 1)}")


if __name__ == "__main__":
    main()
