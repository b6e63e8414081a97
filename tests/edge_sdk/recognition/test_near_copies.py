"""Near-identical frames teach what one picture does."""

import copy

import numpy as np
import pytest

from edge_sdk.protocol.discounts import Discounts
from edge_sdk.protocol.metric import Metric
from edge_sdk.recognition.fitting import fit_metric
from tests.edge_sdk.recognition.worlds import (
    World,
    classifier_of,
    examples_of,
    groups_of,
    share_known,
)


@pytest.fixture(params=[None, 9.0], ids=["unit", "unnormalised"])
def world(request):
    return World(nuisance=0.7, noise=0.7, offset=0.3, scale=request.param)


def scores(lessons, world, vectors, **options):
    background = copy.deepcopy(world).background()
    classifier = classifier_of(lessons, background=background, **options)
    return [classifier.predict(vector).score for vector in vectors]


@pytest.mark.parametrize(("views", "singly"), [(1, False), (1, True), (2, False), (3, False)])
def test_filmed_views_answer_as_their_photos_do(world, views, singly):
    photos, asked = world.shots(0, views), world.shots(0, 20)
    filmed = scores({"0": world.film(photos, 5)}, world, asked, singly=singly)
    assert np.mean(filmed) == pytest.approx(np.mean(scores({"0": photos}, world, asked)), abs=0.05)


@pytest.mark.parametrize("shots", [1, 2, 5])
def test_frames_of_an_empty_scene_cost_another_class_nothing(world, shots):
    lessons, asked, scene = world.lessons(1, shots), world.shots(0, 20), world.shots(1, 1)
    frames = world.film(scene, 30)
    once, often = (scores({**lessons, "empty": one}, world, asked) for one in (scene, frames))
    assert often == pytest.approx(once, abs=0.08)


def test_classes_that_are_tight_and_close_keep_their_evidence():
    """As under a fixed camera, where the scene is most of every vector."""
    world = World(nuisance=0.5, noise=0.3, offset=6)
    lessons = world.lessons(4, 5)
    metric = fit_metric(groups_of(lessons))
    assert metric.freedom >= 14
    assert metric.repeats == Discounts()
    classifier = classifier_of(lessons, background=world.background())
    assert share_known(classifier, world.shots(0, 20)) >= 0.9
    assert share_known(classifier, world.shots(9, 20)) <= 0.1


def test_different_photos_count_in_full(world):
    metric = fit_metric(groups_of(world.lessons(20, 5)))
    assert (metric.freedom, metric.repeats) == (80, Discounts())


def test_a_discount_follows_its_prototype_and_lapses_when_that_moves(world):
    frames, photos = world.film(world.shots(0, 2), 5), world.shots(0, 10)
    metric = fit_metric(groups_of({"filmed": frames, **world.lessons(3, 5)}))
    metric = Metric.decode(metric.encode(), dimensions=world.dimensions)
    means = [frames.mean(axis=0).astype("<f2"), np.concatenate([frames, photos]).mean(axis=0)]
    assert metric.repeats.sizes(means, [10, 20]) == pytest.approx([2, 20])


def test_the_metric_is_published_anew_when_repeats_come_or_go(world):
    lessons = world.lessons(20, 5)
    plain = fit_metric(groups_of(lessons))
    filmed = fit_metric(groups_of({**lessons, "still": world.film(world.shots(30, 1), 5)}))
    assert filmed.differs_from(plain)
    assert plain.differs_from(filmed)
    assert not filmed.differs_from(filmed)


def test_exact_copies_give_finite_answers(world):
    lessons = {str(kind): world.shots(kind, 1).repeat(5, axis=0) for kind in range(3)}
    classifier = classifier_of(lessons, singly=True)
    for label, vector in examples_of(lessons):
        answer = classifier.predict(vector)
        assert (answer.label, answer.score > 0.9) == (label, True)
