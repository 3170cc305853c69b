"""The Textual app. It shows one dashboard screen; what quitting means is up to its caller."""

import io
import sys
from collections.abc import Callable
from typing import Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from hwtui.tui import palette
from hwtui.tui.screens.dashboard import DashboardScreen


class _ForgivingFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


class HwtuiApp(App[None]):
    TITLE = "hwtui"
    CSS_PATH = "hwtui.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "interrupt", show=False, priority=True)]

    def __init__(
        self,
        dashboard: Callable[[], DashboardScreen],
        on_interrupt: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__()
        self._dashboard = dashboard
        self._on_interrupt = on_interrupt
        self.register_theme(palette.THEME)
        self.theme = palette.THEME.name

    def show(self) -> None:
        """Like `run`, but outlives its terminal. Textual's own writer would die, and the app would hang."""
        terminal = sys.__stderr__
        assert terminal is not None
        raw = _ForgivingFile(terminal.fileno(), "w", closefd=False)
        sys.__stderr__ = io.TextIOWrapper(io.BufferedWriter(raw, 2**16), terminal.encoding, "replace")  # type: ignore[misc]
        try:
            self.run()
        finally:
            sys.__stderr__ = terminal  # type: ignore[misc]

    def get_default_screen(self) -> DashboardScreen:
        self.dashboard = self._dashboard()
        return self.dashboard

    def action_interrupt(self) -> None:
        """In raw mode Ctrl-C is a key, not a signal."""
        self._on_interrupt()
        self.exit()
