"""Where a result stands against the peaks measured in the same session, and which rows those are."""

from typing import Literal

from msgspec import Struct

MATMUL_PEAKS = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8")
MEMORY_PEAK = "memory"
# The first word of the names of a sweep's rows.
ROOFLINE_FAMILIES = ("gemm", "conv", "broadcast")
OPERATOR_FAMILY = "op"


class Placement(Struct, kw_only=True):
    """Part of the stored format. A share is None where its peak was not measured, and may pass 100."""

    gflops: float
    # Only a single kernel has a count of bytes.
    gbps: float | None = None
    # The row whose rate is the compute peak.
    peak: str
    # Of all the devices that took part.
    peak_gflops: float | None = None
    peak_gbps: float | None = None
    compute_pct: float | None = None
    memory_pct: float | None = None
    # The larger share's resource; None unless both are known.
    limited_by: Literal["compute", "memory"] | None = None

    @property
    def roof_pct(self) -> float | None:
        """How near the roof it is: the share of whichever peak limits it."""
        return {"compute": self.compute_pct, "memory": self.memory_pct, None: None}[self.limited_by]


def sweep_family(workload: str) -> str | None:
    """Such as "gemm" for gemm-nn-64x64x2048; None for what is no row of a sweep."""
    family, dash, _ = workload.partition("-")
    is_users = ":" in workload
    return family if dash and not is_users and family in (*ROOFLINE_FAMILIES, OPERATOR_FAMILY) else None
