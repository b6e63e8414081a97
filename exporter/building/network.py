"""A backbone with its pooling and preprocessing settled: all that an encoder is made from."""

import copy
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import onnx
import torch
from torch import Tensor, nn

from edge_sdk.encoder import Preprocessing
from exporter.backbones.base import Backbone
from exporter.backbones.convnets import GeM
from exporter.building.trace import trace
from exporter.errors import ExportError
from exporter.options import Options, Pool

GEM_KEY = "gem_pooling.p"

_Module = TypeVar("_Module", bound=nn.Module)


def copy_of(module: _Module) -> _Module:
    """A deep copy, even of a module that keeps computed tensors, as weight_norm does."""
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(module, computed)


class Pooled(nn.Module):
    """Images (n, c, h, w) to vectors (n, d) or patches (n, patches, d), not of unit length."""

    def __init__(self, backbone: Backbone, pool: Pool | Literal["patches"]) -> None:
        super().__init__()
        self.backbone = backbone
        self.pool = pool
        self.gem = GeM() if pool == "gem" else None

    def forward(self, images: Tensor) -> Tensor:
        if self.pool == "patches":
            return self.backbone.patches(images)
        own = self.pool == "own"
        features: Tensor = self.backbone(images) if own else self.backbone.features(images)
        if features.ndim not in (2, 3, 4):
            raise ExportError(
                f"The network's output has shape {list(features.shape)}. It must be vectors "
                "(n, d), tokens (n, tokens, d) or feature maps (n, d, h, w)."
            )
        if self.pool == "flatten" or (own and features.ndim == 2):
            return features.flatten(1)
        if features.ndim == 2:
            raise ExportError("The network pools its own features. Leave out --pool.")
        if self.pool == "class-token":
            if features.ndim == 4:
                raise ExportError("The network gives feature maps, which have no class token.")
            return features[:, 0]
        if features.ndim == 3:
            features = features[:, self.backbone.prefix_tokens :].transpose(1, 2).unsqueeze(3)
        pooled: Tensor = features.mean(dim=(2, 3)) if self.gem is None else self.gem(features)
        return pooled


@dataclass(frozen=True)
class Network:
    module: Pooled
    """Can be trained; `export_network` takes its weights as they are then."""
    options: Options
    preprocessing: Preprocessing

    @classmethod
    def from_backbone(cls, backbone: Backbone, options: Options) -> "Network":
        options = options.over(backbone.defaults)
        module = Pooled(backbone, options.pool or "own").float().eval()
        return cls(module, options, options.preprocessing(backbone.centring))

    def for_patches(self) -> "Network":
        """It sees the whole picture."""
        whole = replace(self.preprocessing, resize=self.preprocessing.size, squash=True)
        options = replace(self.options, normalise=True)
        return Network(Pooled(self.module.backbone, "patches").eval(), options, whole)

    @property
    def gives_patches(self) -> bool:
        return self.module.pool == "patches"

    @property
    def normalised(self) -> bool:
        return self.options.normalise is not False

    def snapshot(self) -> "Network":
        """A copy on the CPU, set for inference, that can be changed without harm."""
        module = copy_of(self.module).cpu().float().eval().requires_grad_(False)
        return Network(module, self.options, self.preprocessing)

    def into_graph(self) -> onnx.ModelProto:
        """This may change the network, so call it on a snapshot."""
        backbone = self.module.backbone
        size, patches = self.preprocessing.size, self.gives_patches
        if (patches or self.module.pool == "own") and (
            model := backbone.written(size, patches=patches)
        ):
            return onnx.load_from_string(model)
        with torch.no_grad():
            backbone.prepare_for_tracing(torch.zeros(self.preprocessing.shape))
        return trace(self.module.eval(), self.preprocessing.shape)
