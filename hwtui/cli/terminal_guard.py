"""Gives the terminal back when a workload in hwtui's own process takes that process down.

The guard is this file run as a script, with the standard library only, so that it starts quickly.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

# No more mouse, focus, paste, resize or key reports; line wrap, the cursor and the main screen return.
_RESET = b"\x1b[?1000;1003;1015;1006;1004;2004;2048l\x1b[<u\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"
_LAST_WORDS = b"\nhwtui died. `hwtui report NAME.json.journal` shows what it had recorded.\n"


@contextlib.contextmanager
def guarding(terminal: int) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    command = [sys.executable, "-I", "-S", __file__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal, start_new_session=True
    ) as guard:
        assert guard.stdout is not None
        guard.stdout.read(1)  # it has noted the terminal's settings
        try:
            yield
        finally:
            guard.kill()


def _wait_for_a_crash() -> None:
    import termios

    with contextlib.suppress(OSError, termios.error):
        settings = termios.tcgetattr(2)
        os.write(1, b".")
        os.read(0, 1)
        termios.tcsetattr(2, termios.TCSAFLUSH, settings)
        os.write(2, _RESET + _LAST_WORDS)


if __name__ == "__main__":
    _wait_for_a_crash()
