"""The scale of a frame with more than 8 bits a sample."""

import io
from itertools import pairwise

import numpy as np
import pytest
import tifffile
from PIL import Image

from edge_sdk import ImageError, from_bgr
from edge_sdk.images.loading import load_image
from tests.edge_sdk.images.samples import deep_png, deep_tiff, difference, png, saved, scene

COLOUR = np.asarray(scene(192, 144))
GREY = COLOUR[..., :1].repeat(3, axis=2)


def exposed(pixels, white):
    return np.round(pixels / 255 * white).astype(np.uint16)


def pnm(samples, maxval=65535, *, plain=False):
    height, width = samples.shape[:2]
    kind = (3 if samples.ndim == 3 else 2) + (0 if plain else 3)
    header = b"P%d\n# A camera.\n%d %d\n%d\n" % (kind, width, height, maxval)
    if plain:
        return header + b"# Its samples.\n" + " ".join(map(str, samples.ravel())).encode()
    return header + samples.astype(">u2").tobytes()


def tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def planes(samples, **options):
    return tiff(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", **options)


def grey_and_alpha(samples):
    pairs = np.dstack([samples[..., 0], np.full(samples.shape[:2], 65535)]).astype(">u2")
    rows = b"".join(b"\0" + row.tobytes() for row in pairs)
    return png(*samples.shape[1::-1], depth=16, colour_type=4, rows=rows)


# Each takes samples of shape (height, width, 3).
CARRIERS = {
    "grey PNG": (GREY, lambda rgb: saved(Image.fromarray(rgb[..., 0]), "PNG")),
    "grey PNG with alpha": (GREY, grey_and_alpha),
    "grey TIFF": (GREY, lambda rgb: tiff(rgb[..., 0])),
    "float TIFF": (GREY, lambda rgb: tiff(rgb[..., 0].astype(np.float32))),
    "PGM": (GREY, lambda rgb: pnm(rgb[..., 0])),
    "grey PIL image": (GREY, lambda rgb: Image.fromarray(rgb[..., 0])),
    "grey array": (GREY, lambda rgb: rgb[..., 0]),
    "PNG": (COLOUR, deep_png),
    "TIFF": (COLOUR, lambda rgb: deep_tiff(rgb, "<", compressed=True)),
    "TIFF in planes": (COLOUR, planes),
    "big-endian TIFF in planes": (COLOUR, lambda rgb: planes(rgb, byteorder=">")),
    "PPM": (COLOUR, pnm),
    "plain PPM": (COLOUR, lambda rgb: pnm(rgb, plain=True)),
    "opened PPM": (COLOUR, lambda rgb: Image.open(io.BytesIO(pnm(rgb)))),
    "opened PNG": (COLOUR, lambda rgb: Image.open(io.BytesIO(deep_png(rgb)))),
    "array": (COLOUR, lambda rgb: rgb),
    "big-endian array": (COLOUR, lambda rgb: rgb.astype(">u2")),
    "OpenCV frame": (COLOUR, lambda rgb: from_bgr(rgb[..., ::-1])),
}
DEFECTS = {
    "one pixel": np.s_[70, 90],
    "scattered pixels": np.s_[::7, ::5],
    "a cluster": np.s_[50:55, 100:105],
    "a column": np.s_[:, 31],
    "a row": np.s_[0],
}


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_hot_pixel_changes_no_other(carrier, bits):
    twin, write = CARRIERS[carrier]
    samples, expected = exposed(twin, 2**bits - 1), twin.copy()
    samples[70, 90], expected[70, 90] = 65535, 255
    assert difference(load_image(write(samples)), expected) == 0


@pytest.mark.parametrize("defect", DEFECTS)
@pytest.mark.parametrize("carrier", ["grey PNG", "PNG"])
def test_a_sensors_defects_leave_the_scale_alone(carrier, defect):
    twin, write = CARRIERS[carrier]
    samples, expected = exposed(twin, 4095), twin.copy()
    samples[DEFECTS[defect]], expected[DEFECTS[defect]] = 65535, 255
    assert difference(load_image(write(samples)), expected) == 0


@pytest.mark.parametrize("stray", [3e38, 40, -9999])
def test_floats_from_0_to_1_outlast_a_stray_value(stray):
    samples, expected = (GREY[..., 0] / 255).astype(np.float32), GREY.copy()
    samples[70, 90], expected[70, 90] = stray, 255 * (stray > 0)
    assert difference(load_image(tiff(samples)), expected) == 0


def test_a_small_bright_object_is_no_defect():
    samples = np.full((480, 640), 200, np.uint16)
    samples[100:140, 100:140] = 3000
    assert np.unique(load_image(Image.fromarray(samples))).tolist() == [12, 187]


def grey_with_a_bright(part, size=(1080, 1440)):
    samples = np.full(size, 800, np.uint16)
    samples[part] = 4095
    return load_image(samples).getpixel((0, 0))[0]


@pytest.mark.parametrize(("height", "width"), [(56, 56), (20, 20), (2, 1000), (9, 10)])
def test_brightness_stays_as_a_bright_part_moves(height, width):
    places = (np.s_[at : at + height, at : at + width] for at in range(100, 107))
    assert len(set(map(grey_with_a_bright, places))) == 1


def test_brightness_never_jumps_as_a_glint_grows():
    greys = [grey_with_a_bright(np.s_[50:54, 50 : 52 + n], (200, 200)) for n in range(60)]
    assert (greys[0], greys[-1]) == (199, 50)
    assert max(before / after for before, after in pairwise(greys)) < 1.1


def test_a_small_part_on_a_dark_field_keeps_its_shades():
    samples = np.full((1080, 1440), 60, np.uint16)
    samples[500:540, 500:540] = np.linspace(1000, 4000, 40)
    assert len(np.unique(load_image(samples, region=(500, 500, 40, 40)))) >= 30


@pytest.mark.parametrize(
    ("carrier", "dimmest"), [("grey PIL image", 100), ("PPM", 100), ("float TIFF", 0.5)]
)
def test_brightness_never_jumps_as_the_light_grows(carrier, dimmest):
    twin, write = CARRIERS[carrier]
    step, kind = 1.1, np.float32 if dimmest < 1 else np.uint16
    whites = np.exp(np.arange(np.log(dimmest), np.log(65535), np.log(step)))
    frames = [(twin[::3, ::3] / 255 * white).astype(kind) for white in whites]
    means = [np.mean(load_image(write(frame))) for frame in frames]
    assert max(max(pair) / min(pair) for pair in pairwise(means)) < step + 0.02
    assert max(means) / min(means[len(means) // 4 :]) < 2.1


@pytest.mark.parametrize("share", [1, 0.26, 0.2, 0.03])
@pytest.mark.parametrize(
    ("twin", "write"),
    [
        pytest.param(GREY, lambda rgb: pnm(rgb[..., 0], 4095), id="PGM"),
        pytest.param(GREY, lambda rgb: pnm(rgb[..., 0], 4095, plain=True), id="plain PGM"),
        pytest.param(
            GREY, lambda rgb: Image.open(io.BytesIO(pnm(rgb[..., 0], 4095))), id="opened PGM"
        ),
        pytest.param(COLOUR, lambda rgb: pnm(rgb, 4095), id="PPM"),
        pytest.param(
            GREY, lambda rgb: tiff(rgb[..., 0], extratags=[(281, "H", 1, 4095)]), id="grey TIFF"
        ),
        pytest.param(
            COLOUR, lambda rgb: tiff(rgb, extratags=[(281, "H", 3, [4095] * 3)]), id="TIFF"
        ),
    ],
)
def test_a_dark_frame_stays_dark_if_its_file_states_the_depth(twin, write, share):
    assert difference(load_image(write(exposed(twin, 4095 * share))), twin * share) < 0.3


def test_a_region_of_an_array_has_the_scale_of_the_whole():
    samples = np.full((60, 80), 200, np.uint16)
    samples[:, 40:] = 4000
    assert from_bgr(samples, region=(0, 0, 30, 30)).max() == 12


def test_an_opened_picture_reads_the_same_every_time():
    opened = Image.open(io.BytesIO(pnm(exposed(COLOUR, 4095))))
    assert [difference(load_image(opened), COLOUR) for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("plain", [False, True])
def test_a_deep_ppm_that_is_cut_short_is_refused(plain):
    with pytest.raises(ImageError, match="cannot be decoded"):
        load_image(pnm(exposed(COLOUR, 4095), plain=plain)[:-500])


def test_colour_whose_low_bytes_cannot_be_had_is_refused_rather_than_misread():
    with pytest.raises(ImageError, match="Save it uncompressed"):
        load_image(planes(exposed(COLOUR, 1023), compression="zlib"))
    assert difference(load_image(planes(exposed(COLOUR, 65535), compression="zlib")), COLOUR) == 0


def test_12_bit_video_looks_like_its_8_bit_twin(tmp_path):
    cv2 = pytest.importorskip("cv2")
    from edge_sdk.camera import Camera

    samples, expected = exposed(GREY[..., 0], 4095), GREY.copy()
    samples[70, 90], expected[70, 90] = 65535, 255
    deep_grey = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    path, codec = tmp_path / "line.mkv", cv2.VideoWriter.fourcc(*"FFV1")
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, 10, (192, 144), deep_grey)
    for _ in range(3):
        writer.write(samples)
    writer.release()
    with Camera.open(path) as camera:
        (frame,) = camera.pick()
    assert difference(frame, expected) == 0
