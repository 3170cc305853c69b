"""Turns Ctrl-C, SIGTERM and a hang-up into an orderly end."""

import signal
from collections.abc import Callable


class Interrupts:
    def __init__(self, on_signal: Callable[[], object]) -> None:
        """`on_signal` runs inside the handler, so it must take no lock."""
        self.received: int | None = None
        self._on_signal = on_signal

    def install(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
            number = getattr(signal, name, None)
            # nohup asks for the run to go on through a hang-up by ignoring it.
            if number is not None and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
                signal.signal(number, self.handle)

    def handle(self, number: int = signal.SIGINT, _frame: object = None) -> None:
        self.received = self.received or number
        self._on_signal()

    def exit_code(self, otherwise: int) -> int:
        return 128 + self.received if self.received else otherwise
