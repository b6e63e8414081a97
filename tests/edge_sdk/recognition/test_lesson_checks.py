import numpy as np
import pytest

from edge_sdk.cli.console.advice import with_flags
from tests.edge_sdk.recognition.worlds import World, classifier_of, examples_of


@pytest.fixture(params=[None, 25.0], ids=["unit", "unnormalised"])
def world(request):
    return World(dimensions=256, nuisance=0.3, noise=0.5, scale=request.param)


@pytest.fixture
def lessons(world):
    return {"cat": world.shots(0, 8), "dog": world.shots(1, 8)}


@pytest.fixture
def review(lessons):
    classifier = classifier_of(lessons, own=examples_of(lessons))

    def review(label, *parts, variant=""):
        vectors = np.concatenate(parts)
        names = [f"{number}.jpg" for number in range(len(vectors))]
        return classifier.reviewer.warnings(label, vectors, names, variant)

    return review


@pytest.mark.parametrize("shots", [1, 2, 5, 100])
def test_sound_lessons_earn_no_warning(world, review, shots):
    assert review("cat", world.shots(0, shots)) == []
    assert review("fox", world.shots(2, shots)) == []


def test_stray_image_in_a_new_class_is_named(world, review):
    warnings = review("fox", world.shots(2, 4), world.unrelated(1))
    assert warnings == ["4.jpg looks unlike the other images of 'fox'."]


def test_single_stray_image_for_a_known_class_is_named(world, review):
    assert review("cat", world.shots(1, 1)) == ["0.jpg looks unlike the other images of 'cat'."]


def test_many_strays_are_counted_not_listed(world, review):
    warnings = review("cat", world.shots(0, 40), world.unrelated(10))
    assert warnings[3:] == ["In all, 10 images look unlike the other images of 'cat'."]


def test_another_look_is_pointed_to_variants(world, review):
    (warning,) = review("cat", world.shots(2, 5))
    assert "teach them as a variant" in warning
    assert review("cat", world.shots(2, 5), variant="asleep") == []


def test_class_taught_again_under_a_new_name_is_noticed(world, review):
    warnings = review("kitten", world.shots(0, 8))
    assert warnings == ["The new class 'kitten' looks like 'cat'; they may be confused."]


def test_picture_under_two_labels_says_which_example_to_forget(lessons, review):
    warning = review("dog", lessons["cat"][3:4])[0]
    assert "0.jpg was also taught as 'cat'" in warning
    assert "forget --example id3" in with_flags(warning)
