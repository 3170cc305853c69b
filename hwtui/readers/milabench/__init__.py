"""milabench's run folders into a session.

Their configuration, commands and output lines can hold access tokens. So nothing is copied but numbers and
a few names that are asked for one by one: the row, its unit, the GPU, the CPU and the version of torch.
"""

from hwtui.readers.milabench.folders import is_run, read_runs

__all__ = ["is_run", "read_runs"]
