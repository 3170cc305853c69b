"""--fit, on a CPU that is made to look short of memory."""

import pytest

from hwtui.runner import backend, preparation
from hwtui.runner.pacing import CPU_BUDGET
from hwtui.runner.protocol import Job
from hwtui.session.record import Settings
from hwtui.workloads.spec import Task, TooLarge


def prepare(**settings):
    job = Job(workload="resnet18", device="cpu", settings=Settings(**settings), budget=CPU_BUDGET, origin=0)
    return preparation.prepare(job, backend.backend_for("cpu"))[1]


def runs_out_above(largest):
    def build(workload, setup):
        def step():
            if setup.batch_size > largest:
                raise RuntimeError("CUDA out of memory")

        return Task(step, work=setup.batch_size)

    return build


def test_a_model_that_is_too_large_is_skipped_unless_it_may_be_halved(monkeypatch):
    monkeypatch.setattr(backend.CpuBackend, "free_bytes", lambda _: 750 * 2**20)
    with pytest.raises(TooLarge, match="is free"):
        prepare()
    fitted = prepare(fit=True)
    assert (fitted.batch_size in (1, 2, 4, 8), fitted.comparable, fitted.work_per_step) == (
        True,
        False,
        fitted.batch_size,
    )


def test_running_out_in_a_step_halves_the_batch_until_it_runs(monkeypatch):
    monkeypatch.setattr(preparation, "_build", runs_out_above(5))
    fitted = prepare(fit=True)
    assert (fitted.batch_size, fitted.notes) == (
        4,
        ["batch halved from 16 to 4 to fit the memory: not comparable"],
    )
    monkeypatch.setattr(preparation, "_build", runs_out_above(0))
    with pytest.raises(RuntimeError, match="out of memory"):
        prepare(fit=True)
