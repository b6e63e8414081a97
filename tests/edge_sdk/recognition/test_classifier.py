import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from edge_sdk.errors import InputError
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.rows import Memory
from edge_sdk.results import Prediction
from tests.edge_sdk.recognition.worlds import World, accuracy, classifier_of, examples_of, unit

HARD = {"nuisance": 3.0, "noise": 1.5}


def nearest_mean(lessons, vector):
    return min(lessons, key=lambda label: np.linalg.norm(lessons[label].mean(axis=0) - vector))


def test_without_classes_everything_is_unknown():
    nothing = np.zeros((0, 4), np.float32)
    classifier = Classifier(Memory.of([], [], nothing), metric=None, normalised=True, plain=False)
    vector = np.full(4, 0.5, np.float32)
    assert classifier.predict(vector, cuts=Cuts(0, 0), explain=True) == Prediction(
        None, 0.0, reason="unknown"
    )
    assert classifier.reviewer.warnings("cat", vector[None], ["a.jpg"], "") == []


@pytest.mark.parametrize(
    ("shots", "plain"), [(1, False), (5, True)], ids=["no scatter at all", "plain"]
)
def test_is_the_euclidean_nearest_mean(shots, plain):
    world = World(**HARD)
    lessons = world.lessons(12, shots)
    classifier = classifier_of(lessons, plain=plain, own=examples_of(lessons))
    for _, vector in examples_of(world.lessons(12, 5)):
        best = classifier.predict(vector).candidates[0]
        assert best.label == nearest_mean(lessons, vector)
        expected = np.linalg.norm(lessons[best.label].mean(axis=0) - vector)
        assert best.distance == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("singly", [False, True], ids=["together", "one at a time"])
@pytest.mark.parametrize("scale", [None, 40.0], ids=["unit", "unnormalised"])
def test_metric_beats_nearest_mean_when_classes_share_nuisance(singly, scale):
    world = World(**HARD, scale=scale)
    lessons, queries = world.lessons(20, 5), world.lessons(20, 10)
    plain = accuracy(classifier_of(lessons, plain=True), queries)
    assert accuracy(classifier_of(lessons, singly=singly), queries) > plain + 0.2


def test_metric_costs_little_when_there_is_nothing_to_learn():
    world = World(nuisance=0, noise=2.5)
    lessons, queries = world.lessons(20, 5), world.lessons(20, 40)
    plain = accuracy(classifier_of(lessons, plain=True), queries)
    assert accuracy(classifier_of(lessons), queries) > plain - 0.01


def test_classes_along_one_line_stay_apart():
    """Fill levels, say. A cosine around the classes' centre would lose the middle ones."""
    world = World(nuisance=0.3, noise=0.3, scale=1.0)
    world.centres[:5] = world.centres[0] + np.arange(5)[:, None] * world.centres[1] * 0.8
    assert accuracy(classifier_of(world.lessons(5, 10)), world.lessons(5, 20)) > 0.95


def test_class_of_one_example_is_not_swamped_by_large_ones():
    world = World(nuisance=0, noise=1.6)
    lessons = {str(kind): world.shots(kind, 1 if kind < 5 else 30) for kind in range(10)}
    queries = world.lessons(5, 40)
    plain = accuracy(classifier_of(lessons, plain=True), queries)
    assert accuracy(classifier_of(lessons), queries) > plain + 0.2


def test_candidates_are_the_best_five_in_order():
    world = World(**HARD)
    classifier, vector = classifier_of(world.lessons(30, 3)), world.shots(0, 1)[0]
    everyone = classifier.predict(vector, labels=[str(kind) for kind in range(30)]).candidates
    assert classifier.predict(vector).candidates == everyone[:5]
    assert sum(one.probability for one in everyone) == pytest.approx(1)
    assert list(everyone) == sorted(everyone, key=lambda one: one.distance)
    assert list(everyone) == sorted(everyone, key=lambda one: -one.probability)


def test_labels_narrow_the_choice_and_the_score():
    world = World()
    classifier, vector = classifier_of(world.lessons(4, 5)), world.shots(0, 1)[0]
    result = classifier.predict(vector, labels=["1", "2", "1"])
    assert sorted(one.label for one in result.candidates) == ["1", "2"]
    assert result.label is None
    assert classifier.predict(vector, labels=["0"]).label == "0"


@pytest.mark.parametrize(
    ("labels", "message"), [([], "list of labels is empty"), (["0", "dog"], "no class 'dog'")]
)
def test_unusable_labels_are_refused(labels, message):
    world = World()
    with pytest.raises(InputError, match=message):
        classifier_of(world.lessons(2, 2)).predict(world.shots(0, 1)[0], labels=labels)


def test_variants_give_one_class_two_looks():
    world = World()
    lessons = {
        "apple/loose": world.shots(0, 5),
        "apple/bagged": world.shots(1, 5),
        "pear": world.shots(2, 5),
    }
    classifier = classifier_of(lessons)
    for kind in (0, 1):
        result = classifier.predict(world.shots(kind, 1)[0])
        assert result.label == "apple"
        assert [one.label for one in result.candidates] == ["apple", "pear"]


def test_correction_mends_an_image_and_its_near_duplicates_in_a_large_class():
    world = World()
    lessons, misread = world.lessons(3, 200), world.shots(0, 1)
    lessons["1"] = np.concatenate([lessons["1"], misread])
    again = unit(misread + 0.1 * world.directions(10)).astype(np.float32)
    assert classifier_of(lessons).predict(misread[0]).label == "0"

    corrected = classifier_of(lessons, own=examples_of(lessons))
    assert {corrected.predict(vector).label for vector in (*misread, *again)} == {"1"}
    assert accuracy(corrected, world.lessons(3, 30)) == 1


def test_own_examples_change_no_answer_for_other_images():
    world = World(**HARD)
    lessons = world.lessons(10, 5)
    teacher, listener = classifier_of(lessons, own=examples_of(lessons)), classifier_of(lessons)
    for _, vector in examples_of(world.lessons(10, 10)):
        assert teacher.predict(vector).label == listener.predict(vector).label


@pytest.mark.parametrize("order", [("0", "1"), ("1", "0")])
def test_later_lesson_wins_when_one_picture_has_two_labels(order):
    world = World(scale=300.0, offset=3)
    lessons = world.lessons(3, 5)
    for picture in world.shots(2, 20):
        own = [(order[0], picture), *examples_of(lessons), (order[1], picture)]
        assert classifier_of(lessons, own=own).predict(picture).label == order[1]


@pytest.mark.parametrize("order", [("a", "b"), ("b", "a")])
def test_later_lesson_wins_when_the_picture_is_all_that_either_class_has(order):
    picture = World().shots(0, 1)
    own = [(label, picture[0]) for label in order]
    assert (
        classifier_of({"a": picture, "b": picture}, own=own).predict(picture[0]).label == order[1]
    )


def test_classes_far_from_the_origin_and_close_together_stay_apart():
    world = World(offset=400, scale=1.0)
    lessons = world.lessons(5, 5)
    assert accuracy(classifier_of(lessons, own=examples_of(lessons)), world.lessons(5, 10)) == 1


def test_explain_names_the_nearest_examples():
    world = World()
    lessons = world.lessons(3, 4)
    classifier = classifier_of(lessons, own=examples_of(lessons))
    assert classifier.predict(lessons["1"][2]).neighbours == ()
    neighbours = classifier.predict(lessons["1"][2], explain=True).neighbours
    assert (neighbours[0].id, neighbours[0].distance) == ("id6", pytest.approx(0, abs=1e-2))
    assert [one.label for one in neighbours[:4]] == ["1"] * 4
    assert len(neighbours) == 5


@given(data=st.data(), dimensions=st.integers(1, 5), plain=st.booleans())
@pytest.mark.filterwarnings("error")
def test_any_vectors_give_numbers_in_range(data, dimensions, plain):
    numbers = st.floats(-65504, 65504, width=32) | st.sampled_from([0.0, 1.0])
    shots = arrays(np.float32, st.tuples(st.integers(1, 4), st.just(dimensions)), elements=numbers)
    lessons = data.draw(st.dictionaries(st.sampled_from("abc"), shots, min_size=1))
    classifier = classifier_of(lessons, own=examples_of(lessons), plain=plain)
    vectors = data.draw(shots)
    result = classifier.predict(vectors[0], cuts=Cuts(0, 0), explain=True)
    assert result.label in lessons
    assert 0 <= result.score <= 1
    assert sum(one.probability for one in result.candidates) == pytest.approx(1)
    assert np.isfinite([one.distance for one in (*result.candidates, *result.neighbours)]).all()
    assert all(classifier.reviewer.warnings("a", vectors, ["name"] * len(vectors), ""))
