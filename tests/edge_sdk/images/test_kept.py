import numpy as np
import pytest
from PIL import Image

from edge_sdk.images.kept import shrink_to_keep
from edge_sdk.images.loading import load_image
from tests.edge_sdk.images.samples import difference, saved, scene


@pytest.mark.parametrize("size", [(1, 1), (28, 28), (105, 105), (128, 128)])
def test_tiny_picture_is_kept_exactly(size):
    noise = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    assert difference(load_image(shrink_to_keep(Image.fromarray(noise))), noise) == 0


@pytest.mark.parametrize(
    ("size", "kept"),
    [((1600, 1200), (683, 512)), ((200, 300), (200, 300)), ((50_000, 10), (2048, 1))],
)
def test_picture_is_kept_whole_and_never_enlarged(size, kept):
    content = shrink_to_keep(scene(*size))
    assert len(content) < 80_000
    assert difference(load_image(content), scene(*size).resize(kept)) < 4


@pytest.mark.parametrize("size", [(32, 32), (300, 300)])
def test_kept_picture_carries_no_metadata(size):
    exif = Image.Exif()
    exif[0x010E] = "private"
    photo = saved(scene(*size), "JPEG", exif=exif, comment="private", xmp=b"private")
    assert b"private" not in shrink_to_keep(load_image(photo))


def test_noise_can_be_kept(capfd):
    noise = np.random.default_rng(0).choice(np.uint8([0, 255]), (256, 341, 3))
    assert difference(load_image(shrink_to_keep(Image.fromarray(noise))), noise) < 6
    assert capfd.readouterr().err == ""
