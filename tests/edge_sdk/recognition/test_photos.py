"""The default encoder on real photos: a small version of benchmarks/accuracy.py."""

import pytest

from benchmarks.accuracy import share_right, told
from benchmarks.photo_sets import PhotoSet, write_empty_frames
from benchmarks.vectors import CachedEncoder
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.listing import find_images

pytestmark = pytest.mark.slow


def test_device_that_taught_nothing_knows_what_it_does_not_know(dataset, default_encoder, tmp_path):
    encoder = CachedEncoder(Encoder.open(default_encoder, threads=1), tmp_path)
    photos = PhotoSet.read(dataset("grocery"))
    lessons = photos.draw(0, [5], classes=5)
    paths, truth = (column[::2] for column in photos.queries(lessons))
    strangers = find_images(dataset("cifar10") / "test")[::200] + write_empty_frames(tmp_path)[:12]
    for shots in lessons.values():
        encoder.vectors(shots)
    with told(encoder, lessons) as device:
        known, unknown = (
            [device.classify(vector).label for vector in encoder.vectors(group)]
            for group in (paths, strangers)
        )
    assert share_right(known, truth) >= 0.8
    assert known.count(None) <= 2
    assert unknown.count(None) >= len(strangers) - 1
