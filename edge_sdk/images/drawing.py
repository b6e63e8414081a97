"""Draws boxes with their names, heat maps and a caption on a picture."""

import io
import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge_sdk.base.labels import printable
from edge_sdk.images.loading import ImageInput, Region, Scaled, blaming
from edge_sdk.images.views import Size, resize
from edge_sdk.results import Found, Inspection

DRAWN_SIDE = 2048
GREY = "#57606a"
# White text can be read on each.
_COLOURS = (
    *("#1672b8", "#c9400f", "#1a7f37", "#7b4fc4", "#bf2f78", "#0b7a85"),
    *("#8a6500", "#3b4cca", "#a3232b", "#4d7c0f", "#9333a8", "#7c4a21"),
)
_LONGEST_TEXT = 40
_FLAW = "#c9400f"
# Red, green, blue and opacity at these multiples of the threshold: clear, yellow, and then red.
_HEAT_AT = 0.8, 1.0, 1.3
_HEAT = (255, 255, 230), (230, 190, 20), (60, 20, 20), (0, 110, 170)
_REASONS = {
    "unrecognised": "the item is not recognised",
    "no-reference": "it has no reference",
    "blank": "the picture is black or blank",
    "blurred": "the picture is blurred",
}


class Mark(NamedTuple):
    box: tuple[float, float, float, float]
    """x, y, width and height, in full-size pixels."""
    text: str
    colour: str


def colour_of(label: str | None) -> str:
    """The same in every picture."""
    return GREY if label is None else _COLOURS[zlib.crc32(label.encode()) % len(_COLOURS)]


def marks_of(found: Found) -> list[Mark]:
    return [
        Mark(one.box, one.label or one.reason or "unknown", colour_of(one.label))
        for one in found.objects
    ]


def say_counts(counts: Mapping[str, int], unknown: int = 0) -> str:
    parts = [f"{count:,} {label}" for label, count in counts.items()]
    return ", ".join(parts + [f"{unknown:,} unknown"] * bool(unknown)) or "nothing"


def say_found(found: Found) -> str:
    return say_counts(found.counts, len(found.objects) - sum(found.counts.values()))


def flaw_marks(inspection: Inspection) -> list[Mark]:
    return [Mark(one.box, "", _FLAW) for one in inspection.regions]


def say_inspection(said: Inspection) -> str:
    verdict = f"{said.label}: {said.verdict}" if said.label else said.verdict
    if said.reason:
        return f"{verdict}, since {_REASONS[said.reason]}"
    return f"{verdict} (score {said.score:.3f}, threshold {said.threshold:.3f})"


def drawn(
    image: ImageInput,
    marks: Iterable[Mark],
    caption: str = "",
    *,
    longest: int = DRAWN_SIDE,
    region: Region | None = None,
    heats: Iterable[tuple[Region | None, Inspection]] = (),
) -> bytes:
    """A JPEG of the upright picture, of `longest` pixels at most and without metadata.

    Each of the `heats` is the inspection of a region, or of it all.
    """
    whole, size = Scaled.open(image, longest, region)
    scale = min(1, longest / max(whole.size))
    width, height = (max(1, round(side * scale)) for side in whole.size)
    with blaming(image):
        picture = resize(whole, (width, height), "bicubic")
        picture.info = {}
        for area, inspection in heats:
            _draw_heat(picture, inspection, area or (0, 0, *size), size)
        draw_marks(picture, marks, size)
        picture = _captioned(picture, caption) if caption else picture
        picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()


def draw_marks(picture: Image.Image, marks: Iterable[Mark], size: Size) -> None:
    """In place, on a picture whose full size is `size`. The first mark lies on top."""
    draw, font, scale = ImageDraw.Draw(picture), _font(picture), picture.width / size[0]
    line, placed = max(1, round(max(picture.size) / 400)), list(marks)[::-1]
    for box, _, colour in placed:
        x, y, width, height = (number * scale for number in box)
        draw.rectangle((x, y, x + width, y + height), outline=colour, width=line)
    for box, text, colour in (mark for mark in placed if mark.text):
        text = printable(text)[:_LONGEST_TEXT]
        _, _, width, height = font.getbbox(text)
        width, height = width + 2 * line, max(height, font.getbbox("g")[3]) + line
        x = max(0, min(box[0] * scale, picture.width - width))
        y = max(0, box[1] * scale - height)
        draw.rectangle((x, y, x + width, y + height), fill=colour)
        draw.text((x + line, y), text, "white", font)


def _draw_heat(picture: Image.Image, said: Inspection, area: Region, size: Size) -> None:
    """The scale is tied to the threshold, and not to the picture, so a good item looks calm."""
    if said.heat is None or not said.threshold:
        return
    (x, y, width, height), scale = area, picture.width / size[0]
    ends = np.clip([(x, y), (x + width, y + height)], 0, size) * scale
    (left, top), (right, bottom) = np.rint(ends).astype(int).tolist()
    shape = max(right - left, 1), max(bottom - top, 1)
    smooth = Image.fromarray(said.heat / said.threshold).resize(shape, Image.Resampling.BILINEAR)
    channels = [np.interp(np.asarray(smooth), _HEAT_AT, one).astype(np.uint8) for one in _HEAT]
    tint = Image.fromarray(np.dstack(channels))
    picture.paste(tint, (left, top), tint)


def _captioned(picture: Image.Image, caption: str) -> Image.Image:
    """The caption goes below, where it hides nothing."""
    font, lines = _font(picture), [""]
    margin = round(font.getbbox("g")[3] / 2)
    for word in printable(caption).split(" "):
        if lines[-1] and font.getlength(lines[-1] + word) > picture.width - 2 * margin:
            lines.append("")
        lines[-1] += f"{word} "
    text = "\n".join(lines)
    height = round(ImageDraw.Draw(picture).textbbox((0, 0), f"{text}g", font)[3]) + 2 * margin
    sheet = Image.new("RGB", (picture.width, picture.height + height), "#1b2330")
    sheet.paste(picture)
    ImageDraw.Draw(sheet).text((margin, picture.height + margin), text, "white", font)
    return sheet


def _font(picture: Image.Image) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(11, round(max(picture.size) / 64)))
