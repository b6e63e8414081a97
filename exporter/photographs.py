"""The pictures on which exports are checked, when the user gives none. scikit-image ships them."""

from collections.abc import Iterator

from PIL import Image
from skimage import data

_COLOUR = ("chelsea", "coffee", "rocket", "astronaut")
_OTHERS = ("camera", "coins", "brick", "page", "immunohistochemistry", "hubble_deep_field")


def photographs() -> list[Image.Image]:
    """A cat, a cup, a rocket and an astronaut; wide, square and tall."""
    *others, rocket, astronaut = map(_open, _COLOUR)
    return [*others, rocket.transpose(Image.Transpose.ROTATE_90), astronaut]


def views() -> Iterator[Image.Image]:
    """Fifty pictures: ten photographs, each whole and by its overlapping corners."""
    for photograph in map(_open, _COLOUR + _OTHERS):
        yield photograph
        width, height = photograph.size
        for left in (0, width // 3):
            for top in (0, height // 3):
                yield photograph.crop((left, top, left + 2 * width // 3, top + 2 * height // 3))


def _open(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)()).convert("RGB")
