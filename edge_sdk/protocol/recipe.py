"""How the participants of a federated run train. It holds names and numbers, and never code."""

import re
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from edge_sdk.protocol.wire import Fields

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

_ARCHITECTURE = re.compile(r"[!-~]{1,200}")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    architecture: str
    """Only ever compared with the names that a participant has; never imported as it comes."""
    strategy: Strategy = "fedavg"
    size: int | None = None
    """This and `grey` default to the starting checkpoint's, and then to the architecture's."""
    grey: bool | None = None
    epochs: int = 5
    batch_size: int = 64
    rate: float = 0.01
    rate_decay: float = 0.99
    """What the rate is multiplied by after each round."""
    momentum: float = 0.9
    weight_decay: float = 5e-4
    augment: Augmentation = "none"
    precision: Precision = "float32"
    """Of the updates."""
    seed: int = 0

    def rate_in(self, round_: int) -> float:
        """Rounds count from 1."""
        return self.rate * self.rate_decay ** (round_ - 1)

    def fields(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def read(cls, fields: Fields) -> "Recipe":
        architecture = fields.get("architecture", str)
        if not _ARCHITECTURE.fullmatch(architecture):
            raise fields.wrong("architecture", "is not 1 to 200 ASCII characters without spaces")
        return cls(
            architecture=architecture,
            strategy=choice(fields, "strategy", Strategy),
            size=fields.integer("size", 1, MAX_SIZE) if "size" in fields else None,
            grey=fields.get("grey", bool) if "grey" in fields else None,
            epochs=fields.integer("epochs", 1, MAX_EPOCHS),
            batch_size=fields.integer("batch_size", 2, MAX_BATCH_SIZE),
            rate=fields.number("rate", 0, MAX_RATE),
            rate_decay=fields.number("rate_decay", 0, 1),
            momentum=fields.number("momentum", 0, 1),
            weight_decay=fields.number("weight_decay", 0, 1),
            augment=choice(fields, "augment", Augmentation),
            precision=choice(fields, "precision", Precision),
            seed=fields.integer("seed"),
        )


def choice(fields: Fields, name: str, choices: Any) -> Any:
    if (value := fields.get(name, str)) not in get_args(choices):
        raise fields.wrong(name, f"is none of {', '.join(get_args(choices))}")
    return value
