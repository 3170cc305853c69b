"""Kills hwtui at random moments, then checks what the journal kept and that no process is left.

python benchmarks/crash_kills.py [--kills 50]
"""

import argparse
import os
import random
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil

import hwtui
from hwtui.session.errors import InputError

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support import Terminal, alive, own, start

ARGUMENTS = ["run", own("starts_a_child"), "fp32", own("naps"), "memory", "--seconds", 1, "--repeat", 9]
MARK = "HWTUI_CRASH_KILLS"


def left_over():
    """Found by their environment, since an orphan is no longer anyone's child."""
    processes = psutil.process_iter(["environ"])
    return alive([p for p in processes if (p.info["environ"] or {}).get(MARK) == str(os.getpid())])


def kill_after(folder, seconds, with_dashboard):
    marked, deadline = {MARK: str(os.getpid())}, time.monotonic() + seconds
    if with_dashboard:
        with Terminal(folder, *ARGUMENTS, env=marked) as terminal:
            while time.monotonic() < deadline:
                terminal.read(0.01, draw=False)
            return time.time()
    process = start(folder, *ARGUMENTS, env=marked)
    time.sleep(seconds)
    process.kill()
    killed = time.time()
    process.communicate()
    return killed


def main(kills):
    moments, lost_s, survivors, too_early = random.Random(0), [], 0, []
    for kill in range(kills):
        seconds = moments.uniform(0.3, 9)
        with tempfile.TemporaryDirectory() as folder:
            killed = kill_after(folder, seconds, with_dashboard=kill % 2)
            time.sleep(0.5)
            survivors += len(left_over())
            try:
                session = hwtui.load(*Path(folder).glob("*.journal")).session
            except InputError:
                too_early.append(seconds)
                continue
            assert (session.verdict, session.ending) == ("unknown", "unfinished")
            lost_s.append(
                killed - datetime.fromisoformat(session.started_at).timestamp() - session.duration_s
            )
    print(
        f"{kills} kills: {survivors} processes left, {len(lost_s)} journals opened,"
        f" at most {max(lost_s):.2f} s lost"
    )
    if too_early:
        print(f"{len(too_early)} came before the journal was begun, the latest at {max(too_early):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=50)
    main(parser.parse_args().kills)
