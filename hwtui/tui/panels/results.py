"""The chosen device's results, a row each."""

from hwtui.report import phrases
from hwtui.session.wording import brief, percent
from hwtui.tui import palette
from hwtui.tui.table import Cell, Column, Table
from hwtui.tui.view import View

_COLUMNS = (
    Column("workload", 14, numeric=False, grows=True),
    Column("perf", 6),
    Column("", 9, numeric=False, expendable=1),
    Column("std%", 5, expendable=2),
    Column("sem%", 5, expendable=3),
    Column("state", 10, numeric=False),
)


class ResultsTable(Table):
    BORDER_TITLE = "Results"

    def draw_view(self, view: View) -> None:
        results = view.results()

        def row(index: int) -> list[Cell]:
            result = results[index]
            state = phrases.result_state(result, live=view.live)
            colour = palette.TEXT if result.steps or result.running else palette.QUIET
            word = (
                "stopped"
                if state.word == "interrupted"
                else "running"
                if state.word == "measuring"
                else state.word
            )
            return [
                (phrases.result_label(result), colour),
                (brief(result.perf), colour),
                (result.unit if result.perf is not None else "", palette.QUIET),
                (percent(result.std_pct), colour),
                (percent(result.sem_pct), colour),
                (f"{palette.SIGNS[state.tone]} {word}", palette.TONES[state.tone]),
            ]

        if view.chosen_row is None:
            self.cursor = view.row() or 0
        self.draw(_COLUMNS, len(results), row)
