"""The untrained networks of Federated Reconnaissance (Hendryx et al. 2021).

Parameters are named as in the authors' checkpoints. `Network` adds the pooling.
"""

import torch
from torch import Tensor, nn


class GeM(nn.Module):
    """Generalised mean over (h, w): the average at exponent 1, the maximum at infinity."""

    def __init__(self, exponent: float = 3.0) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.full((1,), float(exponent)))

    def forward(self, maps: Tensor) -> Tensor:
        return maps.clamp(min=1e-6).pow(self.p).mean(dim=(2, 3)).pow(1 / self.p)


class ConvNet(nn.Module):
    """Images (n, c, h, w) to the last feature map."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.encoder = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.encoder(images)
        return maps


def conv4(*, channels: int = 3) -> ConvNet:
    """Four blocks of 64 channels. The map holds 64 values at 28 px, 1,600 at 84. Needs 16 px."""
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
    return ConvNet(*blocks)


def resnet18(*, channels: int = 3) -> ConvNet:
    """ResNet-18 (He et al. 2016) without its pooling and head: 512 channels."""
    stages = (
        nn.Sequential(_Residual(inputs, width), _Residual(width, width))
        for inputs, width in ((64, 64), (64, 128), (128, 256), (256, 512))
    )
    return ConvNet(
        nn.Conv2d(channels, 64, kernel_size=7, stride=2, padding=3, bias=False),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(3, stride=2, padding=1),
        *stages,
    )


class _Residual(nn.Module):
    """Halves the map's sides when it widens. Not torchvision's, which may not be installed."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.conv1 = nn.Conv2d(inputs, width, kernel_size=3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, kernel_size=3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, width, 1, stride=stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(width))

    def forward(self, maps: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        return torch.relu(residual + self.downsample(maps))
