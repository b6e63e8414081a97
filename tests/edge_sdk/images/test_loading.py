import io
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import ExifTags, Image

from edge_sdk.errors import ImageError, InputError
from edge_sdk.images.loading import from_bgr, load_image
from tests.edge_sdk.images.samples import difference, png, saved, scene

# What a camera held in each of the eight ways records.
AS_RECORDED = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels),
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM"]
HEIC_START = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def turned(picture, orientation, format="JPEG"):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    recorded = Image.fromarray(AS_RECORDED[orientation](np.asarray(picture)))
    return saved(recorded, format, exif=exif.tobytes())


def test_every_form_of_input_gives_the_same_picture(tmp_path):
    path = tmp_path / "猫 кошка 🐈.PNG"
    scene().save(path)
    with Image.open(path) as opened:
        for image in (path, str(path), path.read_bytes(), opened, np.asarray(scene())):
            assert difference(load_image(image), scene()) == 0


@pytest.mark.parametrize("format", FORMATS)
def test_format_is_read_whatever_the_extension(format, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(saved(scene(), format))
    picture = load_image(tmp_path / "photo.jpg")
    assert picture.mode == "RGB"
    assert difference(picture, scene()) < 6


@pytest.mark.parametrize("format", ["GIF", "WEBP", "TIFF", "MPO", "PNG"])
def test_first_of_several_frames_is_used(format):
    content = saved(scene(), format, save_all=True, append_images=[Image.new("RGB", (96, 64))])
    assert difference(load_image(content), scene()) < 6


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", AS_RECORDED)
def test_sideways_photo_is_turned_upright_once(format, orientation):
    content = turned(scene(), orientation, format)
    for image in (content, Image.open(io.BytesIO(content))):
        upright = load_image(image)
        assert difference(upright, scene()) < 6
        assert difference(load_image(upright), upright) == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "exif", [b"garbage!", b"II*\0\xff\xff\xff\x7f", b"II*\0\x08\0\0\0\xff\xff"]
)
def test_broken_exif_does_not_spoil_good_pixels(exif):
    for format in ("JPEG", "PNG", "WEBP"):
        content = saved(scene(), format, exif=b"Exif\0\0" + exif)
        assert difference(load_image(content), scene()) < 6


def test_callers_picture_is_left_as_it_was():
    opened = Image.open(io.BytesIO(turned(scene(640, 480), 6)))
    load_image(opened, min_side=32, region=(0, 0, 10, 10))
    assert opened.size == (480, 640)
    assert opened.getexif()[ExifTags.Base.Orientation] == 6


@pytest.mark.parametrize(
    ("min_side", "size"),
    [(None, (640, 480)), (241, (640, 480)), (240, (320, 240)), (100, (160, 120)), (1, (80, 60))],
)
def test_jpeg_is_decoded_smaller_but_never_below_min_side(min_side, size):
    assert load_image(turned(scene(640, 480), 6), min_side=min_side).size == size


@pytest.mark.parametrize("orientation", AS_RECORDED)
def test_region_is_in_full_size_upright_pixels_even_when_decoding_smaller(orientation):
    photo = scene(803, 601)
    part = load_image(turned(photo, orientation), min_side=64, region=(400, 200, 320, 280))
    assert part.size == (80, 70)
    assert difference(part, photo.crop((400, 200, 720, 480)).resize(part.size)) < 5


@given(st.tuples(*[st.integers(-30, 110)] * 2, *[st.integers(1, 130)] * 2), st.integers(1, 40))
def test_region_is_clipped_alike_for_every_input(region, min_side):
    x, y, width, height = region
    pixels = np.asarray(scene())
    expected = pixels[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
    if not expected.size:
        for image in (pixels, scene(), saved(scene(), "JPEG")):
            with pytest.raises(ImageError, match="lies outside its 96 x 64 pixels"):
                load_image(image, min_side=min_side, region=region)
        return
    for image in (pixels, scene(), saved(scene(), "BMP")):
        assert difference(load_image(image, region=region), expected) == 0
    assert difference(from_bgr(pixels[..., ::-1], region=region), expected) == 0
    smaller = load_image(saved(scene(), "JPEG"), min_side=min_side, region=region)
    assert min(smaller.size) >= min(min_side, *expected.shape[:2])


def test_region_may_come_straight_from_a_detector():
    assert load_image(scene(), region=np.float32([9.6, 0, 20.2, 30])).size == (20, 30)


@pytest.mark.parametrize(
    "region", [(0, 0, 0, 5), (0, 0, 5, -1), (1, 2, 3), "1234", (0, 0, np.nan, 1)]
)
def test_malformed_region_is_the_callers_fault_not_the_images(region):
    with pytest.raises(InputError, match="x, y, width and height") as caught:
        load_image(scene(), region=region)
    assert not isinstance(caught.value, ImageError)


@pytest.mark.parametrize("read", [load_image, from_bgr])
@pytest.mark.parametrize(
    "array",
    [np.zeros((8, 8, 3)), np.zeros((8, 8), "i4"), np.zeros((3, 8, 8), "u1"), np.zeros(8, "u1")],
    ids=["float", "32-bit", "channels first", "flat"],
)
def test_wrong_array_is_told_what_is_wanted(read, array):
    with pytest.raises(ImageError, match=r"of shape .* Give uint8 .* \(height, width, 3\)"):
        read(array)


def test_grey_frames_are_taken():
    grey = np.asarray(scene().convert("L"))
    for frame in (grey, grey[..., None]):
        assert difference(load_image(frame), np.dstack([grey] * 3)) == 0
        assert difference(from_bgr(frame), np.dstack([grey] * 3)) == 0


def test_from_bgr_drops_padding_and_survives_the_cameras_next_frame():
    frame = np.full((4, 4, 4), (1, 2, 3, 0), np.uint8)
    pixels = from_bgr(frame)
    frame[:] = 0
    assert pixels.tolist() == [[[3, 2, 1]] * 4] * 4


@pytest.mark.parametrize(
    ("read", "image", "message"),
    [
        (from_bgr, None, "OpenCV gives None"),
        (load_image, ["a.jpg"], "give a path, bytes, a PIL image or a uint8 RGB array, not list"),
        (load_image, np.zeros((0, 8, 3), np.uint8), "it is empty"),
        (load_image, Image.new("RGB", (0, 0)), "it is empty"),
        (load_image, "a\0b", "not a possible file name"),
    ],
)
def test_what_is_no_image_is_explained(read, image, message):
    with pytest.raises(ImageError, match=message):
        read(image)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        pytest.param(lambda path: None, "No such file", id="missing"),
        pytest.param(lambda path: path.touch(), "the file is empty", id="empty"),
        pytest.param(lambda path: path.mkdir(), "a folder", id="folder"),
        pytest.param(os.mkfifo, "not a regular file", id="pipe"),
        pytest.param(lambda path: path.write_text("<html>"), "not a JPEG, PNG", id="text"),
        pytest.param(lambda path: scene().save(path, "EPS"), "not a JPEG, PNG", id="postscript"),
        pytest.param(
            lambda path: path.write_bytes(saved(scene(), "JPEG")[:-300]),
            "truncated",
            id="cut short",
        ),
    ],
)
def test_error_names_the_file_and_the_cause(make, message, tmp_path):
    make(tmp_path / "bad.jpg")
    with pytest.raises(ImageError, match=message) as caught:
        load_image(tmp_path / "bad.jpg")
    assert str(caught.value).startswith(f"{tmp_path / 'bad.jpg'}: ")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", FORMATS)
def test_damaged_file_loads_or_raises_image_error(format):
    random = np.random.default_rng(0)
    whole = np.frombuffer(saved(scene(24, 16), format), np.uint8)
    refused = 0
    for _ in range(60):
        damaged = whole[: random.integers(1, 2 * len(whole))].copy()
        damaged[random.integers(len(damaged), size=2)] = random.integers(256, size=2)
        try:
            assert load_image(damaged.tobytes(), min_side=8).mode == "RGB"
        except ImageError:
            refused += 1
    assert refused


def test_heic_loads_with_its_plugin():
    pillow_heif = pytest.importorskip("pillow_heif")
    file = io.BytesIO()
    sideways = Image.open(io.BytesIO(turned(scene(), 6)))
    pillow_heif.encode("RGB", sideways.size, sideways.tobytes(), file, exif=sideways.info["exif"])
    assert difference(load_image(file.getvalue()), scene()) < 6


def test_heic_without_its_plugin_names_the_plugin(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"HEIC .* pip install pillow-heif"):
        load_image(HEIC_START)


def test_200_megapixel_photo_loads_without_touching_pillows_limit():
    content = saved(Image.new("L", (16320, 12240), 90), "JPEG")
    limit = Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        picture = load_image(content, min_side=384)
    assert (picture.size, picture.getpixel((0, 0))) == ((2040, 1530), (90, 90, 90))
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("size", [(16000, 16000), (1, 1_000_001), (2**31 - 1, 2**31 - 1)])
def test_image_past_the_limit_is_refused_from_its_header(size):
    with pytest.raises(ImageError, match="The limit is 250 megapixels"):
        load_image(png(*size))


def test_loading_a_jpeg_imports_no_other_decoder(tmp_path):
    scene().save(tmp_path / "a.jpg")
    code = (
        "import sys, edge_sdk.images.loading as i; i.load_image(sys.argv[1]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.jpg"], text=True)
    assert "PIL.JpegImagePlugin" in modules.split()
    assert not {"PIL.AvifImagePlugin", "pillow_heif", "onnxruntime"} & set(modules.split())
