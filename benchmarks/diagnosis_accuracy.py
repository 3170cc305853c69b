"""Prints how the diagnosis does on real logs, whole and mutilated, and what it costs.

    python benchmarks/diagnosis_accuracy.py [DATA]

DATA holds `traces/` and `recorded/`; the default is ../shared/data.
"""

import csv
import math
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from hwtui.analysis.diagnosis import Diagnosis
from hwtui.readers.load import read_session
from hwtui.session.record import Device, Finding, Limits, Result, SensorLog, Session, new_session

HEALTHY_LABELS = {"none", "idle", "power-cap"}
# These say that a test was too short or that the host was the limit, not that hardware is at fault.
NO_CLAIM = {"still-heating", "host-bound"}
ONSET_WITHIN_S = 2.0
HEADERLESS_COLUMNS = "timestamp,memory.used,power.draw,clocks.sm,utilization.gpu"


@dataclass
class Case:
    """One device in one log, with its label."""

    name: str
    session: Session
    device: str
    label: str
    onset_s: float | None
    basis: str
    findings: list[Finding]

    @property
    def found(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.kind == self.label), None)

    @property
    def onset_error_s(self) -> float | None:
        if self.found is None or self.found.onset_s is None or self.onset_s is None:
            return None
        return abs(self.found.onset_s - self.onset_s)

    @property
    def false_alarms(self) -> list[Finding]:
        return [finding for finding in alarms(self.findings) if finding.kind != self.label]


def diagnose(session: Session) -> list[Finding]:
    diagnosis = Diagnosis(session)
    diagnosis.advance(math.inf)
    return diagnosis.findings()


def alarms(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity != "info" and finding.kind not in NO_CLAIM]


def _table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def _case(
    name: str, session: Session, device: str, label: str, row: dict[str, str], found: list[Finding]
) -> Case:
    onset_s = float(row["onset_s"]) if row["onset_s"] else None
    own = [finding for finding in found if finding.device == device]
    return Case(name, session, device, label, onset_s, row["basis"], own)


def load_cases(data: Path) -> list[Case]:
    cases = []
    logs: dict[str, tuple[Session, list[Finding]]] = {}
    for row in _table(data / "traces" / "expected.csv"):
        name = row["file"]
        if name not in logs:
            columns = HEADERLESS_COLUMNS if "noheader" in name else None
            session = read_session([data / "traces" / name], columns)
            logs[name] = session, diagnose(session)
        session, found = logs[name]
        cases.append(_case(name, session, f"gpu:{row['device_index']}", row["expected_finding"], row, found))
    for row in _table(data / "recorded" / "index.csv"):
        name = f"{row['machine']}/{row['run']}"
        session = read_session([data / "recorded" / f"{name}.{part}.csv" for part in ("steps", "telemetry")])
        cases.append(_case(name, session, session.devices[0].id, row["cause"], row, diagnose(session)))
    return cases


def healthy_sessions(cases: list[Case]) -> dict[str, Session]:
    faulty = {case.name for case in cases if case.onset_s is not None}
    return {case.name: case.session for case in cases if case.name not in faulty}


def mutilated(session: Session, chance: random.Random) -> Session:
    """A random excerpt at a lower rate, with some columns, the limits and the steps left out at random."""
    length_s = session.duration_s * chance.choice([0.02, 0.1, 0.3, 1])
    start_s = chance.uniform(0, session.duration_s - length_s)
    stride = chance.choice([1, 1, 2, 5, 30])
    channels = sorted({channel for log in session.sensors for channel in log.columns})
    share = chance.choice([1, 0.8, 0.5])
    kept = {channel for channel in channels if chance.random() < share}
    logs = []
    for log in session.sensors:
        rows = [row for row, t_s in enumerate(log.t_s) if start_s <= t_s <= start_s + length_s][::stride]
        columns = {name: [log.columns[name][row] for row in rows] for name in kept & log.columns.keys()}
        logs.append(SensorLog(device=log.device, t_s=[log.t_s[row] for row in rows], columns=columns))
    devices = session.devices
    if chance.random() < 0.3:
        devices = [structs.replace(device, limits=Limits()) for device in devices]
    results = session.results if chance.random() < 0.5 else []
    return structs.replace(session, sensors=logs, devices=devices, results=results)


def alarms_when_mutilated(cases: list[Case], rounds: int) -> Iterator[tuple[str, list[Finding]]]:
    for name, session in healthy_sessions(cases).items():
        for attempt in range(rounds):
            yield (
                f"{name} #{attempt}",
                alarms(diagnose(mutilated(session, random.Random(f"{name}{attempt}")))),
            )


def print_accuracy(cases: list[Case]) -> None:
    faults = [case for case in cases if case.label not in HEALTHY_LABELS]
    print(f"{'log':48}{'label':15}{'basis':13}{'found':7}onset error")
    for case in faults:
        error = "" if case.onset_error_s is None else f"{case.onset_error_s:.1f} s"
        severity = case.found.severity if case.found else "MISSED"
        print(f"{case.name:48}{case.label:15}{case.basis:13}{severity:7}{error}")
    print(f"\nFound {sum(case.found is not None for case in faults)} of {len(faults)} faults and causes.")
    wrong = [(case.name, case.false_alarms) for case in cases if case.false_alarms]
    print(f"False alarms on {len(wrong)} of {len(cases)} devices ({len(cases) - len(faults)} healthy).")
    variants = list(alarms_when_mutilated(cases, rounds=100))
    wrong_variants = [(name, found) for name, found in variants if found]
    print(f"False alarms on {len(wrong_variants)} of {len(variants)} mutilated copies of the healthy logs.")
    for name, found in wrong + wrong_variants:
        print(f"  {name}: {found[0].message}")


def made_up_session(gpus: int, rows: int, interval_s: float, step_s: float | None = None) -> Session:
    """GPUs at their power cap, with every reading that a live NVIDIA card gives."""
    chance = random.Random(0)
    session = new_session("soak" if step_s else "import")
    steady = {
        "power_limit_w": 700,
        "util_pct": 100,
        "throttle": 1,
        "processes": 1,
        "mem_temp_c": 70,
        "pcie_gen": 5,
        "pcie_width": 16,
        "links_up": 18,
        "links_down": 0,
        "link_errors": 0,
        "pcie_replays": 0,
        "thermal_s": 0,
        "power_brake_s": 0,
        "ecc_corrected": 0,
        "ecc_uncorrected": 0,
        "remap_pending": 0,
        "temp_margin_c": 20,
    }
    noisy = {"clock_mhz": (1400, 1500), "power_w": (685, 705), "temp_c": (64, 66)}
    columns = {name: [value] * rows for name, value in steady.items()}
    columns |= {name: chance.choices(range(*span), k=rows) for name, span in noisy.items()}
    columns["power_cap_s"] = [row * interval_s for row in range(rows)]
    times = [row * interval_s for row in range(rows)]
    for gpu in range(gpus):
        limits = Limits(clock_mhz=1980, power_default_w=700, temp_c=87, pcie_gen=5, pcie_width=16)
        session.devices.append(Device(id=f"cuda:{gpu}", name="Made up", limits=limits))
        session.sensors.append(SensorLog(device=f"cuda:{gpu}", t_s=times, columns=columns))
        if step_s:
            ends = [step_s * step for step in range(1, int(times[-1] / step_s))]
            result = Result(workload="bf16", device=f"cuda:{gpu}", unit="TFLOP/s", started_s=0)
            result.step_end_s, result.step_ms = ends, [1000 * step_s] * len(ends)
            session.results.append(result)
    return session


def print_cost() -> None:
    print("\nProcessor time, on made-up readings:")
    for gpus, interval_s in ((1, 0.007), (1, 1), (1, 30), (8, 1)):
        session = made_up_session(gpus, 1_000_000 // gpus, interval_s)
        began = time.process_time()
        diagnose(session)
        print(f"  a million rows of {gpus} GPU, {interval_s} s apart: {time.process_time() - began:.2f} s")
    diagnosis = Diagnosis(made_up_session(8, 12 * 3600 * 5, 0.2, step_s=0.05))
    for start_s in (60, 12 * 3600 - 300):
        diagnosis.advance(start_s)
        began = time.process_time()
        for second in range(start_s + 1, start_s + 201):
            diagnosis.advance(second)
            diagnosis.findings()
        each_ms = 1000 * (time.process_time() - began) / 200 / 8
        print(f"  live, 8 GPUs, {start_s / 3600:.1f} hours in: {each_ms:.2f} ms a device-second")


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    print_accuracy(load_cases(Path(sys.argv[1]) if sys.argv[1:] else default))
    print_cost()
