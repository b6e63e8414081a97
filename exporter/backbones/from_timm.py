"""Models of the timm library."""

import re
from collections.abc import Mapping
from typing import Any, cast

import timm
from timm.data.config import resolve_model_data_config
from timm.utils.model import reparameterize_model
from torch import Tensor

from exporter.backbones.base import Backbone
from exporter.errors import ExportError, cause_of
from exporter.options import Options

_POSITIONS = re.compile("pos_embed|rel_pos|relative_position")


class TimmBackbone(Backbone):
    def __init__(self, model: Any, *, size: int | None = None) -> None:
        if model.num_classes:
            model.reset_classifier(0)
        published = model.pretrained_cfg
        config = resolve_model_data_config(model)  # type: ignore[no-untyped-call, unused-ignore]
        channels, own_size, _ = config["input_size"]
        size = size or own_size
        architecture = f"timm:{published['architecture']}"
        defaults = Options(
            size=size,
            resize=max(size, int(size / config["crop_pct"])),
            squash=config["crop_mode"] == "squash",
            interpolation=config["interpolation"],
            mean=tuple(config["mean"]),
            std=tuple(config["std"]),
            grey=channels == 1,
            name=".".join(filter(None, [architecture, published.get("tag")])),
            licence=published.get("license"),
        )
        super().__init__(model, architecture=architecture, defaults=defaults)
        self.prefix_tokens = getattr(model, "num_prefix_tokens", 0)

    def forward(self, images: Tensor) -> Tensor:
        return cast(Tensor, self.model(images))

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.model.forward_features(images)
        channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        return features.permute(0, 3, 1, 2) if channels_last else features

    def source_weights(self) -> Mapping[str, Tensor]:
        """Without position embeddings, which timm resamples for a new size as it loads them."""
        weights = super().source_weights()
        return {name: tensor for name, tensor in weights.items() if not _POSITIONS.search(name)}

    def prepare_for_tracing(self, example: Tensor) -> None:
        self.model = reparameterize_model(self.model, inplace=True)


def open_timm(name: str, options: Options, *, pretrained: bool) -> TimmBackbone:
    arguments: dict[str, Any] = {"in_chans": 1} if options.grey else {}
    try:
        published = timm.get_pretrained_cfg(name)
        if options.size and published and published.fixed_input_size:
            arguments["img_size"] = options.size
        model = timm.create_model(name, pretrained, num_classes=0, exportable=True, **arguments)
    except Exception as error:  # The hub and the models each have their own.
        raise ExportError(f"Cannot load timm:{name}. {cause_of(error)}") from error
    return TimmBackbone(model, size=options.size)
