"""What the exporter needs of a network, whichever library it comes from."""

import json
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from edge_sdk.encoder import Centring
from exporter.backbones.weights import load_strictly
from exporter.errors import ExportError
from exporter.options import Options


class Backbone(nn.Module):
    """A headless network. As it stands, this serves any module that maps images to a tensor."""

    centring: Centring = "round"
    prefix_tokens = 0
    """How many tokens, such as the class token, come before those of the patches."""

    def __init__(self, model: nn.Module, *, architecture: str | None, defaults: Options) -> None:
        """`architecture` is None if no name tells what the network computes."""
        super().__init__()
        self.model: Any = model
        self.architecture = architecture
        self.defaults = defaults

    def forward(self, images: Tensor) -> Tensor:
        """What the network itself offers: vectors, or else feature maps or tokens."""
        return self.features(images)

    def features(self, images: Tensor) -> Tensor:
        """Unpooled maps (n, channels, h, w) or tokens (n, tokens, channels), if it has them."""
        output = self.model(images)
        if isinstance(output, Mapping):
            output = list(output.values())
        if isinstance(output, tuple | list) and len(output) == 1:
            output = output[0]
        if not isinstance(output, Tensor):
            raise ExportError(
                f"The network returns a {type(output).__name__}, and one tensor is needed. "
                "Wrap it in a module whose forward picks the features."
            )
        return output

    def patches(self, images: Tensor) -> Tensor:
        """(n, patches, channels), row by row."""
        features = self.features(images)
        if features.ndim not in (3, 4):
            raise ExportError("The network pools its own features, so it has no patches.")
        if features.ndim == 4:
            return features.flatten(2).transpose(1, 2)
        return features[:, self.prefix_tokens :]

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        """Take every weight from a checkpoint, or raise `ExportError`."""
        load_strictly(self.model, tensors, head=self.defaults.head)

    def source_weights(self) -> Mapping[str, Tensor]:
        """The tensors that decide the space: none may depend on this machine's arithmetic."""
        state = self.model.state_dict()
        return {name: value for name, value in state.items() if isinstance(value, Tensor)}

    def computed_weights(self) -> Mapping[str, Tensor]:
        """The others that decide it. Their last bits may differ between machines."""
        saved = self.model.state_dict()
        return {name: buffer for name, buffer in self.model.named_buffers() if name not in saved}

    def prepare_for_tracing(self, example: Tensor) -> None:
        """Change in place whatever then traces to a better graph for the same vectors."""

    def written(self, size: int, *, patches: bool = False) -> bytes | None:
        """A faster ONNX model than a trace, for its own vector or its patches, if there is one."""
        return None


def with_settings(architecture: str, settings: Mapping[str, object]) -> str:
    """The name of a library's architecture once its usual settings are changed to these."""
    return f"{architecture} {json.dumps(settings, sort_keys=True)}" if settings else architecture
