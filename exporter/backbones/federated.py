"""The networks of the FedAvg and FedFusion papers, cut at the map on which fusion acts."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from edge_sdk import InputError
from exporter.backbones.base import Backbone
from exporter.options import Options


class Staged(nn.Module):
    """Images to the last feature map, and from there through any dense layers."""

    def __init__(
        self, encoder: nn.Module, mixer: nn.Module | None = None, dense: nn.Module | None = None
    ) -> None:
        """`mixer` is the 1x1 convolution that is left of a conv fusion."""
        super().__init__()
        self.encoder = encoder
        self.mixer = nn.Identity() if mixer is None else mixer
        self.dense = nn.Identity() if dense is None else dense

    def maps(self, images: Tensor) -> Tensor:
        maps: Tensor = self.mixer(self.encoder(images))
        return maps

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.dense(self.maps(images))
        return features


def mnist_cnn(*, channels: int = 1, size: int = 28, width: float = 1.0) -> Staged:
    """FedFusion's network for MNIST. `width` scales every layer."""
    encoder = _convolutions(channels, round(32 * width), round(64 * width), window=2)
    dense = _dense(_values_in_map(encoder, channels, size), round(512 * width))
    return Staged(encoder, dense=dense.append(nn.Dropout()))


def cifar_cnn(*, channels: int = 3, size: int = 32, width: float = 1.0) -> Staged:
    """FedFusion's network for CIFAR-10. `width` scales every layer."""
    encoder = _convolutions(channels, round(64 * width), round(64 * width), window=3)
    values = _values_in_map(encoder, channels, size)
    return Staged(encoder, dense=_dense(values, round(384 * width), round(192 * width)))


def mnist_dense(*, channels: int = 1, size: int = 28) -> nn.Sequential:
    """FedAvg's two hidden layers of 200."""
    return _dense(channels * size * size, 200, 200)


_MNIST = Options(size=28, squash=True, grey=True, mean=(0.1307,), std=(0.3081,))
_CIFAR = Options(size=32, squash=True, grey=False, mean=(0.5,), std=(0.25,))
PAPER_NETWORKS: dict[str, tuple[Callable[..., nn.Module], Options]] = {
    "mnist-cnn": (mnist_cnn, _MNIST),
    "cifar-cnn": (cifar_cnn, _CIFAR),
    "mnist-dense": (mnist_dense, _MNIST),
}


def open_paper_network(name: str, options: Options) -> Backbone:
    make, defaults = PAPER_NETWORKS[name]
    settled = options.over(defaults)
    model = make(channels=1 if settled.grey else 3, size=settled.size)
    return Backbone(model, architecture=name, defaults=replace(defaults, name=name))


def _convolutions(*widths: int, window: int) -> nn.Sequential:
    # The papers have ReLU first. This gives the same, from a quarter of the values.
    blocks = (
        nn.Sequential(nn.Conv2d(inputs, outputs, 5), nn.MaxPool2d(window, stride=2), nn.ReLU())
        for inputs, outputs in pairwise(widths)
    )
    return nn.Sequential(*blocks)


def _dense(*widths: int) -> nn.Sequential:
    layers = nn.Sequential(nn.Flatten())
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU()])
    return layers


def _values_in_map(encoder: nn.Module, channels: int, size: int) -> int:
    try:
        return int(encoder(torch.zeros(1, channels, size, size)).numel())
    except RuntimeError as error:
        raise InputError(f"A size of {size} px is too small for this network.") from error
