"""A copy from one buffer of the device's memory to another."""

import torch

from hwtui.workloads.spec import Setup, Task

_MIB = 2**20
# Smaller buffers would measure the cache.
_CACHE_MULTIPLE = 4


def build(setup: Setup) -> Task:
    floor = (256 if setup.device.type == "cpu" else 1024) * _MIB
    wanted = max(floor, _CACHE_MULTIPLE * setup.cache_bytes)
    mebibytes = max(1, min(wanted, setup.free_bytes // 4) // _MIB)
    source = torch.rand(mebibytes * _MIB // 4, device=setup.device)
    target = torch.zeros_like(source)
    moved = 2 * source.nbytes  # each byte is read and written
    in_cache = source.nbytes < _CACHE_MULTIPLE * setup.cache_bytes
    return Task(
        lambda: target.copy_(source),
        work=moved / 1e9,
        bytes=moved,
        shape=f"2 x {mebibytes} MiB",
        notes=["memory is short, so part of the copy may stay in the cache"] if in_cache else [],
        repeat="loop",
    )
