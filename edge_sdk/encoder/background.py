"""What an encoder makes of pictures that show nothing.

Unrelated pictures have a cosine near 0 in one encoder and near 0.5 in another, and nobody teaches
negatives. So each encoder file carries its vectors of some generated pictures, and scores are
measured from them. Only the vectors are part of the format; the pictures may change.
"""

import base64
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from edge_sdk.base.arrays import Floats
from edge_sdk.protocol.wire import Fields

MAX_ROWS = 64
_SIDE = 256


@dataclass(frozen=True)
class Background:
    """Rows of little-endian float16, scaled to unit length. Either kind may be empty."""

    blanks: bytes = field(default=b"", repr=False)
    """Frames with nothing in them: black, white, grey and noise."""
    clutter: bytes = field(default=b"", repr=False)
    """Heaps of random shapes, which stand in for photographs of something else."""

    def fields(self) -> dict[str, str]:
        """The map to put in the encoder's JSON metadata."""
        return {name: base64.b64encode(rows).decode() for name, rows in vars(self).items()}

    @classmethod
    def read(cls, fields: Fields, *, dimensions: int) -> "Background":
        """Read that map, or raise `FormatError`."""
        return cls(*(_read_rows(fields, name, dimensions) for name in ("blanks", "clutter")))


def measure_background(embed: Callable[[Image.Image], Floats]) -> Background:
    """Show the generated pictures to an encoder: `embed` maps an RGB picture to its vector."""
    return Background(_pack(map(embed, _blank_frames())), _pack(map(embed, _heaps_of_shapes())))


def _pack(vectors: Iterable[Floats]) -> bytes:
    # A network without biases maps a black frame to zero, which has no direction.
    return b"".join(
        (vector / length).astype("<f2").tobytes()
        for vector in vectors
        if 0 < (length := np.linalg.norm(vector)) < np.inf
    )


def _read_rows(fields: Fields, name: str, dimensions: int) -> bytes:
    try:
        content = base64.b64decode(fields.get(name, str, ""), validate=True)
        rows = np.frombuffer(content, "<f2").reshape(-1, dimensions)
    except ValueError as error:
        raise fields.wrong(name, f"is not base64 for rows of {dimensions} float16") from error
    if len(rows) > MAX_ROWS or not (np.abs(rows) <= 1).all():
        raise fields.wrong(name, f"is not at most {MAX_ROWS} vectors of unit length")
    return content


def _blank_frames() -> Iterator[Image.Image]:
    # Unlike the newer generators, RandomState draws the same numbers in every release of numpy.
    random = np.random.RandomState(0)
    for level, noise, channels in (
        (0, 0, 1),
        (128, 0, 1),
        (255, 0, 1),
        (8, 4, 3),
        (180, 3, 3),
        (128, 25, 1),
        (128, 70, 1),
        (128, 70, 3),
    ):
        pixels = random.normal(level, noise, (_SIDE, _SIDE, channels)).repeat(3 // channels, axis=2)
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _heaps_of_shapes() -> Iterator[Image.Image]:
    """From a few large shapes to hundreds of small ones, sharp and blurred."""
    from PIL import ImageDraw, ImageFilter  # Only the exporter draws, and these load FreeType.

    random = np.random.RandomState(0)

    def colour() -> tuple[int, ...]:
        return tuple(
            int(level) for level in random.normal(random.uniform(0, 255), 40, 3).clip(0, 255)
        )

    for number in range(16):
        picture = Image.new("RGB", (_SIDE, _SIDE), colour())
        draw = ImageDraw.Draw(picture)
        for shape in range(int(4 * 1.4**number)):
            centre = random.uniform(0, _SIDE, 2)
            reach = random.uniform(0.3, 1, 2) * 120 / (1 + shape) ** 0.4
            box = [*(centre - reach), *(centre + reach)]
            kind = random.randint(3) if number % 2 else number // 2 % 3
            if kind == 0:
                draw.rectangle(box, colour())
            elif kind == 1:
                draw.ellipse(box, colour())
            else:
                corners = centre + reach * random.uniform(-1.5, 1.5, (3, 2))
                draw.polygon(corners.ravel().tolist(), colour())
        yield picture.filter(ImageFilter.GaussianBlur(number % 4 * 0.7))
