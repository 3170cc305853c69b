"""AMD cards."""

from pathlib import Path

from hwtui.telemetry.guard import Guard
from hwtui.telemetry.readings import Vendor


def open_amd(root: Path, guard: Guard) -> Vendor:
    return Vendor()
