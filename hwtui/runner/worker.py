"""The far side of the pipes: takes jobs and runs them, in a child process or in a thread."""

import contextlib
import faulthandler
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial

from hwtui.processes import take_stdout
from hwtui.runner import protocol
from hwtui.runner.protocol import (
    Command,
    Finished,
    Gather,
    Gathered,
    Job,
    Join,
    Message,
    Probe,
    Probed,
    Ready,
    Signal,
)
from hwtui.workloads.spec import Unsupported, is_out_of_memory

_LONGEST_REASON = 300


def serve(commands: int, messages: int) -> None:
    """Returns, with both descriptors closed, once the supervisor has closed its ends."""
    inbox: queue.SimpleQueue[Command] = queue.SimpleQueue()
    closed = threading.Event()
    threading.Thread(target=_listen, args=(commands, inbox, closed), daemon=True).start()
    send = partial(protocol.send, messages)
    with contextlib.suppress(BrokenPipeError):
        while not closed.is_set():
            command = inbox.get()
            if isinstance(command, Probe):
                send(_probe())
            elif isinstance(command, Job):
                finished = _run(command, inbox, send)
                _flush_output()
                send(finished)
            elif isinstance(command, Join):
                _link_nodes(command, inbox, send)
    os.close(messages)


def _listen(commands: int, inbox: "queue.SimpleQueue[Command]", closed: threading.Event) -> None:
    for lines in protocol.whole_lines(commands):
        for command in protocol.decode_commands(lines):
            inbox.put(command)
    os.close(commands)
    closed.set()
    inbox.put(Signal("stop"))


def _probe() -> Probed:
    try:
        from hwtui.runner.backend import probe
    except Exception as error:
        return Probed(error=f"torch cannot be imported: {_one_line(error)}")
    return probe()


def _link_nodes(join: Join, inbox: "queue.SimpleQueue[Command]", send: Callable[[Message], None]) -> None:
    try:
        from hwtui.runner.distributed.exchange import Exchange

        exchange = Exchange(join.launch, join.timeout_s)
        while isinstance(request := inbox.get(), Gather):
            send(exchange.gather(request, send))
    except Exception as error:
        send(Gathered("", [], _one_line(error)))


def _run(job: Job, inbox: "queue.SimpleQueue[Command]", send: Callable[[Message], None]) -> Finished:
    try:
        from hwtui.runner.backend import backend_for
        from hwtui.runner.distributed.rank import Rank
        from hwtui.runner.measuring import Measurement
        from hwtui.runner.preparation import prepare

        backend = backend_for(job.device)
        rank = job.membership and Rank(job.membership, backend.device, send)
        task, prepared = prepare(job, backend)
        send(Ready(prepared))
        Measurement(job, task, backend, inbox, send, lambda: time.monotonic() - job.origin).run(
            rank.agree if rank else int
        )
        if rank:
            rank.leave()
        del task
        backend.release()
    except Unsupported as reason:
        return Finished("skipped", str(reason))
    except BaseException as error:  # a workload may also call sys.exit
        return Finished("failed", _one_line(error), _encodable(traceback.format_exc()))
    return Finished("ok")


def _one_line(error: BaseException) -> str:
    text = _encodable(str(error)).strip().partition("\n")[0][:_LONGEST_REASON]
    if is_out_of_memory(error):
        return f"out of memory: {text or type(error).__name__}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def serve_as_process(commands: int, messages: int) -> None:
    faulthandler.enable()  # a segfault then leaves its Python stack in the log
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    serve(commands, messages)


def main() -> None:
    """A spawned child, whose pipes are its standard input and output."""
    commands = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve_as_process(commands, take_stdout())
