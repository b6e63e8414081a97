import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from exporter.training.augment import augment
from exporter.training.episodes import Sampler
from exporter.training.recipe import Recipe
from tests.exporter.training.symbols import image_set

DATA = image_set(classes=5)


def sampler_for(data=DATA, **settings):
    return Sampler(data, list(data.rows), Recipe(**settings), dimensions=2)


@given(
    ways=st.sampled_from([None, 2, 5]),
    look_alikes=st.sampled_from([0, 0.5, 0.99]),
    rotate_classes=st.booleans(),
    mirror_classes=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_no_class_or_image_comes_twice_in_an_episode(seed, **settings):
    episode = sampler_for(**settings).draw(np.random.default_rng(seed))
    ways = settings["ways"] or 5 * len(Recipe(**settings).orientations)
    assert len(set(episode.classes)) == ways
    assert len(episode.images.flatten(0, 1).unique(dim=0)) == ways * 4


def test_each_turn_and_mirroring_is_a_class_of_one_orientation():
    sampler = sampler_for(rotate_classes=True, mirror_classes=True, shots=3, queries=3)
    episode = sampler.draw(np.random.default_rng(0))
    drawn = {(255 * images).round().sum(dim=0).numpy().tobytes() for images in episode.images}
    sums = [DATA.pixels[rows].sum(axis=0)[0].astype(np.float32) for rows in DATA.rows.values()]
    assert drawn == {
        np.rot90(side, turns).tobytes()
        for total in sums
        for side in (total, total.T)
        for turns in range(4)
    }


def test_random_shots_take_every_value_and_keep_the_queries():
    sampler = sampler_for(shots=4, queries=2, random_shots=True)
    episodes = [sampler.draw(np.random.default_rng(seed)) for seed in range(30)]
    assert {(one.shots, one.images.shape[1]) for one in episodes} == {
        (k, k + 2) for k in (1, 2, 3, 4)
    }


def test_a_look_alike_comes_from_among_the_nearest_classes():
    sampler = sampler_for(image_set(classes=60, shots=4), ways=2, look_alikes=0.5)
    angles = torch.arange(60) * torch.pi / 30
    sampler.prototypes = torch.stack([angles.cos(), angles.sin()], dim=1)
    pairs = [sampler.draw(np.random.default_rng(seed)).classes for seed in range(40)]
    assert {min((a - b) % 60, (b - a) % 60) for a, b in pairs} == {1, 2, 3, 4}


@pytest.mark.parametrize(("kind", "mirrors"), [("affine", False), ("photo", True)])
def test_augmentation_varies_each_image_and_only_photos_are_mirrored(kind, mirrors):
    images = torch.ones(40, 3, 16, 16)
    images[..., :8] = 0
    torch.manual_seed(0)
    varied = augment(images, kind)
    assert len(varied.unique(dim=0)) == 40
    assert 0 <= varied.min() <= varied.max() <= 1.0001
    dark_right = varied[..., :8].mean(dim=(1, 2, 3)) > varied[..., 8:].mean(dim=(1, 2, 3))
    assert dark_right.any() == mirrors


def test_warping_a_blank_page_draws_no_frame_on_it():
    page = torch.full((20, 1, 16, 16), 0.8)
    torch.testing.assert_close(augment(page, "affine"), page)
