"""One life of the sensor process, as its parent sees it."""

import contextlib
import os
import tempfile

from hwtui.processes import PIPE_BYTES, Helper, enlarge_pipe, signal_name
from hwtui.telemetry.guard import START, TRAIL_BYTES, footprint
from hwtui.telemetry.wire import Failed, Message, Orders, decode, encode

# A busy driver holds its lock for a second or two while it sets up or tears down a context.
HANG_S = 5.0
# Without persistence mode NVML wakes every card as it starts, at a second or more each.
START_HANG_S = 15.0

# The default of 64 KiB would block the process between two reads on a machine with dozens of devices.


class Connection:
    def __init__(self, orders: Orders) -> None:
        with contextlib.ExitStack() as opened:
            self._trail = opened.enter_context(tempfile.TemporaryFile(buffering=0))
            self._trail.write(footprint(""))
            self._pipe, writer = os.pipe()
            opened.callback(os.close, self._pipe)
            try:
                self._helper = Helper(
                    "hwtui.telemetry.service",
                    [encode(orders).decode()],
                    stdin=self._trail.fileno(),
                    stdout=writer,
                )
            finally:
                os.close(writer)
            opened.callback(self._helper.kill)
            self.close = opened.pop_all().close
        _prepare(self._pipe)
        self._unfinished_line = b""
        self._last_words: str | None = None
        self._exit_code: int | None = None
        self._quiet_s = 0.0
        # The call that the process was in when it was last looked at; "" between calls.
        self.call = ""

    def receive(self, waited_s: float) -> list[Message]:
        """Silence adds up from the waits that the caller meant, so a suspended hwtui sees no hang."""
        self._exit_code = self._helper.exit_code()  # first, so that all it wrote before it died is read
        try:
            data = os.read(self._pipe, PIPE_BYTES)
        except BlockingIOError:
            data = b""
        self._trail.seek(0)
        call = self._trail.read(TRAIL_BYTES).decode(errors="replace").strip()
        self._quiet_s = 0.0 if data or call != self.call else self._quiet_s + waited_s
        self.call = call
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        messages = []
        for line in lines:
            with contextlib.suppress(ValueError):  # a library that corrupts memory can garble a line
                messages.append(decode(line))
        self._last_words = next((m.reason for m in messages if isinstance(m, Failed)), self._last_words)
        return messages

    @property
    def retired(self) -> bool:
        """It ended of its own accord, to be started afresh."""
        return self._exit_code == 0 and not self.call

    def fault(self) -> str | None:
        """How it died or that it hangs, as a predicate: "crashed (SIGSEGV)"."""
        if self._exit_code is None:
            starting = not self.call or self.call.endswith(f"/{START}")
            return "hung" if self._quiet_s >= (START_HANG_S if starting else HANG_S) else None
        if self._exit_code >= 0:
            return f"failed ({self._last_words or f'exit code {self._exit_code}'})"
        return f"crashed ({signal_name(-self._exit_code)})"


def _prepare(pipe: int) -> None:
    # Windows before Python 3.12 has only blocking pipes, which cost the watchdog and nothing else.
    with contextlib.suppress(OSError, AttributeError):
        os.set_blocking(pipe, False)
    enlarge_pipe(pipe)
