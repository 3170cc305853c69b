"""Recognises that torchrun or Slurm's srun started this hwtui as one node of several."""

import re
from collections.abc import Mapping

from hwtui.runner.protocol import Launch
from hwtui.session.errors import InputError

# Without MASTER_PORT every node derives the same port from the job, clear of the ephemeral range.
_FIRST_SLURM_PORT, _SLURM_PORTS = 20_000, 10_000


def find_launch(environ: Mapping[str, str]) -> Launch | None:
    try:
        if "TORCHELASTIC_RUN_ID" in environ:
            return _from_torchrun(environ)
        return _from_srun(environ) if "SLURM_STEP_NUM_TASKS" in environ else None
    except (KeyError, ValueError) as error:
        raise InputError(f"the launcher's environment is incomplete or garbled: {error}") from None


def _from_torchrun(environ: Mapping[str, str]) -> Launch | None:
    if int(environ.get("LOCAL_WORLD_SIZE", "1")) > 1:
        raise InputError(
            "start one hwtui a node, with --nproc-per-node 1: it uses all of the node's GPUs itself"
        )
    node, nodes = int(environ["RANK"]), int(environ["WORLD_SIZE"])
    if nodes == 1:
        return None
    return Launch(
        node=node,
        nodes=nodes,
        host=environ["MASTER_ADDR"],
        port=int(environ["MASTER_PORT"]),
        hosts_store=node == 0 and environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True",
        attempt=environ.get("TORCHELASTIC_RESTART_COUNT", "0"),
    )


def _from_srun(environ: Mapping[str, str]) -> Launch | None:
    node, nodes = int(environ["SLURM_PROCID"]), int(environ["SLURM_STEP_NUM_TASKS"])
    if nodes == 1:
        return None
    if nodes > int(environ.get("SLURM_STEP_NUM_NODES", nodes)):
        raise InputError(
            "start one hwtui a node, with --ntasks-per-node 1: it uses all of the node's GPUs itself"
        )
    step = environ.get("SLURM_STEP_ID", "0")
    port = _FIRST_SLURM_PORT + (int(environ["SLURM_JOB_ID"]) * 31 + int(step)) % _SLURM_PORTS
    return Launch(
        node=node,
        nodes=nodes,
        host=environ.get("MASTER_ADDR") or first_host(environ["SLURM_STEP_NODELIST"]),
        port=int(environ.get("MASTER_PORT", port)),
        hosts_store=node == 0,
        attempt=step,
    )


def first_host(node_list: str) -> str:
    """The first name in Slurm's compressed notation: "gpu[07-09,12],login1" gives "gpu07"."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", node_list).partition(",")[0]
