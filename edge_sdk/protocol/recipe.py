"""How the participants of a federated run train. It holds names and numbers, and never code."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from edge_sdk.protocol.schema import Count, between

Strategy = Literal["fedavg", "fusion-conv", "fusion-multi", "fusion-single"]
Precision = Literal["float32", "float16"]
Augmentation = Literal["none", "affine", "photo"]

CONVOLUTIONAL = ("conv4", "resnet18", "mnist-cnn", "cifar-cnn")
BUILT_IN = (*CONVOLUTIONAL, "mnist-dense")
"""The architectures that every participant has."""

# The tensors that a run adds to those of the architecture.
CLASSIFIER_PREFIX = "fleet_classifier."
FUSION_PREFIX = "fusion."
FUSION_SHARE_KEY = "fusion.share"

MAX_SIZE = 1024
MAX_EPOCHS = 1000
MAX_BATCH_SIZE = 4096
MAX_RATE = 10.0

Share = Annotated[float, between(0, 1)]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    architecture: Annotated[str, Meta(pattern=r"\A[!-~]{1,200}\Z")]
    """Only ever compared with the names that a participant has; never imported as it comes."""
    strategy: Strategy = "fedavg"
    size: Annotated[int, between(1, MAX_SIZE)] | None = None
    """This and `grey` default to the starting checkpoint's, and then to the architecture's."""
    grey: bool | None = None
    epochs: Annotated[int, between(1, MAX_EPOCHS)] = 5
    batch_size: Annotated[int, between(2, MAX_BATCH_SIZE)] = 64
    rate: Annotated[float, between(0, MAX_RATE)] = 0.01
    rate_decay: Share = 0.99
    """What the rate is multiplied by after each round."""
    momentum: Share = 0.9
    weight_decay: Share = 5e-4
    augment: Augmentation = "none"
    precision: Precision = "float32"
    """Of the updates."""
    seed: Count = 0

    def rate_in(self, round_: int) -> float:
        """Rounds count from 1."""
        return self.rate * self.rate_decay ** (round_ - 1)
