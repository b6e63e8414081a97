import numpy as np
import pytest
from PIL import Image

from edge_sdk.encoder.preprocess import Preprocessing, prepare
from edge_sdk.errors import InputError
from edge_sdk.images.loading import load_image
from exporter.training.data import load_images
from exporter.training.recipe import Recipe
from exporter.training.split import Split, hold_out, require_enough
from tests.encoders import picture
from tests.exporter.training.symbols import PREPROCESSING

CROPPED = Preprocessing(size=14, resize=16, mean=(0.4, 0.5, 0.6), std=(0.2, 0.3, 0.1))


@pytest.mark.parametrize("preprocessing", [PREPROCESSING, CROPPED], ids=["grey", "cropped"])
def test_training_sees_what_a_device_sees(tmp_path, preprocessing):
    sideways = Image.Exif()
    sideways[0x0112] = 6
    path = tmp_path / "photo.jpg"
    Image.fromarray(picture(0, 0)).resize((300, 200)).save(path, exif=sideways)
    data = load_images({"a": [path]}, preprocessing, scratch=tmp_path)
    expected = prepare(load_image(path, min_side=preprocessing.min_side), preprocessing)
    np.testing.assert_allclose(data.standardise(data.images(data.rows["a"])), expected, atol=1e-5)
    assert list(tmp_path.iterdir()) == [path]


def test_a_broken_image_is_named_and_the_rest_are_kept(tmp_path, caplog):
    paths = [tmp_path / name for name in ("a.png", "broken.png", "c.png")]
    for shot, path in enumerate(paths):
        Image.fromarray(picture(0, shot)).save(path)
    paths[1].write_bytes(paths[1].read_bytes()[:60])
    data = load_images({"one": paths[:2], "two": paths[2:]}, CROPPED)
    assert {label: list(rows) for label, rows in data.rows.items()} == {"one": [0], "two": [1]}
    assert "broken.png" in caplog.text


def test_a_tenth_is_held_out_by_the_seed():
    labels = [f"class {number}" for number in range(50)]
    split = hold_out(labels, [], seed=1)
    assert len(split.validation) == 5
    assert sorted(split.training + split.validation) == sorted(labels)
    assert split == hold_out(labels, [], seed=1) != hold_out(labels, [], seed=2)


def test_patterns_pick_the_held_out_classes_and_a_whole_label_needs_no_escaping():
    split = hold_out(["Greek 1", "Greek 2", "Latin 1", "nut [M8]"], ["Gr*", "nut [M8]"], seed=0)
    assert split == Split(training=("Latin 1",), validation=("Greek 1", "Greek 2", "nut [M8]"))


@pytest.mark.parametrize(
    ("counts", "patterns", "settings", "message"),
    [
        ((9, 9, 9), [], {}, r"only 3 classes \('a', 'b', 'c'\).*--validation"),
        ((9, 9, 9, 9), ["z*"], {}, r"'z\*' matches none of 4 classes"),
        ((9, 9, 9, 9), ["[abc]"], {}, r"Training needs 2 .* 1 class \('d'\)"),
        ((9, 9, 9, 9), ["a"], {}, r"Validation needs 2 .* 1 class \('a'\)"),
        ((9, 9, 9, 9), ["[ab]"], {"ways": 3}, r"--ways 3 .* 2 classes \('c', 'd'\)"),
        ((1, 2, 3, 4), ["[ab]"], {}, r"images: 'c' has 3, 'a' has 1\. A class needs 4"),
    ],
    ids=["classes", "pattern", "training", "validation", "ways", "images"],
)
def test_too_little_data_is_named(counts, patterns, settings, message):
    images = {label: range(count) for label, count in zip("abcd", counts, strict=False)}
    with pytest.raises(InputError, match=message):
        require_enough(hold_out(list(images), patterns, seed=0), images, Recipe(**settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"episodes": 0}, "--episodes is 0; it must be at least 1"),
        ({"dropout": 1.0}, "--dropout is 1.0; it must be at least 0 and below 1"),
        ({"prototype_noise": float("nan")}, "--prototype-noise is nan"),
        ({"mirror_classes": True, "augmentation": "photo"}, "Leave out one of them"),
    ],
    ids=["episodes", "dropout", "nan", "mirrors"],
)
def test_a_setting_out_of_range_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        Recipe(**settings)
