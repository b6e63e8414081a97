import hashlib
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from PIL import Image

from edge_sdk.encoder.preprocess import (
    Interpolation,
    Preprocessing,
    prepare,
    prepare_pixels,
    probe_picture,
)
from edge_sdk.errors import InputError
from tests.edge_sdk.images.samples import difference, scene

PLAIN = Preprocessing(size=28, resize=32, mean=(0, 0, 0), std=(1, 1, 1))


def levels(picture, preprocessing):
    return prepare(picture, preprocessing)[0].transpose(1, 2, 0) * 255


@given(
    st.integers(1, 120),
    st.integers(1, 120),
    st.booleans(),
    st.sampled_from(["bilinear", "bicubic", "lanczos"]),
    st.sampled_from(["round", "floor"]),
)
def test_one_resize_equals_resizing_and_then_cropping(width, height, squash, method, centring):
    noise = np.random.default_rng(0).integers(64, 192, size=(height, width, 3), dtype=np.uint8)
    picture = Image.fromarray(noise)
    assume(squash or max(width, height) <= 4 / 3 * min(width, height))
    sides = [32 if squash else int(32 * side / min(picture.size)) for side in picture.size]
    halve = round if centring == "round" else int
    left, top = (halve((side - 28) / 2) for side in sides)
    expected = picture.resize(sides, Image.Resampling[method.upper()])
    preprocessing = replace(PLAIN, squash=squash, interpolation=method, centring=centring)
    cropped = expected.crop((left, top, left + 28, top + 28))
    assert difference(levels(picture, preprocessing), cropped) < 0.5


@given(
    st.tuples(st.integers(130, 700), st.integers(250, 700), st.sampled_from([1, 3])),
    st.sampled_from(get_args(Interpolation)),
    st.booleans(),
    st.booleans(),
    st.sampled_from([np.s_[...], np.s_[..., ::-1], np.s_[::-1, ::2]]),
)
def test_an_array_gives_the_same_tensor_as_its_picture(shape, method, squash, grey, view):
    pixels = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)[view]
    preprocessing = replace(PLAIN, interpolation=method, squash=squash)
    if grey:
        preprocessing = replace(preprocessing, grey=True, mean=(0,), std=(1,))
    picture = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy())
    gap = prepare_pixels(pixels, preprocessing) - prepare(picture, preprocessing)
    assert np.abs(gap).max() * 255 < 1.01


@pytest.mark.parametrize("shape", [(1, 70_000, 3), (70_000, 1, 3), (20, 4000, 3), (4000, 40, 3)])
def test_a_thin_array_gives_the_same_tensor_as_its_picture(shape):
    pixels = np.random.default_rng(0).integers(64, 192, shape, dtype=np.uint8)
    for preprocessing in (PLAIN, replace(PLAIN, squash=True)):
        gap = prepare_pixels(pixels, preprocessing) - prepare(
            Image.fromarray(pixels), preprocessing
        )
        assert np.abs(gap).max() * 255 < 2.01


def test_shortcut_for_a_large_picture_hardly_shows():
    expected = scene(1280, 1024).resize((40, 32), Image.Resampling.BICUBIC).crop((6, 2, 34, 30))
    assert difference(levels(scene(1280, 1024), PLAIN), expected) < 1


def test_channels_are_scaled_one_by_one():
    preprocessing = replace(PLAIN, mean=(0.5, 0.2, 0), std=(0.5, 1, 0.1))
    tensor = prepare(Image.new("RGB", (5, 9), (255, 51, 102)), preprocessing)
    assert (tensor.shape, tensor.dtype) == ((1, 3, 28, 28), np.float32)
    assert tensor.flags.c_contiguous
    assert tensor[0, :, 0, 0] == pytest.approx([1, 0, 4], abs=1e-6)


def test_grey_encoder_gets_one_channel_of_brightness():
    grey = replace(PLAIN, grey=True, mean=(0,), std=(1,))
    assert levels(Image.new("RGB", (40, 40), "red"), grey) == pytest.approx(
        np.full((28, 28, 1), 76)
    )


@pytest.mark.parametrize("size", [(1, 1_000_000), (1_000_000, 1)])
def test_thin_picture_is_not_blown_up_whole(size):
    large = replace(PLAIN, size=224, resize=256)  # Resized whole, it would take 260 GB.
    assert levels(Image.new("RGB", size, "white"), large).min() == 255


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 33}, "may not be the larger"),
        ({"resize": 5000}, "from 1 to 4096"),
        ({"interpolation": "cubic"}, "choose from"),
        ({"grey": True}, "one finite number a channel"),
        ({"std": (1, 0, 1)}, "above zero"),
    ],
)
def test_impossible_preprocessing_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        replace(PLAIN, **change)


def test_probe_picture_never_changes():
    assert hashlib.sha256(probe_picture().tobytes()).hexdigest()[:16] == "c9f3b2516ee4de81"
