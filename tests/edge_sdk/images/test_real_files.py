"""Files from cameras and other programs."""

import numpy as np
import pytest

from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.listing import find_images
from edge_sdk.images.loading import load_image


def test_every_sample_is_found_and_loads(dataset):
    folder = dataset("formats")
    paths = find_images(folder)
    assert paths == sorted(path for path in folder.rglob("*") if path.is_file())
    for path in paths:
        if path.parent.name == "heic":
            continue
        pixels = np.asarray(load_image(path, min_side=256))
        assert pixels.shape[2] == 3, path
        if "16" in path.stem:
            assert 10 < pixels.mean() < 240, path
            assert pixels.min() < pixels.max(), path


def test_heic_samples_load(dataset):
    pytest.importorskip("pillow_heif")
    paths = find_images(dataset("formats") / "heic")
    assert [10 < np.mean(load_image(path)) < 240 for path in paths] == [True] * 3


@pytest.mark.slow
def test_eight_orientations_of_one_photo_agree(dataset, default_encoder):
    encoder = Encoder.open(default_encoder, threads=1)
    paths = find_images(dataset("formats") / "exif_orientation")
    vectors = np.array([encoder.embed(path) for path in paths])
    assert len(vectors) == 8
    assert (vectors @ vectors.T).min() >= 0.98
