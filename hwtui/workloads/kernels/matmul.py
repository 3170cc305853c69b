"""A square matrix product: the device's peak in one precision."""

import torch

from hwtui.workloads.precision import DTYPES
from hwtui.workloads.spec import Setup, Task

_GPU_SIDE = 8192
_SMALLEST_SIDE = 256


def build(setup: Setup) -> Task:
    dtype = DTYPES[(setup.precision or "fp32").removeprefix("tf32-")]
    side = wanted = _GPU_SIDE if setup.device.type != "cpu" else _cpu_side(setup)
    while side > _SMALLEST_SIDE and 3 * side**2 * dtype.itemsize > setup.free_bytes / 2:
        side //= 2
    # Normal values: zeros switch fewer transistors, and ran a fifth faster at the power limit.
    a, b = (torch.randn(side, side, device=setup.device, dtype=dtype) for _ in range(2))
    product = torch.empty_like(a)
    flops = 2 * side**3
    return Task(
        lambda: torch.mm(a, b, out=product),
        work=flops / 1e12,
        flops=flops,
        shape=f"{side}x{side}x{side}",
        notes=[f"shrunk from {wanted} to {side} a side: memory is short"] if side < wanted else [],
        repeat="loop",
    )


def _cpu_side(setup: Setup) -> int:
    """Tens of milliseconds a product. It goes by threads, not by a timing, so that two runs agree."""
    if setup.emulated and setup.precision != "tf32":
        return _SMALLEST_SIDE  # an emulated 16-bit product is some fifty times slower
    return 1024 if setup.threads < 4 else 2048 if setup.threads < 32 else 4096
