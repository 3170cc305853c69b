"""What each precision's name means for tensors and for autocast."""

import torch

from hwtui.workloads.spec import Setup

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

_AUTOCAST_DTYPES = {"fp16": torch.float16, "tf32-fp16": torch.float16, "bf16": torch.bfloat16}


def autocast_dtype(setup: Setup) -> torch.dtype | None:
    return _AUTOCAST_DTYPES.get(setup.precision or "")


def autocast(setup: Setup) -> torch.autocast:
    dtype = autocast_dtype(setup)
    return torch.autocast(setup.device.type, dtype, enabled=dtype is not None)
