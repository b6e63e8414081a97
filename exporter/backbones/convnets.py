"""The untrained networks of Federated Reconnaissance (Hendryx et al. 2021).

Parameters are named as in the authors' checkpoints: `encoder.*` and `gem_pooling.p`.
"""

from typing import Literal

import torch
from torch import Tensor, nn

Pooling = Literal["none", "average", "gem"]


class GeM(nn.Module):
    """Generalised mean over (h, w): the average at exponent 1, the maximum at infinity."""

    def __init__(self, exponent: float = 3.0) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.full((1,), exponent))

    def forward(self, maps: Tensor) -> Tensor:
        return maps.clamp(min=1e-6).pow(self.p).mean(dim=(2, 3)).pow(1 / self.p)


class ConvNet(nn.Module):
    """Images (n, c, h, w) to vectors (n, d). `encoder` alone gives the last feature map."""

    def __init__(self, encoder: nn.Sequential, pooling: Pooling) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = pooling
        if pooling == "gem":
            self.gem_pooling = GeM()

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.encoder(images)
        if self.pooling == "gem":
            maps = self.gem_pooling(maps)
        elif self.pooling == "average":
            maps = maps.mean(dim=(2, 3))
        return maps.flatten(1)


def conv4(*, channels: int = 3, pooling: Pooling = "none") -> ConvNet:
    """Four blocks of 64 channels. Unpooled: 64 dimensions at 28 px, 1,600 at 84. Needs 16 px."""
    blocks = (
        nn.Sequential(
            nn.Conv2d(inputs, 64, kernel_size=3, padding=1),
            nn.BatchNorm2d(64),
            # The paper has ReLU first. This gives the same, from a quarter of the values.
            nn.MaxPool2d(2),
            nn.ReLU(),
        )
        for inputs in (channels, 64, 64, 64)
    )
    return ConvNet(nn.Sequential(*blocks), pooling)


def resnet18(*, channels: int = 3, pooling: Pooling = "average") -> ConvNet:
    """ResNet-18 without its head: 512 dimensions when pooled."""
    import torchvision

    network = torchvision.models.resnet18()
    if channels != 3:
        network.conv1 = nn.Conv2d(channels, 64, kernel_size=7, stride=2, padding=3, bias=False)
    *layers, _pooling, _head = network.children()
    return ConvNet(nn.Sequential(*layers), pooling)
