"""A live sitting from the command line: start it, show it, then report and give the exit code."""

from datetime import datetime

from msgspec import structs

from hwtui.analysis.verdict import exit_code
from hwtui.cli.signals import Interrupts
from hwtui.cli.terminal import Terminal
from hwtui.runner.destination import Destination
from hwtui.runner.live import LiveRun
from hwtui.runner.output_log import OutputLog
from hwtui.runner.plan import parse_devices
from hwtui.runner.series import RunSeries
from hwtui.session import store
from hwtui.session.errors import InputError
from hwtui.session.record import Origin, Settings
from hwtui.session.wording import printable
from hwtui.workloads.catalogue import Choice, choose

_UNSAVED_EXIT = 2


def sit(origin: Origin, settings: Settings, out: str | None, *, headless: bool, stay: bool) -> int:
    terminal = Terminal()
    parse_devices(settings.device)
    choices = _choose(settings.what)
    destination = Destination(out, datetime.now())
    headless = headless or destination.to_stdout or not terminal.interactive
    own_output = OutputLog() if settings.isolation == "thread" else None

    def another(what: list[str]) -> LiveRun:
        return LiveRun(
            origin if what == settings.what else "run",
            structs.replace(
                settings,
                what=what,
                seconds=settings.seconds if origin == "run" or what == settings.what else None,
            ),
            _choose(what),
            Destination(out, datetime.now(), replace=False),
            own_output,
        )

    first = LiveRun(origin, settings, choices, destination, own_output)
    series = RunSeries(first, another, stay=stay and not headless)
    interrupts = Interrupts(lambda: series.end("signal"))
    interrupts.install()
    if own_output is not None:
        terminal.divert_everyone_else(own_output.writer)
    try:
        if headless:
            from hwtui.cli.headless import follow

            follow(series, terminal)
        else:
            _show_dashboard(series, interrupts)
    finally:
        terminal.reclaim_stderr()
    saved = [_hand_over(run, terminal) for run in series.runs if run.error is None]
    if error := series.current.error or series.error:
        raise error
    return interrupts.exit_code(
        exit_code(series.current.session.verdict, strict=settings.strict) if all(saved) else _UNSAVED_EXIT
    )


def _choose(what: list[str]) -> list[Choice]:
    try:
        return choose(what)
    except LookupError as error:
        raise InputError(str(error)) from None


def _show_dashboard(series: RunSeries, interrupts: Interrupts) -> None:
    from hwtui.tui.app import HwtuiApp
    from hwtui.tui.screens.live import LiveScreen

    try:
        HwtuiApp(lambda: LiveScreen(series), interrupts.handle).run()
    finally:
        series.end("quit")
        series.execute()  # waits for the session to be saved


def _hand_over(run: LiveRun, terminal: Terminal) -> bool:
    """Prints the run's report and where its session is. False if the session could be kept nowhere."""
    destination = run.destination
    on_stderr = destination.to_stdout
    terminal.write(
        "\n" * on_stderr + terminal.layout(on_stderr=on_stderr).report(run.session), on_stderr=on_stderr
    )
    if destination.to_stdout and (terminal.write(store.encode(run.session)) or run.export()):
        destination.remove_journal()
    for notice in destination.notices:
        terminal.say(f"hwtui: {notice}")
    if destination.saved is not None:
        terminal.write(f"Session saved to {printable(str(destination.saved))}\n", on_stderr=on_stderr)
    elif not destination.to_stdout:
        terminal.say("hwtui: no folder would take the session, so here it is:")
        terminal.write(store.encode(run.session))
    return destination.saved is not None or destination.to_stdout
