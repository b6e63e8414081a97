import numpy as np
import pytest

from edge_sdk.encoder.background import Background, measure_background
from edge_sdk.errors import FormatError
from edge_sdk.protocol.wire import Fields
from edge_sdk.recognition.cuts import DEFAULT_CUTS, Cuts
from tests.edge_sdk.recognition.worlds import World, classifier_of, examples_of, share_known, unit

ENCODERS = {
    "centred": {},
    "all cosines high": {"offset": 3.0},
    "unnormalised": {"offset": 1.0, "scale": 25.0},
    "loose classes": {"nuisance": 0.8, "noise": 0.8},
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(("classes", "shots"), [(1, 1), (1, 5), (5, 5), (300, 5)])
def test_default_threshold_keeps_the_known_and_refuses_the_rest(encoder, classes, shots):
    world = World(dimensions=256, **ENCODERS[encoder])
    classifier = classifier_of(world.lessons(classes, shots), background=world.background())
    known = [world.shots(number % classes, 1)[0] for number in range(60)]
    assert share_known(classifier, known) >= 0.9
    assert share_known(classifier, [*world.unrelated(40), *world.blanks(20)]) <= 0.05


@pytest.mark.parametrize("way", [{"share": False}, {"singly": True}, {"plain": True}], ids=str)
def test_unknowns_need_neither_spread_nor_metric(way):
    world = World(offset=1.0, scale=25.0)
    classifier = classifier_of(world.lessons(3, 5), background=world.background(), **way)
    assert share_known(classifier, world.shots(0, 40)) >= 0.9
    assert share_known(classifier, world.unrelated(40)) <= 0.05


def test_score_hardly_depends_on_the_number_of_classes():
    world = World()
    lessons, vectors = world.lessons(200, 5), world.shots(0, 10)
    alone, among_many = classifier_of({"0": lessons["0"]}), classifier_of(lessons)
    for vector in vectors:
        assert alone.predict(vector).score == pytest.approx(
            among_many.predict(vector).score, abs=0.1
        )


def test_tight_and_loose_classes_each_get_their_own_cut():
    tight, loose = World(nuisance=0.25, noise=0.25), World(nuisance=0.8, noise=1.0)
    classifier = classifier_of({"tight": tight.shots(0, 20), "loose": loose.shots(1, 20)})
    assert share_known(classifier, loose.shots(1, 40)) >= 0.9
    halfway = unit(tight.centres[0] + 2 * tight.directions(40)).astype(np.float32)
    assert share_known(classifier, halfway) <= 0.2


def test_blank_frame_is_unknown_even_when_a_class_is_mostly_background():
    world = World()
    world.centres[0] = 0.8 * world.blank + 0.6 * world.centres[0]
    lessons = world.lessons(1, 5)
    assert share_known(classifier_of(lessons), world.blanks(10)) == 1
    classifier = classifier_of(lessons, background=world.background())
    assert share_known(classifier, world.blanks(10)) == 0
    assert share_known(classifier, world.shots(0, 40)) >= 0.9


def test_blank_frames_can_be_taught_as_a_class():
    world = World()
    lessons = {"empty": world.blanks(5), "part": world.shots(0, 5)}
    classifier = classifier_of(lessons, background=world.background())
    assert {classifier.predict(vector).label for vector in world.blanks(10)} == {"empty"}


def test_threshold_cuts_on_the_score_and_zero_never_does():
    world = World()
    classifier, vector = classifier_of(world.lessons(2, 5)), world.shots(0, 1)[0]
    score = classifier.predict(vector).score
    assert score > DEFAULT_CUTS.threshold
    assert classifier.predict(vector, cuts=Cuts(score)).label == "0"
    refused = classifier.predict(vector, cuts=Cuts(np.nextafter(score, 2)))
    assert (refused.label, refused.candidates[0].label) == (None, "0")
    assert classifier.predict(-vector, cuts=Cuts(0, 0)).label is not None


def test_every_taught_image_is_known_to_its_teacher():
    world = World()
    lessons = {"cat": np.concatenate([world.shots(0, 30), world.unrelated(1)])}
    assert share_known(classifier_of(lessons, own=examples_of(lessons)), lessons["cat"]) == 1


def test_background_survives_the_metadata_and_skips_vectors_of_zero():
    background = measure_background(
        lambda picture: np.asarray(picture.resize((2, 2)), "f4").ravel()
    )
    rows = np.frombuffer(background.blanks, "<f2").reshape(-1, 12)
    assert np.linalg.norm(rows, axis=1) == pytest.approx(np.ones(7), abs=0.01)
    assert Background.read(Fields(background.fields(), "map"), dimensions=12) == background


@pytest.mark.parametrize(
    "text",
    ["!", "é", "AAA=", "AH4AfgB+AH4=", 7, "A" * 1024],
    ids=["not base64", "not ASCII", "half a row", "NaN", "a number", "too many rows"],
)
def test_damaged_background_is_refused(text):
    with pytest.raises(FormatError, match="'blanks'"):
        Background.read(Fields({"blanks": text}, "map"), dimensions=2)
