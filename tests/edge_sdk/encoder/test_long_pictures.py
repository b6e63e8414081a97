"""A picture longer than 4:3 is seen whole, and a squarer one by its centre."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from skimage import data

from edge_sdk import from_bgr
from edge_sdk.encoder.preprocess import Preprocessing, prepare, prepare_pixels
from edge_sdk.images.kept import shrink_to_keep
from edge_sdk.images.loading import load_image
from edge_sdk.tools.evaluation import evaluate
from tests.edge_sdk.images.samples import difference, saved, scene
from tests.encoders import picture

PLAIN = Preprocessing(size=56, resize=64, mean=(0, 0, 0), std=(1, 1, 1))
LONG = [(640, 360), (360, 640), (300, 200), (1500, 100), (40, 4000), (20_000, 30)]


def seen(image, preprocessing=PLAIN):
    return prepare(load_image(image), preprocessing)[0].transpose(1, 2, 0) * 255


def frame(kind=None, shot=0, left=0):
    """16:9, with an object a third as wide on a wall."""
    pixels = np.random.default_rng(shot).integers(125, 132, (108, 192, 3), np.uint8)
    if kind is not None:
        pixels[22:86, left : left + 64] = picture(kind, shot)
    return pixels


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("size", LONG, ids=str)
def test_an_object_at_either_end_is_seen_large(size, end):
    whole, side = Image.new("RGB", size, "grey"), min(size) * 3 // 5
    left, top = (end * (length - side) for length in size)
    whole.paste("red", (left, top, left + side, top + side))
    red, green, _ = seen(whole).transpose(2, 0, 1)
    assert np.mean(red - green > 100) > 3 * side**2 / (size[0] * size[1])


@pytest.mark.parametrize("corner", [(0, 0), (600, 0), (0, 320), (600, 320)])
def test_no_corner_is_cut_off_for_the_sake_of_an_object(corner):
    whole = Image.new("RGB", (640, 360), "grey")
    whole.paste(scene(213, 213), (213, 70))
    marked = whole.copy()
    marked.paste((140, 128, 128), (*corner, corner[0] + 40, corner[1] + 40))
    across, down = (-1 if place else 0 for place in corner)
    assert seen(marked)[down, across, 0] > seen(whole)[down, across, 0] + 2


def test_a_disc_stays_round_wherever_it_lies():
    y, x = np.ogrid[:360, :640]
    for centre in (110, 320, 530):
        disc = ((x - centre) ** 2 + (y - 180) ** 2 < 100**2).astype(np.uint8) * 255
        shown = seen(disc)[..., 0] > 128
        width, height = shown.any(axis=0).sum(), shown.any(axis=1).sum()
        assert width == pytest.approx(height, rel=0.1)
        assert shown.sum() == pytest.approx(np.pi / 4 * width * height, rel=0.07)


def test_a_picture_that_is_alike_throughout_is_squeezed_evenly():
    gravel = Image.fromarray(data.gravel()[:288]).convert("RGB").filter(ImageFilter.BoxBlur(20))
    assert difference(seen(gravel), gravel.resize((56, 56))) < 1.5


def test_a_gaudy_fixture_leaves_room_for_a_dull_object():
    whole = Image.new("RGB", (640, 360), "grey")
    whole.paste("red", (10, 150, 70, 210))
    whole.paste((128, 128, 160), (427, 70, 640, 283))
    red, _, blue = seen(whole).transpose(2, 0, 1)
    assert np.mean(blue - red > 16) > 0.19  # Its share of the frame.


@pytest.mark.parametrize("grey", [False, True])
def test_every_form_of_a_frame_is_seen_alike(grey):
    steps = replace(PLAIN, grey=True, mean=(0,), std=(1,)) if grey else PLAIN
    pixels = frame(1, left=128).repeat(5, axis=0).repeat(5, axis=1)
    whole = Image.fromarray(pixels)
    expected = prepare(whole, steps)
    assert np.array_equal(prepare_pixels(pixels, steps), expected)
    assert np.array_equal(prepare_pixels(from_bgr(pixels[..., ::-1].copy()), steps), expected)
    for copy in (shrink_to_keep(whole), saved(whole, "JPEG", quality=90)):
        assert difference(seen(copy, steps), seen(whole, steps)) < 3


def test_pictures_up_to_4_to_3_give_the_released_tensors():
    digest = hashlib.sha256()
    for size in ((348, 348), (348, 464), (512, 384), (1024, 767), (1456, 1088), (43, 32)):
        digest.update(seen(scene(*size)).round().astype(np.uint8).tobytes())
    assert digest.hexdigest()[:16] == "a4a7e093ac1a53ac"


def test_an_object_at_the_side_is_taught_and_found_by_every_door(open_device, tmp_path):
    device = open_device()
    for kind in (1, 2):
        device.learn(str(kind), [frame(kind, shot, 128) for shot in range(3)])
        (tmp_path / "test" / str(kind)).mkdir(parents=True)
        Image.fromarray(frame(kind, 9, 128)).save(tmp_path / "test" / str(kind) / "frame.png")
    within = np.pad(frame(2, 9, 128), ((50, 50), (8, 8), (0, 0)))
    assert device.predict(frame(1, 9, 128)).label == "1"
    assert device.predict(within, region=(8, 50, 192, 108)).label == "2"
    assert [one.best for one in evaluate(device, tmp_path / "test").outcomes] == ["1", "2"]
    assert device.predict(frame(shot=9)).label is None


@pytest.mark.slow
def test_the_default_encoder_knows_an_object_anywhere_and_not_the_empty_scene(
    open_device, default_encoder
):
    def on_gravel(photo=None, left=0, shot=0):
        whole = ImageOps.fit(Image.fromarray(data.gravel()).convert("RGB"), (640, 360))
        if photo is not None:
            part = Image.fromarray(photo[12 * shot :, 20 * shot :])
            whole.paste(ImageOps.fit(part, (213, 213)), (left, 40 + 20 * shot))
        return whole

    device = open_device(encoder=default_encoder)
    photos = {"cat": data.chelsea(), "cup": data.coffee()}
    for label, photo in photos.items():
        device.learn(label, [on_gravel(photo, 427, shot) for shot in range(3)])
    for label, photo in photos.items():
        for image in (on_gravel(photo, 0, 3), on_gravel(photo, 213, 3), photo[:, 60:400]):
            assert device.predict(image).label == label
    assert device.predict(on_gravel()).label is None
    assert device.predict(on_gravel(data.astronaut(), 427)).label is None
