"""The model rows and their suites. Readable without torch."""

from hwtui.workloads.spec import Suite, Workload

WORKLOADS = [
    Workload(
        name,
        summary,
        "samples/s",
        "hwtui.workloads.models.resnet:build",
        {"train": train},
        precision="fp32",
        any_precision=True,
        batch_size=16,
        launch_bound=True,
        preload=("transformers.models.resnet.modeling_resnet",),
    )
    for name, summary, train in (
        ("resnet18", "ResNet-18 training", True),
        ("resnet18-infer", "ResNet-18 inference", False),
    )
]

SUITES: dict[str, Suite] = {}
