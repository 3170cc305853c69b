"""The footer: the screen's keys, each of which also takes a click.

Textual's Footer mounts a widget for each key whenever the screen changes, which was a quarter of the time
from a key to the page that it opens.
"""

from textual import events
from textual.binding import Binding

from hwtui.tui import palette
from hwtui.tui.canvas import Painted
from hwtui.tui.palette import ink


class KeyBar(Painted):
    def __init__(self) -> None:
        super().__init__()
        # Where each entry ends, and its key.
        self._ends: dict[int, str] = {}

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.draw())

    def on_resize(self) -> None:
        self.draw()

    def draw(self) -> None:
        entries: dict[str, tuple[str, Binding]] = {}
        for _, binding, *_ in self.screen.active_bindings.values():
            if binding.show:
                entries.setdefault(binding.action, (self.app.get_key_display(binding), binding))
        canvas, x, self._ends = self.blank(palette.BAR), 1, {}
        needed = sum(len(f"{key} {binding.description}  ") for key, binding in entries.values())
        gap = "  " if needed <= canvas.width else " "
        for key, binding in entries.values():
            x = canvas.write(x, 0, key, ink(palette.CYAN, palette.BAR, bold=True))
            x = canvas.write(x, 0, f" {binding.description}{gap}", ink(on=palette.BAR))
            self._ends.setdefault(x, binding.key)
        self.show(canvas)

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._ends.items() if event.x < end), None):
            self.app.simulate_key(key)
