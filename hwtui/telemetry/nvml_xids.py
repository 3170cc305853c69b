"""Xid events: the errors that NVIDIA's driver also writes to the kernel log."""

import pynvml

from hwtui.session.record import Device
from hwtui.telemetry.nvml_calls import Gpu, NvmlError, call
from hwtui.telemetry.problems import LOST_ADVICE
from hwtui.telemetry.readings import XIDS, DeviceLost, Reading, Values, Xid

# A failing card can raise thousands a second; the first few of each kind say it all.
MOST_PER_POLL = 32
MOST_PER_CODE = 5

_APPLICATION = (
    "Usually a bug in the program that was running; suspect the card if different programs cause it."
)
_MEMORY = "Reset the GPU or reboot so that the bad memory is taken out of use; replace the card if it recurs."
_FIRMWARE = "Reset the GPU or reboot, and update the driver."
_MEANINGS = {
    13: ("graphics engine exception", _APPLICATION),
    31: ("memory page fault", _APPLICATION),
    43: ("the GPU stopped a faulting program", _APPLICATION),
    45: ("a program's work was cleaned up", "Follows a killed program or an earlier Xid; harmless alone."),
    48: ("uncorrectable ECC error", _MEMORY),
    63: ("a memory row or page was marked for replacement", _MEMORY),
    64: ("a memory row or page could not be replaced", "Have the card replaced."),
    74: ("NVLink error", "Reset the GPU or reboot; if it recurs, have the links and bridges checked."),
    79: ("the GPU has fallen off the bus", LOST_ADVICE),
    92: ("high rate of corrected ECC errors", _MEMORY),
    94: ("contained ECC error", _MEMORY),
    95: ("uncontained ECC error", _MEMORY),
    119: ("the GPU's firmware timed out", _FIRMWARE),
    120: ("the GPU's firmware failed", _FIRMWARE),
}
_UNLISTED = ("driver error", "Look the number up in NVIDIA's Xid catalogue, and read sudo dmesg.")


def xid_readings(gpu: Gpu, device: Device) -> list[Reading]:
    """List it first, so that the Xid which explains a lost card is read before the loss ends the polling."""
    try:
        events = call("nvmlEventSetCreate")
        call("nvmlDeviceRegisterEvents", gpu.handle, pynvml.nvmlEventTypeXidCriticalError, events)
    except DeviceLost:
        raise
    except Exception:
        device.notes.append("The driver does not pass on Xid errors here.")
        return []
    seen: list[int] = []

    def read() -> Values:
        xids = []
        for _ in range(MOST_PER_POLL):
            try:
                code = call("nvmlEventSetWait_v2", events, 0).eventData
            # No event is a timeout. A loss is left to the next reading, so that these events are kept.
            except (NvmlError, DeviceLost):
                break
            if seen.count(code) < MOST_PER_CODE:
                seen.append(code)
                meaning, advice = _MEANINGS.get(code, _UNLISTED)
                xids.append(Xid(code, f"Xid {code}: {meaning}", advice))
        return {XIDS: xids}

    return [Reading("Xid events", (), read)]
