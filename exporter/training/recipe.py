"""The settings of a training run. Free of torch, so that the command's help appears at once."""

import math
from dataclasses import dataclass
from typing import Literal

from edge_sdk import InputError
from edge_sdk.protocol import Augmentation

Optimiser = Literal["muon", "adamw"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything but the data and the starting network that decides what is learned."""

    episodes: int = 2000
    ways: int | None = None
    """Classes in an episode. None: as many as suit the images' size and the data."""
    shots: int = 2
    """Images that make a class's prototype."""
    queries: int = 2
    """Further images of each class, to be classified."""
    random_shots: bool = False
    """Draw each episode's shots from 1 to `shots`."""
    leave_one_out: bool = True
    """Let every image be a query, against prototypes made of all the others."""
    look_alikes: float = 0.5
    """The share of an episode's classes that are picked for resembling the rest."""
    rotate_classes: bool = False
    mirror_classes: bool = False
    augmentation: Augmentation = "affine"
    dropout: float = 0.0
    prototype_noise: float = 0.0
    """Standard deviation of the noise on each coordinate of a prototype."""
    optimiser: Optimiser | None = None
    """None: Muon, which learns from fewer episodes, or AdamW when fine-tuning."""
    learning_rate: float | None = None
    """The peak of a one-cycle schedule. None: what suits the optimiser, or fine-tuning."""
    weight_decay: float = 0.05
    validate_every: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, below in (
            ("episodes", 1, math.inf),
            ("ways", 2, math.inf),
            ("shots", 1, math.inf),
            ("queries", 1, math.inf),
            ("look_alikes", 0, 1),
            ("dropout", 0, 1),
            ("prototype_noise", 0, math.inf),
            ("learning_rate", 0, 10),
            ("weight_decay", 0, math.inf),
            ("validate_every", 1, math.inf),
            ("seed", 0, 2**63),
        ):
            value = getattr(self, name)
            if value is not None and not least <= value < below:
                upper = f" and below {below}" if below < math.inf else ""
                raise InputError(
                    f"--{name.replace('_', '-')} is {value}; it must be at least {least}{upper}."
                )
        if self.mirror_classes and self.augmentation == "photo":
            raise InputError(
                "--mirror-classes makes a mirror image another class, and --augment photo makes "
                "it the same class. Leave out one of them."
            )

    @property
    def images_per_class(self) -> int:
        return self.shots + self.queries

    @property
    def orientations(self) -> list[tuple[int, bool]]:
        """The quarter turns and mirrorings under which a class counts as a new one."""
        return [
            (turns, mirrored)
            for mirrored in ((False, True) if self.mirror_classes else (False,))
            for turns in range(4 if self.rotate_classes else 1)
        ]

    def ways_for(self, *, classes: int, size: int) -> int:
        """More ways teach more for each image, but all of an episode must fit in memory."""
        affordable = 60 if size <= 48 else 20 if size <= 112 else 8
        return self.ways or min(affordable, classes * len(self.orientations))
