"""The distribution of a result's measured steps."""

from bisect import bisect_left

from hwtui.session.record import Result
from hwtui.session.wording import figure
from hwtui.tui import palette
from hwtui.tui.canvas import Painted
from hwtui.tui.charts import axes
from hwtui.tui.palette import ink

_MOST_BINS = 40


class Histogram(Painted):
    BORDER_TITLE = "Distribution of step times, ms"
    _drawn: object = None

    def draw(self, result: Result) -> None:
        if (result.steps, self.size) == self._drawn:
            return
        self._drawn, canvas = (result.steps, self.size), self.blank()
        # Thinned steps are extremes only, which would misshape it.
        steps_ms = result.step_ms[bisect_left(result.step_end_s, result.thinned_until_s or -1e10) :]
        if len(set(steps_ms)) < 2 or canvas.width < 20 or canvas.height < 4:
            canvas.write(1, 0, "Too few measured steps.", ink(palette.QUIET))
        else:
            for y, line in enumerate(_lines(steps_ms, canvas.width - 1, canvas.height)):
                canvas.write(0, y, line, ink(palette.QUIET))
                for x in (x for x, char in enumerate(line) if char == "█"):
                    canvas.inks[y][x] = ink(palette.GREEN)
        self.show(canvas)


def _lines(steps_ms: list[float], width: int, height: int) -> list[str]:
    bins = min(_MOST_BINS, (width - axes.GUTTER) // 2, max(len(steps_ms) // 2, 5))
    scale, counts = axes.Scale(min(steps_ms), max(steps_ms)), [0] * bins
    for ms in steps_ms:
        counts[scale.level(ms, bins)] += 1
    plot = axes.figure(width, height)
    filled = [index for index, count in enumerate(counts) if count]
    plot.axes(False, axis="x", side="upper")
    plot.axes(False, axis="y", side="right")
    for index in filled:
        plot.draw(plot.rectangle((index + 0.05, index + 0.95), (0, counts[index]), marker="█"))
    shares = (0, 0.5, 1) if width < 70 else (0, 0.25, 0.5, 0.75, 1)
    labels = [figure(scale.low + share * (scale.high - scale.low)) for share in shares]
    plot.ruler("x").lim(0, bins)
    plot.ruler("x").ticks([share * bins for share in shares], labels)
    plot.ruler("y").lim(0, max(counts))
    plot.ruler("y").ticks([0, max(counts)], ["0", str(max(counts))])
    lines: list[str] = plot.build().string(True).splitlines()
    return lines
