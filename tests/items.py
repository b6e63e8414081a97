"""Drawn items for inspection, which the tiny patch encoder of `scenes` can tell apart."""

import numpy as np
from PIL import Image, ImageDraw

from tests.scenes import COLOURS

SPOT = 84, 90, 24, 12
"""x, y, width and height of a hole, which lies within every item."""


def item(seed, colour="red", *, hole=False):
    """A disc of some size, somewhere near the middle."""
    random = np.random.default_rng(seed)
    picture = Image.fromarray(random.integers(20, 30, (192, 192, 3), np.uint8))
    (x, y), radius = random.integers(78, 114, 2), random.integers(60, 70)
    draw = ImageDraw.Draw(picture)
    draw.ellipse((x - radius, y - radius, x + radius, y + radius), COLOURS[colour])
    if hole:
        left, top, width, height = SPOT
        draw.rectangle((left, top, left + width, top + height), "black")
    return picture


def items(seeds, colour="red"):
    return [item(seed, colour) for seed in seeds]


def save_items(folder, seeds, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        item(seed, **options).save(folder / f"{seed}.png")
    return folder


def shows_the_hole(box, offset=(0, 0)):
    x, y, width, height = box
    middle = np.add(SPOT[:2], offset) + np.divide(SPOT[2:], 2)
    return x <= middle[0] <= x + width and y <= middle[1] <= y + height and width * height < 72**2
