"""Compiles a stand-in library, and writes the script that it plays."""

import functools
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

HERE = Path(__file__).parent
LIBRARY = -1


class Fault(NamedTuple):
    """The status that a call returns in place of an answer."""

    status: int


HANG = Fault(-1)
CRASH = Fault(-2)


class Timeline(dict):
    """Answers by the second from which they hold. Before the first, the call is not supported."""


@functools.cache
def _compiled(source, extra_code, hidden):
    compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        pytest.skip("needs a C compiler to build the stand-in GPU libraries")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "extra.c").write_text(extra_code)
        (folder / "exports").write_text("{ global: *; local: " + "; ".join(("ask", *hidden)) + "; };")
        flags = ["-shared", "-fPIC", "-O1", "-Wl,--version-script=exports", "-o", "library.so"]
        subprocess.run([compiler, *flags, HERE / source, "extra.c"], cwd=folder, check=True)
        return (folder / "library.so").read_bytes()


def build_library(source, target, extra_code="", hidden=()):
    """`hidden` symbols are not exported, as by a library of another version."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # writing into a library that is loaded would crash its process
    target.write_bytes(_compiled(source, extra_code, tuple(hidden)))


def _encode(answer):
    if isinstance(answer, str):
        return answer.encode()
    if isinstance(answer, bytes):
        return answer
    numbers = answer if isinstance(answer, tuple | list) else [answer]
    return b"".join(struct.pack("<Q", round(number) % 2**64) for number in numbers)


def write_script(path, cards, costs_ms):
    """`cards` maps a card's number, or LIBRARY, to its answers. An answer of None is left out."""
    lines = []
    for number, card in sorted(cards.items()):
        for key, answers in sorted(card.items()):
            timeline = answers if isinstance(answers, Timeline) else {0: answers}
            for from_s, answer in sorted(timeline.items()):
                if answer is not None:
                    status, data = (answer.status, b"") if isinstance(answer, Fault) else (0, _encode(answer))
                    lines.append(
                        f"{number} {key} {from_s} {status} {costs_ms.get(key, 0) * 1000} x{data.hex()}\n"
                    )
    path.write_text("".join(lines))
    path.with_name(f"{path.name}.started").unlink(missing_ok=True)
