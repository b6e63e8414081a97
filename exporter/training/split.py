"""Which classes are trained on and which are held out, and whether they are enough."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from edge_sdk import InputError
from exporter.training.recipe import Recipe

_NAMED_AT_MOST = 12


@dataclass(frozen=True)
class Split:
    training: tuple[str, ...]
    validation: tuple[str, ...]


def hold_out(labels: Sequence[str], patterns: Sequence[str], *, seed: int) -> Split:
    """Hold out the labels that match shell patterns; with none, a random tenth, at least two."""
    held: set[str] = set()
    for pattern in patterns:
        matches = {label for label in labels if label == pattern or fnmatchcase(label, pattern)}
        if not matches:
            raise InputError(f"--hold-out {pattern!r} matches none of {_names(labels)}.")
        held |= matches
    if not patterns:
        if len(labels) < 4:
            raise InputError(
                f"Found only {_names(labels)}. Training needs 4 classes or more, each in a "
                "subfolder: 2 to learn from and 2 to validate on. With 2 or 3, give other images "
                "as --validation."
            )
        order = np.random.default_rng(seed).permutation(len(labels))
        held = {labels[index] for index in order[: max(2, len(labels) // 10)]}
    return Split(
        training=tuple(label for label in labels if label not in held),
        validation=tuple(label for label in labels if label in held),
    )


def require_enough(split: Split, images: Mapping[str, Sized], recipe: Recipe) -> None:
    """Name whatever has too few classes or images to fill an episode or a validation."""
    if len(split.training) < 2:
        raise InputError(f"Training needs 2 classes or more, and has {_names(split.training)}.")
    if len(split.validation) < 2:
        raise InputError(f"Validation needs 2 classes or more, and has {_names(split.validation)}.")
    if recipe.ways and recipe.ways > len(split.training) * len(recipe.orientations):
        raise InputError(
            f"--ways {recipe.ways} needs more classes to train on than {_names(split.training)}; "
            f"{len(split.validation)} more are held out. Add classes or lower --ways."
        )
    short = [
        f"{label!r} has {len(images[label])}"
        for labels, needed in ((split.training, recipe.images_per_class), (split.validation, 2))
        for label in labels
        if len(images[label]) < needed
    ]
    if short:
        raise InputError(
            f"Too few usable images: {_listing(short)}. A class needs {recipe.images_per_class} "
            f"to be trained on (--shots {recipe.shots} and --queries {recipe.queries}), and 2 to "
            "be held out. Add images, remove these classes or lower those options."
        )


def _names(labels: Sequence[str]) -> str:
    noun = "class" if len(labels) == 1 else "classes"
    listing = f" ({_listing([repr(label) for label in labels])})" if labels else ""
    return f"{len(labels):,} {noun}{listing}"


def _listing(items: Sequence[str]) -> str:
    more = len(items) - _NAMED_AT_MOST
    return ", ".join(items[:_NAMED_AT_MOST]) + (f" and {more:,} more" if more > 0 else "")
