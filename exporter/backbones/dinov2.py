"""`dinov2-small`, the default encoder's backbone."""

import io
from collections.abc import Mapping

import torch
from torch import Tensor

from edge_sdk import InputError
from edge_sdk.encoder import (
    DEFAULT_SIZE,
    PATCH_BLOCKS,
    PATCH_SIDE,
    REPOSITORY,
    REVISION,
    Checkpoint,
    write_graph,
)
from exporter.backbones.from_transformers import TransformersBackbone, fetch_model
from exporter.options import IMAGENET_MEAN, IMAGENET_STD, Options

_DEFAULTS = Options(
    size=DEFAULT_SIZE,
    resize=DEFAULT_SIZE * 8 // 7,
    interpolation="bicubic",
    mean=IMAGENET_MEAN,
    std=IMAGENET_STD,
    name="dinov2-small",
    licence="Apache-2.0",
)


class Dinov2Backbone(TransformersBackbone):
    """Trained and checked as the transformers model; written as the SDK writes it."""

    def source_weights(self) -> Mapping[str, Tensor]:
        return self.published_weights()

    def patches(self, images: Tensor) -> Tensor:
        after = self.model(pixel_values=images, output_hidden_states=True).hidden_states
        tokens = [after[blocks][:, 1:] for blocks in PATCH_BLOCKS]
        return torch.cat([torch.layer_norm(one, one.shape[2:], eps=1e-6) for one in tokens], dim=2)

    def checkpoint(self) -> Checkpoint:
        published = self.published_weights()
        return Checkpoint(published, lambda name: published[name].numpy())

    def written(self, size: int, *, patches: bool = False) -> bytes:
        write_graph(file := io.BytesIO(), self.checkpoint(), size, {}, patches=patches)
        return file.getvalue()


def open_dinov2_small(size: int | None) -> Dinov2Backbone:
    if size is not None and size % PATCH_SIDE:
        above = size + -size % PATCH_SIDE
        raise InputError(f"DINOv2 needs a multiple of {PATCH_SIDE} as its size, such as {above}.")
    model, _ = fetch_model(REPOSITORY, REVISION)
    return Dinov2Backbone(model, _DEFAULTS)
