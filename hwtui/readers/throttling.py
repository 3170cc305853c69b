"""A log's masks, flags and counters of throttling into the session's `throttle` channel."""

from typing import NamedTuple

import numpy as np

from hwtui.readers.block import Floats
from hwtui.session.channels import Throttle, from_nvml_reasons, throttle_names

# The causes that a diagnosis rests on.
_JUDGED = (
    Throttle.POWER_CAP | Throttle.THERMAL | Throttle.HW_THERMAL | Throttle.HW_SLOWDOWN | Throttle.POWER_BRAKE
)


class Throttling(NamedTuple):
    channels: dict[str, Floats]
    # Says which causes the log could not have shown, since their bits are clear without having been read.
    gap: str | None


def read_throttling(readings: dict[str, Floats]) -> Throttling:
    channels = _from_mask(readings["mask"]) if "mask" in readings else {}
    logged = 0
    for role, values in readings.items():
        kind, _, detail = role.partition(":")
        if kind not in ("flag", "ticks"):
            continue
        cause = Throttle[detail.partition(":")[0]].value
        if kind == "ticks":
            values = np.diff(values, prepend=np.nan)
        if np.isnan(values).all():
            continue
        logged |= cause
        so_far = channels.get("throttle", np.full(len(values), np.nan))
        bits = np.nan_to_num(so_far).astype(np.int64) | np.where(values > 0, cause, 0)
        channels["throttle"] = np.where(np.isnan(so_far) & np.isnan(values), np.nan, bits)
    unlogged = _JUDGED.value & ~logged
    if "mask" in readings or not logged or not unlogged:
        return Throttling(channels, None)
    return Throttling(
        channels,
        f"the log has flags only for {', '.join(throttle_names(logged))}, "
        f"so it cannot show {', '.join(throttle_names(unlogged))}",
    )


def _from_mask(masks: Floats) -> dict[str, Floats]:
    distinct, positions = np.unique(np.nan_to_num(masks), return_inverse=True)
    translated = np.array([from_nvml_reasons(int(mask)) for mask in distinct], np.float64)
    causes, unknown = (np.where(np.isnan(masks), np.nan, part[positions]) for part in translated.T)
    return (
        {"throttle": causes, "throttle_unknown": unknown} if translated[:, 1].any() else {"throttle": causes}
    )
