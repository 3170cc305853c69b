"""Files that version 1 really wrote. Every later release must open them whole: never change one."""

import gzip
import json
from pathlib import Path

import pytest

import hwtui
from hwtui.readers.load import read_session
from hwtui.session import store

FOLDER = Path(__file__).parents[1] / "data" / "sessions"
SESSIONS = sorted(FOLDER.glob("*.json.gz"))


def assert_holds(now, then, path=""):
    """Later releases may add fields, but every stored one must come back."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), path
        for new, old in zip(now, then, strict=True):
            assert_holds(new, old, path)
    else:
        assert now == then, path


def test_they_are_all_there():
    assert len(SESSIONS) >= 5


@pytest.mark.parametrize("path", SESSIONS, ids=lambda path: path.name)
def test_every_stored_value_is_read(path):
    stored = json.loads(gzip.decompress(path.read_bytes()))
    assert_holds(json.loads(store.encode(read_session([path]))), stored)
    judged = hwtui.load(path)
    assert [result.perf for result in judged.session.results] == pytest.approx(
        [r["perf"] for r in stored["results"]]
    )
    assert "Verdict" in judged.report()


def test_the_journal_of_a_killed_run_gives_every_step():
    path = FOLDER / "v1-cpu-killed.journal.gz"
    events = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()[1:]]
    steps_ms = [
        ms for event in events if event["type"] == "Stepped" and not event["warmup"] for ms in event["ms"]
    ]
    run = hwtui.load(path)
    assert (run.verdict, run.session.results[0].step_ms) == ("unknown", steps_ms)
    assert len(steps_ms) > 50 and run.session.sensors
