"""A roofline's frame and roof on logarithmic axes, and marks within it."""

import math
from typing import NamedTuple

from hwtui.tui import palette
from hwtui.tui.canvas import Canvas
from hwtui.tui.charts import axes
from hwtui.tui.charts.axes import GUTTER, Scale, Ticks
from hwtui.tui.charts.plot import DOTS_ACROSS, Plot, Series, draw_plot
from hwtui.tui.palette import Ink, ink

# Axes end on half decades, so that the frame stays still as points arrive.
_STEPS_PER_DECADE = 2
_COLUMNS_PER_TICK, _ROWS_PER_TICK = 6, 2


class Point(NamedTuple):
    flops_per_byte: float
    gflops: float


class Roof(NamedTuple):
    gflops: float
    gbps: float

    @property
    def ridge(self) -> Point:
        """Where memory stops being the limit."""
        return Point(self.gflops / self.gbps, self.gflops)

    def over(self, flops_per_byte: float) -> float:
        return min(self.gflops, self.gbps * flops_per_byte)


class Decades(Scale):
    """A scale of powers of ten."""

    @classmethod
    def around(cls, values: list[float]) -> "Decades":
        low = math.floor(math.log10(min(values)) * _STEPS_PER_DECADE) / _STEPS_PER_DECADE
        high = math.ceil(math.log10(max(values) * 1.1) * _STEPS_PER_DECADE) / _STEPS_PER_DECADE
        return cls(min(low, high - 1), high)  # a decade at least, so that it holds a tick

    def ticks(self, rows: int, cells_per_tick: int = _ROWS_PER_TICK) -> Ticks:
        every = math.ceil((self.high - self.low) * cells_per_tick / rows)
        powers = range(math.ceil(self.low), math.floor(self.high) + 1, every)
        return tuple((self.level(power, rows), _label(power)) for power in powers)


class LogPlot:
    """From the canvas's top it takes a line for the caption, `rows` lines, and two for the lower axis."""

    def __init__(self, canvas: Canvas, rows: int, points: list[Point], roof: Roof | None) -> None:
        self._canvas, self._roof = canvas, roof
        self._rows, self._columns = rows, canvas.width - GUTTER
        framed = [*points, roof.ridge] if roof else points
        self._x = Decades.around([point.flops_per_byte for point in framed])
        self._y = Decades.around([point.gflops for point in framed])

    def draw_frame(self, caption: list[tuple[str, Ink]]) -> None:
        canvas, rows = self._canvas, self._rows
        draw_plot(
            canvas, Plot(caption, self._y, [self._roof_line(self._roof)] if self._roof else []), 0, rows
        )
        x_ticks = self._x.ticks(self._columns, _COLUMNS_PER_TICK)
        *_, axis, labels = axes.frame(self._columns, rows, self._y.ticks(rows), x_ticks)
        canvas.write(0, rows + 1, axis, ink(palette.FAINT))
        canvas.write(0, rows + 2, labels, ink(palette.QUIET))

    def mark(self, point: Point, mark: str, pen: Ink) -> None:
        column = self._x.level(math.log10(point.flops_per_byte), self._columns)
        row = self._y.level(math.log10(point.gflops), self._rows)
        self._canvas.write(GUTTER + column, self._rows - row, mark, pen)

    def _roof_line(self, roof: Roof) -> Series:
        dots = self._columns * DOTS_ACROSS
        heights = (
            math.log10(roof.over(10 ** (self._x.low + (dot + 0.5) / dots * (self._x.high - self._x.low))))
            for dot in range(dots)
        )
        ranges = {dot: (height, height) for dot, height in enumerate(heights) if height >= self._y.low}
        return Series(ranges, palette.YELLOW)


def _label(power: int) -> str:
    return f"{10 ** (power % 3)}{'kM'[power // 3 - 1]}" if 3 <= power < 9 else axes.short(10.0**power)
