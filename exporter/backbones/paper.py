"""`conv4` and `resnet18` as in Federated Reconnaissance, shaped to fit a checkpoint."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from exporter.backbones import convnets
from exporter.backbones.base import Backbone
from exporter.options import Options

_CONV4 = Options(size=28, squash=True, mean=(0.0,), std=(1.0,), pool="flatten", name="conv4")
_RESNET18 = Options(size=224, resize=256, pool="average", name="resnet18")


def open_conv4(options: Options, tensors: Mapping[str, Tensor]) -> Backbone:
    grey = _is_grey(options, tensors, first_layer="encoder.0.0.weight")
    model = convnets.conv4(channels=1 if grey else 3)
    return Backbone(model, architecture="conv4", defaults=replace(_CONV4, grey=grey))


def open_resnet18(options: Options, tensors: Mapping[str, Tensor]) -> Backbone:
    grey = _is_grey(options, tensors, first_layer="encoder.0.weight")
    model = convnets.resnet18(channels=1 if grey else 3)
    return Backbone(model, architecture="resnet18", defaults=replace(_RESNET18, grey=grey))


def _is_grey(options: Options, tensors: Mapping[str, Tensor], *, first_layer: str) -> bool:
    if options.grey is not None:
        return options.grey
    return any(
        key.endswith(first_layer) and tensor.shape[1:2] == (1,) for key, tensor in tensors.items()
    )
