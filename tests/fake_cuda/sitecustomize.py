"""Made-up CUDA devices, for processes that have this folder on PYTHONPATH.

hwtui's own CUDA backend runs, over stand-ins for the calls that it makes; tensors stay on the CPU.
FAKE_CUDA_UUIDS lists the cards in torch's order, and FAKE_CUDA_TARGETS what torch was built for.
"""

import importlib.machinery
import os
import sys
import time
from types import SimpleNamespace

BACKEND = "hwtui.runner.backend"


class Event:
    def __init__(self, enable_timing):
        self.finished = False

    def record(self):
        self.at = time.perf_counter()

    def synchronize(self):
        self.finished = True

    def elapsed_time(self, end):
        assert end.finished, "a real event cannot be read before it has been waited for"
        return (end.at - self.at) * 1e3


def pretend(backend):
    import torch

    uuids = os.environ["FAKE_CUDA_UUIDS"].split(",")

    def properties(device):
        return SimpleNamespace(
            name="NVIDIA H200",
            uuid=uuids[getattr(device, "index", device)],
            major=7,  # no bf16 or tf32, which a CPU would take too long over
            minor=0,
            total_memory=150109880320,
            is_integrated=0,
            multi_processor_count=132,
            L2_cache_size=2**20,
        )

    cuda = SimpleNamespace(
        init=lambda: None,
        device_count=lambda: len(uuids),
        get_device_properties=properties,
        get_arch_list=lambda: os.environ.get("FAKE_CUDA_TARGETS", "sm_70 sm_90").split(),
        set_device=lambda device: None,
        reset_peak_memory_stats=lambda device: None,
        max_memory_allocated=lambda device: 1198 * 2**20,
        mem_get_info=lambda device: (2**26, 2**26),
        empty_cache=lambda: None,
        Event=Event,
    )

    class Torch:
        version = SimpleNamespace(cuda="13.0", hip=None)

        def __getattr__(self, name):
            return cuda if name == "cuda" else getattr(torch, name)

    backend.torch, on_card = Torch(), backend.CudaBackend.__init__

    def on_cpu(self, device):
        on_card(self, device)
        self.device = torch.device("cpu")

    backend.CudaBackend.__init__ = on_cpu


class Finder:
    def find_spec(self, name, path, target=None):
        if name != BACKEND:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), pretend(module))
        return spec


sys.meta_path.insert(0, Finder())
