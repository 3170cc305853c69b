"""ResNet-18 on random images, in training or inference."""

import torch
from transformers import ResNetConfig, ResNetForImageClassification

from hwtui.workloads.precision import autocast, autocast_dtype
from hwtui.workloads.spec import Setup, Step, Task

_CLASSES = 1000


def build(setup: Setup, train: bool) -> Task:
    batch = setup.batch_size or 1
    config = ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], num_labels=_CLASSES
    )
    with setup.device:
        model = ResNetForImageClassification(config).train(train)
        images = torch.rand(batch, 3, 224, 224)
        labels = torch.randint(_CLASSES, (batch,))

    def infer() -> None:
        with torch.inference_mode(), autocast(setup):
            model(images)

    return Task(
        _training_phases(setup, model, images, labels) if train else infer,
        work=batch,
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        shape=f"{batch}x3x224x224",
    )


def _training_phases(
    setup: Setup, model: torch.nn.Module, images: torch.Tensor, labels: torch.Tensor
) -> dict[str, Step]:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, fused=True)
    scaler = torch.amp.GradScaler(setup.device.type, enabled=autocast_dtype(setup) is torch.float16)
    losses: list[torch.Tensor] = []

    def forward() -> None:
        with autocast(setup):
            losses.append(model(images, labels=labels).loss)

    def update() -> None:
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    return {
        "forward": forward,
        "backward": lambda: scaler.scale(losses.pop()).backward(),
        "optimizer": update,
    }
