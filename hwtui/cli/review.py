"""The commands that look at what was measured earlier: report and replay."""

import time
from pathlib import Path
from typing import Annotated

import typer

from hwtui.cli import options
from hwtui.cli.signals import Interrupts
from hwtui.cli.terminal import Terminal
from hwtui.session import store
from hwtui.session.errors import InputError
from hwtui.session.record import Session

_FORMATS = ("text", "json")
_INPUTS = "A session, a journal, or other tools' logs."


def report(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help=_INPUTS)],
    format_name: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help=f"{', '.join(_FORMATS)}.")
    ] = "text",
    out: options.ReportOut = None,
    columns: options.Columns = None,
    max_std: options.MaxStd = None,
    max_sem: options.MaxSem = None,
    strict: options.Strict = False,
    accept: options.Accept = None,
) -> int:
    """Judge a saved session or a log, and print the report."""
    from hwtui.analysis.verdict import exit_code
    from hwtui.report.text import TextLayout

    options.one_of("--format", format_name, _FORMATS)
    if out is not None and Path(out).resolve() in [path.resolve() for path in paths]:
        raise InputError(f"--out {out} is also an input, and would be overwritten: name another file")
    session = _load(paths, columns, accept, max_std, max_sem)
    terminal = Terminal()
    layout = terminal.layout() if out is None else TextLayout()
    terminal.deliver(store.encode(session) if format_name == "json" else layout.report(session), out)
    return exit_code(session.verdict, strict=strict)


def replay(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help=f"{_INPUTS} Default: a real H200 recording."),
    ] = None,
    speed: options.Speed = None,
    columns: options.Columns = None,
    accept: options.Accept = None,
    exit_at_end: options.Exit = False,
) -> int:
    """Play a saved session or a log in the dashboard."""
    session = _load(paths or [], columns, accept)
    terminal = Terminal()
    interrupts = Interrupts(lambda: app.call_later(app.exit))
    if terminal.interactive:
        from hwtui.tui.app import HwtuiApp
        from hwtui.tui.player import Player
        from hwtui.tui.screens.replay import ReplayScreen

        app = HwtuiApp(
            lambda: ReplayScreen(Player(session, time.monotonic, speed), exit_at_end=exit_at_end),
            interrupts.handle,
        )
        interrupts.install()
        app.run()
    else:
        terminal.say("hwtui: there is no terminal to play it in, so here is its report.")
    terminal.write(terminal.layout().report(session))
    return interrupts.exit_code(0)


def _load(
    paths: list[Path],
    columns: str | None,
    accept: list[str] | None,
    max_std: float | None = None,
    max_sem: float | None = None,
) -> Session:
    from hwtui.analysis.judge import judge
    from hwtui.readers.demo import demo_session
    from hwtui.readers.load import read_session

    accepted = options.accepted_kinds(accept)
    session = read_session(paths, columns) if paths else demo_session()
    settings = session.settings
    if session.thinned and (max_std or max_sem):
        raise InputError("this session was thinned, so its steps cannot be judged again by other limits")
    settings.accept = list(dict.fromkeys(settings.accept + accepted))
    settings.max_std, settings.max_sem = max_std or settings.max_std, max_sem or settings.max_sem
    judge(session)
    return session
