"""Where the published code of FedFusion (thu-media/FedFusion) departs from its paper on MNIST.

Its network is another, and it trains on random crops, mirrored half of the time, which it makes
before it permutes the pixels. It tests on whole digits.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from exporter.backbones.federated import Staged
from exporter.training.data import ImageSet, Rows

_AREAS = (0.08, 1.0)
_WIDEST = 4 / 3
_TRIES = 10


def authors_network() -> Staged:
    encoder = nn.Sequential()
    for inputs, outputs, side in ((1, 32, 5), (32, 64, 3)):
        conv = nn.Conv2d(inputs, outputs, side, padding=side // 2)
        encoder.extend([conv, nn.MaxPool2d(3, stride=2, padding=1), nn.ReLU()])
    dense = nn.Sequential(nn.Flatten(), nn.Linear(64 * 7 * 7, 512), nn.ReLU(), nn.Dropout(0.2))
    for layer in (*encoder, *dense):
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return Staged(encoder, dense=dense)


@dataclass(frozen=True)
class CroppedFirst(ImageSet):
    """Holds permuted images. Each time, it gives them as if cropped anew before the permuting."""

    order: Tensor

    def images(self, rows: Rows) -> Tensor:
        permuted = super().images(rows)
        upright = permuted.flatten(1)[:, self.order.argsort()].view_as(permuted)
        return random_crops(upright).flatten(1)[:, self.order].view_as(permuted)


def random_crops(images: Tensor) -> Tensor:
    """Drawn as by torchvision's `RandomResizedCrop` and `RandomHorizontalFlip`, all at once."""
    count, side = len(images), images.shape[-1]
    area = images.new_empty(count, _TRIES, 1).uniform_(*_AREAS)
    stretch = torch.empty_like(area).uniform_(-math.log(_WIDEST), math.log(_WIDEST)).exp()
    tries = (side * (area * torch.cat([stretch, 1 / stretch], dim=2)).sqrt()).round()
    first_that_fits = (tries <= side).all(dim=2).int().argmax(dim=1)
    sides = tries.take_along_dim(first_that_fits[:, None, None], dim=1).clamp(max=side).mT
    corner = (torch.rand_like(sides) * (side - sides + 1)).floor()
    centres = (torch.arange(side) + 0.5) / side
    across, down = (corner + (centres * sides - 0.5).clamp(min=0).minimum(sides - 1)).unbind(1)
    across = across.where(torch.rand_like(across[:, :1]) < 0.5, across.flip(1))
    grid = torch.stack(
        [one.expand(-1, side, side) for one in (across[:, None], down[..., None])], 3
    )
    return functional.grid_sample(images, 2 * grid / (side - 1) - 1, align_corners=True)
