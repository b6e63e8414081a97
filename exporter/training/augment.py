"""Random changes that leave an image's class as it was. Each acts on a whole batch at once."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from edge_sdk.protocol import Augmentation


def augment(images: Tensor, kind: Augmentation) -> Tensor:
    """Vary images (n, c, h, w) that run from 0 to 1, drawing on torch's generator."""
    if kind == "affine":
        return _warp(images, zoom=(0.85, 1.15), mirror=False)
    if kind == "photo":
        return _relight(_warp(images, zoom=(0.95, 1.4), mirror=True))
    return images


def _warp(images: Tensor, *, zoom: tuple[float, float], mirror: bool) -> Tensor:
    angle = _uniform(images, -1, 1) * math.radians(12)
    shear = _uniform(images, -0.15, 0.15)
    stretch = _uniform(images, -0.1, 0.1).exp()
    step = 1 / _uniform(images, *zoom)
    across, down = step * stretch, step / stretch
    if mirror:
        across = across.copysign(_uniform(images, -1, 1))
    cos, sin = angle.cos(), angle.sin()
    matrices = torch.stack(
        [
            *(across * cos, down * (shear - sin), _uniform(images, -0.1, 0.1)),
            *(across * sin, down * cos, _uniform(images, -0.1, 0.1)),
        ],
        dim=1,
    )
    grid = functional.affine_grid(matrices.view(-1, 2, 3), list(images.shape), align_corners=False)
    # Repeating the border continues a plain background, whatever its colour.
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _relight(images: Tensor) -> Tensor:
    saturation, contrast, brightness = (
        _uniform(images, 0.75, 1.25)[:, None, None, None] for _ in range(3)
    )
    images = images.mean(dim=1, keepdim=True).lerp(images, saturation)
    images = images.mean(dim=(1, 2, 3), keepdim=True).lerp(images, contrast)
    return (images * brightness).clamp(0, 1)


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    """One number for each image."""
    return images.new_empty(len(images)).uniform_(low, high)
