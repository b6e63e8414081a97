"""FedFusion (Yao et al. 2019): a frozen and a trained stream, and how they fold into one."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edge_sdk.protocol import CLASSIFIER_PREFIX, CONVOLUTIONAL, FUSION_PREFIX, Strategy
from exporter.backbones.convnets import ConvNet
from exporter.backbones.federated import Staged
from exporter.errors import ExportError

FROZEN_PREFIX = "frozen."
_CONV_WEIGHT, _CONV_BIAS = f"{FUSION_PREFIX}conv.weight", f"{FUSION_PREFIX}conv.bias"
_MIXER_WEIGHT, _MIXER_BIAS = "mixer.weight", "mixer.bias"


class ConvFusion(nn.Module):
    """A 1x1 convolution of both maps, stacked."""

    def __init__(self, channels: int) -> None:
        """It starts by passing the local map on, so that the first step is FedAvg's.

        The mean of both maps would halve that stream's gradient, and the authors' random start
        scrambles its features: see docs/benchmarks/federated-training.md.
        """
        super().__init__()
        self.conv = nn.Conv2d(2 * channels, channels, kernel_size=1)
        weight = torch.eye(channels, 2 * channels)[:, :, None, None]
        self.conv.load_state_dict({"weight": weight, "bias": torch.zeros(channels)})

    def forward(self, local: Tensor, frozen: Tensor) -> Tensor:
        maps: Tensor = self.conv(torch.cat([local, frozen], dim=1))
        return maps


class ShareFusion(nn.Module):
    """`share * frozen + (1 - share) * local`, with one share a channel, or one for all."""

    def __init__(self, shares: int) -> None:
        super().__init__()
        self.share = nn.Parameter(torch.zeros(shares))

    def forward(self, local: Tensor, frozen: Tensor) -> Tensor:
        return local + self.share[:, None, None] * (frozen - local)


class TwoStreams(Staged):
    def __init__(self, model: nn.Module, strategy: Strategy, *, example: Tensor) -> None:
        staged = _staged(model)
        super().__init__(staged.encoder, staged.mixer, staged.dense)
        self.freeze()
        channels = self.frozen.maps(example).shape[1]
        self.fusion = (
            ConvFusion(channels)
            if strategy == "fusion-conv"
            else ShareFusion(channels if strategy == "fusion-multi" else 1)
        )

    def freeze(self) -> None:
        """Make the frozen stream a copy of the local one as it is now."""
        self.frozen = copy.deepcopy(Staged(self.encoder, self.mixer)).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "TwoStreams":
        super().train(mode)
        self.frozen.eval()  # Its batch-norm statistics are frozen too.
        return self

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.dense(self.fusion(self.maps(images), self.frozen.maps(images)))
        return features


def without_additions(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A run's global weights, less the fusion and the classifier that the run added."""
    added = (FUSION_PREFIX, CLASSIFIER_PREFIX)
    return {key: tensor for key, tensor in tensors.items() if not key.startswith(added)}


def fold(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Turn a run's global weights into one stream's; other checkpoints stay as they are.

    After a round both streams are equal, so a share has no effect, and a convolution of both
    is one of either, with the sum of its two halves.
    """
    if f"{CLASSIFIER_PREFIX}weight" not in tensors:
        return dict(tensors)
    folded = without_additions(tensors)
    if _CONV_WEIGHT in tensors:
        local, frozen = tensors[_CONV_WEIGHT].double().flatten(1).chunk(2, dim=1)
        weight, bias = local + frozen, tensors[_CONV_BIAS].double()
        if _MIXER_WEIGHT in tensors:  # The run started from the result of another.
            bias = bias + weight @ tensors[_MIXER_BIAS].double()
            weight = weight @ tensors[_MIXER_WEIGHT].double().flatten(1)
        folded[_MIXER_WEIGHT] = weight.float()[:, :, None, None]
        folded[_MIXER_BIAS] = bias.float()
    return folded


def with_mixer(model: nn.Module, tensors: Mapping[str, Tensor]) -> nn.Module:
    """The model, with room for the folded convolution if the tensors hold one."""
    if _MIXER_BIAS not in tensors or not isinstance(model, Staged | ConvNet):
        return model
    staged, channels = _staged(model), tensors[_MIXER_BIAS].numel()
    return Staged(staged.encoder, nn.Conv2d(channels, channels, kernel_size=1), staged.dense)


def _staged(model: nn.Module) -> Staged:
    if isinstance(model, ConvNet):
        return Staged(model.encoder)
    if isinstance(model, Staged):
        return model
    raise ExportError(
        f"Fusion needs one of {', '.join(CONVOLUTIONAL)}. Other networks train with fedavg."
    )
