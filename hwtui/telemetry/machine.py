"""The machine's description: host, CPU, library versions and the variables that change a measurement."""

import os
import platform
from importlib import metadata
from pathlib import Path

from hwtui import __version__
from hwtui.session.record import Machine
from hwtui.telemetry.cores import host_memory_bytes, usable_cores
from hwtui.telemetry.readings import MIB, optional
from hwtui.telemetry.sysfs import table, text

# A fixed list, since sessions get shared and an environment holds secrets.
_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_TF32_OVERRIDE",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "HIP_LAUNCH_BLOCKING",
    "GPU_DEVICE_ORDINAL",
    "HSA_OVERRIDE_GFX_VERSION",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_HIP_ALLOC_CONF",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
)


def describe_machine(root: Path) -> Machine:
    versions = {"python": platform.python_version(), "hwtui": __version__}
    return Machine(
        hostname=platform.node() or None,
        os=_operating_system(root),
        cpu=_cpu_name(root),
        cores=os.cpu_count(),
        usable_cores=usable_cores(root),
        memory_mib=optional(lambda: host_memory_bytes(root)[0] // MIB),
        versions=versions | package_versions("torch", "transformers", "psutil"),
        environment={name: os.environ[name] for name in _VARIABLES if name in os.environ},
    )


def package_versions(*names: str) -> dict[str, str]:
    """Of those that are installed, without importing them."""
    return {name: version for name in names if (version := _package_version(name))}


def _package_version(name: str) -> str | None:
    return optional(lambda: metadata.version(name))


def is_wsl(root: Path) -> bool:
    return "microsoft" in text(root / "proc/sys/kernel/osrelease").lower()


def _operating_system(root: Path) -> str:
    kernel = f"{platform.system()} {platform.release()} {platform.machine()}"
    distribution = table(root / "etc/os-release", "=").get("PRETTY_NAME", "").strip('"')
    return f"{distribution}, {kernel}" if distribution else kernel


def _cpu_name(root: Path) -> str:
    """Arm kernels give no model name, but a board such as a Jetson names itself."""
    name = table(root / "proc/cpuinfo", ":").get("model name") or text(root / "proc/device-tree/model")
    return " ".join(name.split()) or f"{platform.processor() or platform.machine()} CPU".strip()
