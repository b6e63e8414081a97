"""From a picture to named objects: the finder says where, and the classifier what."""

from collections.abc import Callable

from PIL import Image

from edge_sdk.encoder.patches import Tiling
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, ImageError
from edge_sdk.home.finding.frames import DECODED_SIDE, crop_of, squared
from edge_sdk.images.loading import ImageInput, Region, Scaled, blaming
from edge_sdk.protocol.items.finder import Finder
from edge_sdk.recognition.finder import locate
from edge_sdk.results import NOTHING_KNOWN, Detection, Found, Prediction

_SURE, _LONG = 0.9, 1.1
_OFFERED = 3


def find_objects(
    image: ImageInput,
    region: Region | None,
    encoder: Encoder,
    finder: Finder,
    name: Callable[[Image.Image], Prediction],
    *,
    tiles: int | None,
    least: float,
) -> Found:
    if finder.inputs != encoder.info.dimensions + 1:
        raise EncoderError("The finder has other dimensions than the patch encoder of its space.")
    tiles = tiles or round(finder.tiles)
    picture, (width, height) = Scaled.open(image, DECODED_SIDE * tiles, region)
    left, top = (max(at, 0) for at in region[:2]) if region else (0, 0)
    objects = []
    with blaming(image):
        patches = Tiling(encoder.info, picture.size, tiles).embed(encoder, picture)
        boxes, confidences = locate(finder, patches, least)
        del patches
        for box, confidence in zip(boxes.tolist(), confidences, strict=True):
            said = _name(crop_of(picture, box), name)
            (x, across), (y, down) = _pixels(box[0], box[2], width), _pixels(box[1], box[3], height)
            place = left + x, top + y, across, down
            rest = said.reason, said.details, said.retired, said.candidates[:_OFFERED]
            objects.append(Detection(place, said.label, said.score, confidence, *rest))
    return Found.of(objects)


def _name(crop: Image.Image, name: Callable[[Image.Image], Prediction]) -> Prediction:
    """Boxes are taught padded and photos are not, so a doubtful long crop is also seen bare."""
    try:
        said = name(squared(crop))
        is_sure = said.label is not None and said.candidates[0].probability >= _SURE
        if is_sure or not said.candidates or max(crop.size) < _LONG * min(crop.size):
            return said
        return min(said, name(crop), key=lambda one: one.candidates[0].distance)
    except ImageError:  # Some encoders have no vector for a black crop.
        return NOTHING_KNOWN


def _pixels(start: float, length: float, side: int) -> tuple[int, int]:
    first = min(round(start * side), side - 1)
    return first, max(min(round((start + length) * side), side) - first, 1)
