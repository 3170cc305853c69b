"""The kernel rows and their suites. Readable without torch."""

from hwtui.workloads.spec import Suite, Workload

_MATMUL = "hwtui.workloads.kernels.matmul:build"

WORKLOADS = [
    Workload("fp32", "Square matmul in strict float32", "TFLOP/s", _MATMUL, precision="fp32"),
    Workload("tf32", "Square matmul in TensorFloat-32", "TFLOP/s", _MATMUL, precision="tf32"),
    Workload("fp16", "Square matmul in float16", "TFLOP/s", _MATMUL, precision="fp16"),
    Workload("bf16", "Square matmul in bfloat16", "TFLOP/s", _MATMUL, precision="bf16"),
    Workload(
        "memory", "Copy bandwidth of the device's memory", "GB/s", "hwtui.workloads.kernels.memory:build"
    ),
    Workload(
        "soak",
        "Square matmul in the device's hottest precision",
        "TFLOP/s",
        _MATMUL,
        precision="bf16",
        precision_fallbacks=("fp16", "fp32"),
        any_precision=True,
    ),
]

SUITES: dict[str, Suite] = {}

# This family's part of the suite `check`.
IN_CHECK = ("fp32", "tf32", "fp16", "bf16", "memory")


def with_own_shape(name: str) -> Workload | None:
    """The workload for a name that spells out a shape. Raises LookupError if it is spelt wrongly."""
    return None
