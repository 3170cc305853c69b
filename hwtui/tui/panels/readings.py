"""Every sensor that the chosen device has, as a number."""

from hwtui.report.phrases import reading
from hwtui.session.channels import CHANNELS
from hwtui.tui import palette
from hwtui.tui.canvas import Painted
from hwtui.tui.charts.sensor_plots import value_at
from hwtui.tui.palette import ink
from hwtui.tui.view import View

# Totals since the driver was loaded, which say nothing by themselves.
_RUNNING_TOTALS = {"energy_j", "power_cap_s", "thermal_s", "power_brake_s"}
_LEAST_COLUMN_WIDTH = 30


class ReadingsPanel(Painted):
    BORDER_TITLE = "Sensors"

    def draw(self, view: View) -> None:
        canvas, log, at_s = self.blank(), view.session.sensor_log(view.device.id), view.reading_time()
        values = {name: value_at(log, name, at_s) for name in CHANNELS if name not in _RUNNING_TOTALS}
        shown = [
            name
            for name, value in values.items()
            if value is not None and (value or name != "throttle_unknown")
        ]
        across = max(canvas.width // _LEAST_COLUMN_WIDTH, 1) if len(shown) > canvas.height else 1
        down, width = max(min(-(-len(shown) // across), canvas.height), 1), canvas.width // across
        for number, name in enumerate(shown[: across * down]):
            x, y = number // down * width, number % down
            start = canvas.write_right(x + width - 1, y, reading(name, values[name])[: width - 10], ink())
            canvas.write(x + 1, y, CHANNELS[name].label, ink(palette.QUIET), start - x - 2)
        if not shown:
            canvas.write(1, 0, "No readings.", ink(palette.QUIET))
        self.show(canvas)
