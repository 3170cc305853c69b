"""How long the sweeps take from the command line, and what each row costs beside its steps.

    python benchmarks/kernel_sweeps.py [--device cuda:0] [--suites roofline ops]

The fixed overhead is taken from rows so small that their tensors and calls cost nothing.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

TINY_ROWS = [f"gemm-8x8x{k}" for k in range(1, 101)]
OVERHEAD_LIMIT_MS = 50
# On two CPU cores, and on an H100.
LIMITS_S = {"roofline": (180, 30), "ops": (90, None)}


def run(what: list[str], device: str) -> tuple[float, list[dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "hwtui", "run", *what, "--headless", "--device", device]
        began = time.perf_counter()
        done = subprocess.run([*command, "--out", "run.json"], cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        saved = Path(folder, "run.json")
        if not saved.exists():
            sys.exit(done.stderr)
        return seconds, json.loads(saved.read_text())["results"]


def stepping_ms(result: dict[str, Any]) -> float:
    return float(sum(result["warmup_ms"]) + sum(result["step_ms"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--suites", nargs="*", default=list(LIMITS_S), choices=list(LIMITS_S))
    arguments = parser.parse_args()

    _, rows = run(TINY_ROWS, arguments.device)
    # From the second row on: the first also starts the process.
    overheads = [
        (following["started_s"] - row["started_s"]) * 1e3 - stepping_ms(row)
        for row, following in pairwise(rows[1:])
    ]
    print(
        f"fixed overhead a row: median {statistics.median(overheads):.1f} ms, "
        f"95th percentile {statistics.quantiles(overheads, n=20)[-1]:.1f} ms (limit {OVERHEAD_LIMIT_MS})"
    )
    for suite in arguments.suites:
        seconds, rows = run([suite], arguments.device)
        limit_s = LIMITS_S[suite][arguments.device != "cpu"]
        print(
            f"{suite}: {seconds:.1f} s{f' (limit {limit_s})' if limit_s else ''}, "
            f"{sum(map(stepping_ms, rows)) / 1e3:.1f} s of it in steps; "
            f"{sum(row['status'] == 'ok' for row in rows)} of {len(rows)} rows ran, "
            f"{sum(not row['comparable'] for row in rows)} shrunk, "
            f"{sum(row['stable'] is False for row in rows)} unstable"
        )


if __name__ == "__main__":
    main()
