import numpy as np
import pytest
from PIL import Image

from edge_sdk.images.loading import load_image
from tests.edge_sdk.images.samples import deep_png, deep_tiff, difference, saved, scene

COLOUR = np.asarray(scene())
GREY = np.asarray(scene().convert("L"))


def deepened(pixels, bits):
    return np.round(pixels / 255 * (2**bits - 1)).astype(np.uint16)


@pytest.mark.parametrize("mode", Image.MODES)
def test_every_mode_becomes_rgb(mode):
    picture = load_image(Image.new(mode, (3, 2)))
    assert (picture.mode, picture.size) == ("RGB", (3, 2))


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG")])
def test_colours_survive(mode, format):
    content = saved(scene().convert(mode, palette=Image.Palette.ADAPTIVE), format)
    assert difference(load_image(content), COLOUR) < 6


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_grey_sensor_data_in_16_bits_looks_like_its_8_bit_twin(bits, format):
    content = saved(Image.fromarray(deepened(GREY, bits)), format)
    assert difference(load_image(content), np.dstack([GREY] * 3)) == 0


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    "write",
    [
        pytest.param(deep_png, id="png"),
        pytest.param(
            lambda rgb: deep_png(np.dstack([rgb, 0 * GREY + np.uint16(65535)])), id="alpha"
        ),
        pytest.param(lambda rgb: deep_tiff(rgb, "<"), id="tiff"),
        pytest.param(lambda rgb: deep_tiff(rgb, ">"), id="big-endian tiff"),
        pytest.param(lambda rgb: deep_tiff(rgb, ">", compressed=True), id="compressed tiff"),
    ],
)
def test_colour_sensor_data_in_16_bits_looks_like_its_8_bit_twin(bits, write):
    assert difference(load_image(write(deepened(COLOUR, bits))), COLOUR) == 0


def test_alpha_in_the_sensors_own_depth_does_not_fade_the_picture():
    opaque = np.asarray(scene().convert("RGBA"))
    assert difference(load_image(deep_png(deepened(opaque, 12))), COLOUR) == 0


def test_depth_is_judged_on_the_whole_picture_not_the_region():
    samples = np.uint16([[200, 4095]])
    assert load_image(Image.fromarray(samples), region=(0, 0, 1, 1)).getpixel((0, 0))[0] == 12


@pytest.mark.parametrize(
    ("samples", "levels"),
    [
        pytest.param(np.float32([0, 0.2, 1]), [0, 51, 255], id="0 to 1"),
        pytest.param(np.float32([0, 51, 200]), [0, 51, 200], id="0 to 255"),
        pytest.param(np.float32([-1, -0.6, 1]), [0, 51, 255], id="-1 to 1"),
        pytest.param(np.float32([np.nan, np.inf, 0.2]), [0, 0, 51], id="holes"),
        pytest.param(np.float32([-3e38, 3e38]), [0, 255], id="extremes"),
        pytest.param(np.int32([0, 200_000, 1_000_000]), [0, 51, 255], id="32-bit"),
        pytest.param(np.int32([-1000, 3095]), [0, 255], id="signed"),
    ],
)
def test_scientific_tiff_is_neither_black_nor_white(samples, levels):
    content = saved(Image.fromarray(samples[None]), "TIFF")
    assert np.asarray(load_image(content))[0, :, 0].tolist() == levels


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(saved(Image.new("RGBA", (2, 2), (200, 0, 0, 0)), "PNG"), id="alpha"),
        pytest.param(saved(Image.new("LA", (2, 2), (9, 0)), "PNG"), id="grey alpha"),
        pytest.param(saved(Image.new("P", (2, 2)), "GIF", transparency=0), id="palette"),
        pytest.param(saved(Image.new("RGB", (2, 2)), "PNG", transparency=(0, 0, 0)), id="keyed"),
        pytest.param(saved(Image.new("I;16", (2, 2), 999), "PNG", transparency=999), id="16-bit"),
    ],
)
def test_hidden_colour_stays_hidden(content):
    assert load_image(content).getpixel((0, 0)) == (255, 255, 255)
