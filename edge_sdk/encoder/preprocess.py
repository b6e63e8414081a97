"""From an upright picture to the tensor that an encoder takes."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from PIL import Image

from edge_sdk.base.arrays import Floats, Pixels
from edge_sdk.encoder.retargeting import retarget
from edge_sdk.errors import InputError
from edge_sdk.images import views
from edge_sdk.images.loading import ImageInput, blaming, open_picture, picture_of, view_of
from edge_sdk.images.views import CACHED_PIXELS, OVERSAMPLING, FineBox, Picture, Size

Interpolation = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
Centring = Literal["round", "floor"]

MAX_SIZE = 4096
MOST_CROPPED_ASPECT = 1.35
"""4:3, and sensors that come close. Up to here, the centre alone gives the better vector."""


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """Resize, cut out the centre, scale to 0..1, subtract `mean` and divide by `std`.

    A picture that is longer than 4:3 is not cut, but fitted into the square whole.
    """

    size: int
    """The side of the square that the network sees."""
    resize: int
    """What the shorter side is resized to before the centre is cut out; at least `size`."""
    squash: bool = False
    """Resize both sides to `resize`, whatever that does to the proportions."""
    interpolation: Interpolation = "bicubic"
    centring: Centring = "round"
    """How an odd margin is halved: torchvision and timm round, transformers floors."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    grey: bool = False

    def __post_init__(self) -> None:
        whole = type(self.size) is int and type(self.resize) is int
        if not (whole and 1 <= self.size <= self.resize <= MAX_SIZE):
            raise InputError(
                f"The size is {self.size!r}, after resizing to {self.resize!r}. Both must be "
                f"whole numbers from 1 to {MAX_SIZE}, and the size may not be the larger."
            )
        for name, value, choices in (
            ("interpolation", self.interpolation, get_args(Interpolation)),
            ("centring", self.centring, get_args(Centring)),
        ):
            if value not in choices:
                raise InputError(f"The {name} is {value!r}; choose from {', '.join(choices)}.")
        for name, numbers in (("mean", self.mean), ("std", self.std)):
            if len(numbers) != self.channels or not all(map(math.isfinite, numbers)):
                raise InputError(
                    f"The {name} is {numbers}; it needs one finite number a channel, "
                    f"{self.channels} in all."
                )
        if min(self.std) <= 0:
            raise InputError(f"The std is {self.std}; it must be above zero.")

    @property
    def channels(self) -> int:
        return 1 if self.grey else 3

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (1, self.channels, self.size, self.size)

    @property
    def min_side(self) -> int:
        """The shorter side down to which a picture can be decoded without changing its vector."""
        return OVERSAMPLING * self.resize

    def retargets(self, size: Size) -> bool:
        """Whether a picture of this size is too long for its centre to stand for it."""
        return not self.squash and max(size) > MOST_CROPPED_ASPECT * min(size)


def prepare(picture: Picture, preprocessing: Preprocessing) -> Floats:
    """Turn an upright RGB picture into the network's input, of shape (1, channels, size, size)."""
    return _tensor(_square(picture, preprocessing), preprocessing)


def prepare_image(image: ImageInput, preprocessing: Preprocessing) -> Floats:
    """As `prepare`, for an image as someone has it. Raises `ImageError`."""
    picture = open_picture(image, min_side=preprocessing.min_side)
    with blaming(image):
        return prepare(picture, preprocessing)


def prepare_pixels(pixels: Pixels, preprocessing: Preprocessing) -> Floats:
    """As `prepare`, for an array (height, width, channels), in a fraction of the time.

    Converting a whole frame would cost more in page faults than all the rest.
    """
    height, width, _ = pixels.shape
    if width * height <= CACHED_PIXELS:
        return prepare(picture_of(pixels), preprocessing)
    # Pillow reads three bytes quickest in their own order, so BGR is swapped last, when small.
    order = -1 if pixels.strides[2] < 0 and not preprocessing.grey else 1
    square = _square(view_of(pixels[..., ::order]), preprocessing)
    return _tensor(square[..., ::order], preprocessing)


def prepare_part(picture: Picture, box: FineBox, preprocessing: Preprocessing) -> Floats:
    """As `prepare`, for just this part of the picture, squashed to a square."""
    size, mode = preprocessing.size, "L" if preprocessing.grey else "RGB"
    square = views.resize(picture, (size, size), preprocessing.interpolation, box, mode)
    return _tensor(np.asarray(square).reshape(size, size, -1), preprocessing)


def _crop_box(size: Size, preprocessing: Preprocessing) -> FineBox:
    """Resizing only this part gives the same pixels as resizing the whole and cutting that."""
    resize = preprocessing.resize
    (left, right), (top, bottom) = (
        _centre(side, resize if preprocessing.squash else resize * side // min(size), preprocessing)
        for side in size
    )
    return left, top, right, bottom


def _square(picture: Picture, preprocessing: Preprocessing) -> Pixels:
    size, mode = preprocessing.size, "L" if preprocessing.grey else "RGB"
    if preprocessing.retargets(picture.size):
        square = retarget(picture, size, preprocessing.interpolation, mode)
    else:
        box = _crop_box(picture.size, preprocessing)
        square = views.resize(picture, (size, size), preprocessing.interpolation, box, mode)
    return np.asarray(square).reshape(size, size, -1)


def _tensor(square: Pixels, preprocessing: Preprocessing) -> Floats:
    tensor = square.transpose(2, 0, 1).astype(np.float32, order="C")[np.newaxis]
    tensor /= 255
    tensor -= np.array(preprocessing.mean, np.float32)[:, None, None]
    tensor /= np.array(preprocessing.std, np.float32)[:, None, None]
    return tensor


def _centre(side: int, resized: int, preprocessing: Preprocessing) -> tuple[float, float]:
    """Where the crop begins and ends along one side, in the original's pixels."""
    margin = resized - preprocessing.size
    start = round(margin / 2) if preprocessing.centring == "round" else margin // 2
    return start * side / resized, (start + preprocessing.size) * side / resized


def probe_picture() -> Image.Image:
    """The picture whose vector every encoder carries. Its pixels are part of the file format.

    It is a still life of shaded balls, because quantised networks answer noise erratically, and
    it is drawn with integers alone, so that every machine draws the same.
    """
    y, x = (axis.astype(np.int32) for axis in np.ogrid[:256, :256])
    wall = np.stack([120 + y // 3, 160 + y // 4, 230 - y // 6], axis=-1)
    grain = (x * 3 + y * y // 40) % 32 + (x // 32 + y // 16) % 2 * 24
    table = np.stack([130 + grain, 85 + grain, 45 + grain // 2], axis=-1)
    pixels = np.where((y < 140)[..., None], wall, table)
    for across, down, radius, colour in (
        (168, 128, 52, (250, 170, 30)),
        (92, 150, 60, (215, 35, 40)),
        (176, 192, 32, (90, 180, 60)),
    ):
        shadow = (x - across - radius // 3) ** 2 + 9 * (y - down - radius) ** 2 < radius**2
        pixels[shadow] = pixels[shadow] * 2 // 3
        ball = (x - across) ** 2 + (y - down) ** 2 < radius**2
        off_light = ((x - across + radius // 3) ** 2 + (y - down + radius // 3) ** 2)[ball, None]
        shade = 256 - 80 * off_light // radius**2
        glint = np.maximum(0, 120 - 2000 * off_light // radius**2)
        pixels[ball] = shade * np.array(colour) // 256 + glint
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
