"""The composite score's tests and their baselines.

The figures are those of a public "DLPerf-style" scoring module, which credits them to MLPerf v4.0 and Vast.ai
(not verified). It names no precision or sequence length, so they are indicative, and support no verdict.
"""

from typing import NamedTuple

from hwtui.session.scores import BaselineKind, Direction

# Raise it with every change to a figure or a rule here.
BASELINES_VERSION = 1
FIXED_DEVICE = "H100 SXM"


class Definition(NamedTuple):
    unit: str
    direction: Direction
    # By model, then by batch size.
    published: dict[str, dict[int, float]]
    # The module's rule for a card without a baseline is 10 x its tier, whatever the test. That is in the
    # range of BERT-Large's samples/s and of no other test's figures, so only there is it kept.
    per_tier_point: float | None = None


TESTS = {
    "resnet50-dlperf": Definition(
        "samples/s",
        "maximize",
        {
            "H100 SXM": {256: 5000},
            "A100 SXM 80GB": {256: 2800},
            "RTX 4090": {128: 1800},
            "RTX 3090": {128: 1100},
            "RTX 3080": {64: 700},
        },
    ),
    "bert-large": Definition(
        "samples/s",
        "maximize",
        {"H100 SXM": {64: 800}, "A100 SXM 80GB": {64: 450}, "RTX 4090": {32: 280}},
        per_tier_point=10,
    ),
    "resnet50-dlperf-infer": Definition(
        "samples/s",
        "maximize",
        {"H100 SXM": {256: 25000}, "A100 SXM 80GB": {256: 14000}, "RTX 4090": {128: 9000}},
    ),
    "llama2-7b-decode": Definition(
        "tokens/s",
        "maximize",
        {"H100 SXM": {32: 5000}, "A100 SXM 80GB": {32: 2800}, "RTX 4090": {16: 1500}},
    ),
    # The time to the first token.
    "llama2-7b-prefill": Definition("ms", "minimize", {}),
}

# All A100s have the same units and clocks. The PCIe and NVL Hoppers do not have their namesakes'.
_TIERS = {
    "B200": 150,
    "H200 SXM": 120,
    "H100 SXM": 100,
    **dict.fromkeys(("A100 SXM 80GB", "A100 SXM 40GB", "A100 PCIe 80GB", "A100 PCIe 40GB"), 80),
    "RTX A6000": 60,
    "RTX 4090": 55,
    "RTX A5000": 40,
    "RTX 3090": 35,
    **dict.fromkeys(("RTX 3080", "RTX 3080 12GB"), 25),
    "RTX 3070": 18,
    "RTX 3060": 12,
}


class Yardstick(NamedTuple):
    value: float
    kind: BaselineKind
    note: str = ""


def published_baseline(model: str, test: Definition, batch_size: int | None) -> Yardstick | None:
    """For this batch size, else for another, else estimated from the card's tier."""
    if by_batch := test.published.get(model):
        if batch_size in by_batch:
            return Yardstick(by_batch[batch_size], "published")
        other, value = next(iter(by_batch.items()))
        return Yardstick(value, "other-batch", f"the baseline is for batch {other}")
    tier = _TIERS.get(model)
    if tier is None or not test.published:
        return None
    nearest = min(test.published, key=lambda other: abs(_TIERS[other] - tier))
    if test.per_tier_point and _TIERS[nearest] != tier:
        how, value = f"{test.per_tier_point:g} x its tier of {tier}", test.per_tier_point * tier
    else:
        how = f"the {nearest}'s x {tier}/{_TIERS[nearest]}, by their tiers"
        value = next(iter(test.published[nearest].values())) * tier / _TIERS[nearest]
    return Yardstick(value, "tier-estimate", f"the baseline is an estimate: {how}")
