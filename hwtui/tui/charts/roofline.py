"""The live roofline chart."""

from hwtui.tui.canvas import Painted
from hwtui.tui.view import View


class RooflineChart(Painted):
    @staticmethod
    def applies(view: View) -> bool:
        return False

    def draw(self, view: View) -> None:
        self.show(self.blank())
