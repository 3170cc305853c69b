"""An NVIDIA card's health: PCIe, NVLink, ECC and remapped rows."""

import pynvml

from hwtui.telemetry.nvml_calls import Gpu
from hwtui.telemetry.readings import SLOW_S, Reading, Unsupported, Values, single

# An idle card drops its link to generation 1, so it has to be seen soon after a load begins.
PCIE_S = 2.0
# NVLink takes a call or two for each of up to 18 links.
NVLINK_S = 20.0
# Links without a bridge or a peer read as inactive too. A card with most links up is meant to use all.
FULLY_WIRED_SHARE = 0.75

# Replays and recoveries: totals up to Ampere, by link on Hopper, and recoveries by link from Blackwell on.
_TOTAL_ERROR_FIELDS = (52, 59)
_LINK_ERROR_FIELDS = ((161, 162), (215,))


def health_readings(gpu: Gpu, integrated: bool) -> list[Reading]:
    def ecc(channel: str, kind: int) -> Reading:
        return single(channel, lambda: gpu.get("TotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC), SLOW_S)

    def remapped() -> Values:
        corrected, uncorrected, pending, failed = gpu.get("RemappedRows")
        return {"remapped_rows": corrected + uncorrected, "remap_pending": pending, "remap_failed": failed}

    memory = [
        ecc("ecc_corrected", pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        ecc("ecc_uncorrected", pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
        Reading("remapped rows", ("remapped_rows", "remap_pending", "remap_failed"), remapped, SLOW_S),
        # Before Ampere, bad memory is retired by the page.
        single("remap_pending", lambda: gpu.get("RetiredPagesPendingStatus"), SLOW_S),
    ]
    if integrated:  # it is not on a PCIe link, and the figures that it gives for one mislead
        return memory
    return [
        *memory,
        single("pcie_gen", lambda: gpu.get("CurrPcieLinkGeneration"), PCIE_S),
        single("pcie_width", lambda: gpu.get("CurrPcieLinkWidth"), PCIE_S),
        single("pcie_replays", lambda: gpu.get("PcieReplayCounter"), SLOW_S),
        *_NvLinks(gpu).readings(),
    ]


class _NvLinks:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._links: list[int] = list(range(pynvml.NVML_NVLINK_MAX_LINKS))
        # The links that ought to be up, and those whose errors are added up.
        self._expected: set[int] = set()
        self._counted: list[int] = []

    def readings(self) -> list[Reading]:
        return [
            Reading("NVLink", ("links_up", "links_down"), self._states, NVLINK_S),
            single("link_errors", lambda: self._errors(_TOTAL_ERROR_FIELDS, by_link=False), NVLINK_S),
            single("link_errors", lambda: self._errors(_LINK_ERROR_FIELDS[0], by_link=True), NVLINK_S),
            single("link_errors", lambda: self._errors(_LINK_ERROR_FIELDS[1], by_link=True), NVLINK_S),
        ]

    def _states(self) -> Values:
        states = {}
        for link in self._links:
            try:
                states[link] = self._gpu.get("NvLinkState", link)
            except Unsupported:
                continue
        up = {link for link, active in states.items() if active}
        self._expected |= states.keys() if len(up) > FULLY_WIRED_SHARE * len(states) else up
        if not self._expected:
            raise Unsupported("no NVLink is connected")
        self._links = sorted(states.keys() | self._expected)
        self._counted = self._counted or sorted(up)
        return {"links_up": len(up), "links_down": len(self._expected - up)}

    def _errors(self, fields: tuple[int, ...], *, by_link: bool) -> float:
        if not self._counted:
            raise Unsupported("no NVLink is connected")
        scopes = self._counted if by_link else [0]
        return sum(self._gpu.fields(*((field, scope) for field in fields for scope in scopes)))
