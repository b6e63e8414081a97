"""Files and arrays as cameras, scanners and designers really make them."""

import io
import re
import struct

import numpy as np
import pytest
from PIL import Image, ImageDraw, TiffImagePlugin

from edge_sdk import ImageError, from_bgr
from edge_sdk.images.kept import shrink_to_keep
from edge_sdk.images.loading import load_image
from tests.edge_sdk.images.samples import difference, saved, scene

JPEGS = [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"subsampling": 0, "quality": 98}]


def grainy(seed, size=(160, 120)):
    noise = np.random.default_rng(seed).normal(0, 12, (*size[::-1], 3))
    return Image.fromarray((np.asarray(scene(*size)) + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("options", JPEGS, ids=str)
@pytest.mark.parametrize("min_side", [None, 30])
def test_a_jpeg_without_its_end_marker_is_whole(options, min_side):
    (exif := Image.Exif())[0x0112] = 6
    for seed in range(8):
        whole = saved(grainy(seed), "JPEG", exif=exif, **options)
        for lacking in (1, 2):
            read = load_image(whole[:-lacking], min_side=min_side)
            assert read.tobytes() == load_image(whole, min_side=min_side).tobytes()


@pytest.mark.parametrize("options", JPEGS, ids=str)
def test_a_jpeg_that_was_cut_is_still_refused(options):
    whole = saved(grainy(0), "JPEG", **options)
    for share in (0.3, 0.5, 0.7, 0.9, 0.97):
        with pytest.raises(ImageError, match="cannot be decoded"):
            load_image(whole[: int(share * len(whole))])


def tiff(image, **tags):
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    for name, value in tags.items():
        directory[{"preview": 254, "below": 330, "dng": 50706}[name]] = value
    return saved(image, "TIFF", tiffinfo=directory)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tif", tiff(scene(), dng=b"\1\4\0\0")),
        ("a", tiff(scene(), preview=1, below=8)),
        ("a.NEF", tiff(scene())),
        ("a.raf", b"FUJIFILMCCD-RAW 0201"),
    ],
    ids=["dng", "thumbnail", "nef", "raf"],
)
def test_camera_raw_is_not_taken_for_its_thumbnail(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ImageError, match="camera RAW"):
        load_image(tmp_path / name)


@pytest.mark.parametrize("order", [1, -1])
def test_a_preview_page_is_passed_over_for_a_larger_one(order):
    with TiffImagePlugin.AppendingTiffWriter(content := io.BytesIO()) as pages:
        for size in [(16, 12), (64, 48)][::order]:
            pages.write(tiff(scene(*size), preview=1))
            pages.newFrame()
    assert load_image(content.getvalue()).size == (64, 48)


def test_a_progressive_jpeg_is_refused_if_any_scan_is_missing_or_zeros():
    whole = saved(grainy(0), "JPEG", progressive=True)
    for scan in list(re.finditer(rb"\xff\xda", whole))[1:]:
        for cut in (whole[: scan.start()], whole[: scan.start() + 40].ljust(len(whole), b"\0")):
            with pytest.raises(ImageError, match="cannot be decoded"):
                load_image(cut)


def icon(colour, *, ring, mode="RGBA"):
    draw = ImageDraw.Draw(picture := Image.new("RGBA", (64, 64), (255, 255, 255, 0)))
    draw.ellipse((8, 8, 56, 56), None, colour, 6) if ring else draw.line((8, 8, 56, 56), colour, 6)
    return picture.quantize() if mode == "P" else picture.convert(mode)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("colour", ["white", "#f4f4f0", "#ffffff80"])
def test_white_on_transparent_can_be_told_apart(mode, colour):
    ring, line = (load_image(saved(icon(colour, ring=one, mode=mode), "PNG")) for one in (1, 0))
    assert difference(ring, line) > 15
    assert load_image(icon(colour, ring=1, mode=mode), region=(0, 0, 4, 4)).getpixel((0, 0)) == (
        0,
        0,
        0,
    )


@pytest.mark.parametrize("colour", ["black", "yellow", "silver", "#ffffff00"])
def test_other_transparent_pictures_lie_over_white(colour):
    assert load_image(icon(colour, ring=True)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [12, 16])
def test_deep_grey_whose_zero_is_white_is_no_negative(order, bits):
    grey = np.array(scene().convert("L"))
    grey[0, 0] = 0
    strip = np.round((255 - grey) / 255 * (2**bits - 1)).astype(order + "u2").tobytes()
    height, width = grey.shape
    tags = {256: width, 257: height, 258: 16, 259: 1, 262: 0, 273: 8, 278: height, 279: len(strip)}
    entries = b"".join(struct.pack(order + "HHII", tag, 4, 1, n) for tag, n in tags.items())
    head = {"<": b"II", ">": b"MM"}[order] + struct.pack(order + "HI", 42, 8 + len(strip))
    content = head + strip + struct.pack(order + "H", len(tags)) + entries + bytes(4)
    assert difference(load_image(content).convert("L"), grey) < 0.5


def test_each_call_that_four_channels_are_advised_gives_the_picture():
    rgb = np.asarray(scene())
    rgbx, bgrx = (np.dstack([one, np.full_like(rgb[..., 0], 255)]) for one in (rgb, rgb[..., ::-1]))
    with pytest.raises(ImageError, match=r"picamera2.*\[\.\.\., :3\].*from_bgr.*fromarray"):
        load_image(rgbx)
    for advised in (rgbx[..., :3], from_bgr(bgrx), Image.fromarray(rgbx)):
        assert difference(load_image(advised), rgb) == 0


@pytest.mark.parametrize("side", [129, 224, 400, 512, 700])
@pytest.mark.parametrize("levels", [[0, 255], range(256)], ids=["harsh", "even"])
def test_noise_of_any_size_can_be_kept(side, levels):
    noise = np.random.default_rng(0).choice(np.uint8(levels), (side, side, 3))
    assert load_image(shrink_to_keep(Image.fromarray(noise))).width == min(side, 512)
