"""What counts as a change, a steady answer and a good frame. No video is decoded here."""

import tracemalloc
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageFilter
from skimage import data

from edge_sdk import Candidate, Prediction
from edge_sdk.camera.picking import pick
from edge_sdk.camera.scene import Scene, cell_means
from edge_sdk.camera.steadying import AGREEING, REMEMBERED, LabelSteadier, Vote
from edge_sdk.recognition.cuts import Cuts
from tests.edge_sdk.camera.films import noisy
from tests.encoders import picture

PHOTO = data.coffee()[80:320, 140:460]
GREY = np.full_like(PHOTO, 120)


def looks(frames, deviation=4):
    """The numbers of the frames that would go through the encoder."""
    scene, chance, found = Scene(), np.random.default_rng(0), []
    for number, frame in enumerate(frames):
        if scene.differs(noisy(frame, chance, deviation)):
            scene.remember()
            found.append(number)
    return found


def painted(pixels, colour, side, left=103, top=51):
    pixels = pixels.copy()
    pixels[top : top + side, left : left + side] = colour
    return pixels


@pytest.mark.parametrize("deviation", [0, 4, 15])
@pytest.mark.parametrize("scene", [PHOTO, GREY * 0], ids=["photo", "dark"])
def test_sensor_noise_is_no_change(scene, deviation):
    assert looks([scene] * 25, deviation) == [0]


def test_a_codecs_stray_blocks_are_no_change():
    chance = np.random.default_rng(0)
    places = chance.integers(0, 230, (25, 2))
    assert looks((painted(GREY, (134, 120, 108), 8, *place) for place in places), 0) == [0]


@pytest.mark.parametrize("end", [0.8, 1.25], ids=["dusk", "dawn"])
def test_slowly_drifting_light_is_no_change(end):
    lamp = np.asarray(painted(GREY * 0, 255, 20), float)
    assert looks(np.maximum(PHOTO * gain, lamp) for gain in np.linspace(1, end, 25)) == [0]


def test_light_that_has_drifted_far_earns_a_look_now_and_then():
    assert 2 <= len(looks(PHOTO * gain for gain in np.linspace(1, 0.4, 40))) <= 4


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(GREY, painted(GREY, 160, 6), id="six-pixel-object"),
        pytest.param(PHOTO, painted(PHOTO, (0, 90, 200), 6, 314, 234), id="in-a-corner"),
        pytest.param(GREY, painted(GREY, (150, 105, 120), 30), id="colour-of-equal-brightness"),
        pytest.param(GREY + np.uint8([20, 0, 0]), GREY + np.uint8([0, 0, 20]), id="all-recoloured"),
        pytest.param(GREY, painted(GREY, 129, 40), id="faint-object"),
        pytest.param(GREY, GREY - 14, id="suddenly-darker"),
        pytest.param(PHOTO, PHOTO[:100], id="another-size"),
        pytest.param(PHOTO[:1, :3], 255 - PHOTO[:1, :3], id="three-pixels"),
    ],
)
def test_a_change_is_seen_at_once_and_once_only(before, after):
    deviation = 4 if before.size > 9 else 0
    assert looks([before] * 4 + [after] * 4, deviation) == [0, 4]


def test_an_object_that_creeps_in_is_seen():
    assert len(looks(painted(GREY, 120 + step, 40) for step in range(20))) > 1


def test_a_faint_change_during_a_commotion_is_seen_when_that_ends():
    commotion = [np.roll(PHOTO, 40 * step, axis=1) for step in range(15)]
    found = looks([*commotion, GREY, *[painted(GREY, 129, 40)] * 15])
    assert found[-1] > 15


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 50))
def test_cells_are_means(height, width, side):
    pixels = PHOTO[:height, :width]
    used = max(min(side, height, width), 1)
    assert cell_means(pixels, side)[0, 0] == pytest.approx(pixels[:used, :used].mean((0, 1)))


def sure(label):
    candidates = (Candidate(label or "a", 1.0, 0.0),)
    return Prediction(label, 0.9 if label else 0.1, candidates, reason=None if label else "unknown")


def answers(predictions, moving=True):
    steadier = LabelSteadier(Cuts)
    votes = (steadier.add(Vote(one, at), moving=moving) for at, one in enumerate(predictions))
    return [(vote.answer.label, vote.position_s) for vote in votes if vote]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        pytest.param("aaaabbb", [("a", 0), ("b", 4)], id="dated-to-its-first-frame"),
        pytest.param("aaabbaab.a", [("a", 0)], id="glitches"),
        pytest.param("aaa...", [("a", 0), (None, 3)], id="taken-away"),
        pytest.param("aaa" + "bc" * 15, [("a", 0), ("b", 3)], id="two-in-dispute"),
        pytest.param("aaa" + "bcd" * 9, [("a", 0), (None, 3)], id="no-agreement"),
    ],
)
def test_steadying(frames, expected):
    assert answers(sure(letter.strip(".") or None) for letter in frames) == expected


@pytest.mark.parametrize(
    "doubt",
    [
        Prediction(None, 0.45, (Candidate("a", 1.0, 0.0),), reason="unknown"),
        Prediction(None, 0.9, (Candidate("a", 0.45, 0.0),), reason="unsure"),
        Prediction("b", 0.9, (Candidate("b", 0.6, 0.0), Candidate("a", 0.4, 0.0))),
    ],
    ids=["near-the-threshold", "nearly-sure", "near-another-class"],
)
def test_a_near_miss_changes_the_answer_only_in_a_still_scene(doubt):
    frames = [sure("a")] * 3 + [doubt] * 20
    assert answers(frames, moving=True) == [("a", 0)]
    assert answers(frames, moving=False) == [("a", 0), (doubt.label, 3)]


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=AGREEING, max_size=40))
def test_answers_follow_every_run_and_never_repeat_or_go_stale(labels):
    steadier, said = LabelSteadier(Cuts), []
    for at, label in enumerate(labels, 1):
        if vote := steadier.add(Vote(sure(label), at), moving=True):
            said.append(vote)
        if labels[max(at - AGREEING, 0) : at] == [label] * AGREEING:
            assert said[-1].answer.label == label
        if at >= REMEMBERED:
            assert said[-1].answer.label in [None, *labels[at - REMEMBERED : at]]
    assert len(list(groupby((v.answer.label, v.answer.reason) for v in said))) == len(said)
    assert [vote.position_s for vote in said] == sorted(vote.position_s for vote in said)


@pytest.mark.parametrize("moving", [True, False])
def test_an_unsure_item_on_an_empty_scale_is_news_and_so_is_a_new_price(moving):
    unsure = Prediction(None, 0.9, (Candidate("a", 0.3, 0.0),), reason="unsure")
    priced = Prediction("a", 0.9, (Candidate("a", 1.0, 0.0, {"p": "2"}),), details={"p": "2"})
    frames = [one for one in (sure(None), unsure, sure("a"), priced) for _ in range(3)]
    assert answers(frames, moving) == [(None, 0), (None, 3), ("a", 6), ("a", 9)]


def blurred(pixels):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(2)))


def smeared(pixels):
    return np.mean([np.roll(pixels, step, axis=1) for step in range(9)], 0).astype(np.uint8)


def places(picked, frames):
    return [next(at for at, one in enumerate(frames) if np.array_equal(one, p)) for p in picked]


def test_each_view_is_picked_once_at_its_sharpest_however_long_it_stays():
    chance, frames, views = np.random.default_rng(0), [], []
    for view, left in enumerate((0, 90, 180, 270)):
        sharp = data.coffee()[80:320, left : left + 320]
        shots = [smeared(sharp), *[sharp] * (20 if view == 1 else 1), blurred(sharp), GREY]
        frames += [noisy(shot, chance) for shot in shots]
        views += [view if shot is sharp else None for shot in shots]
    assert [views[at] for at in places(pick(frames, 10), frames)] == [0, 1, 2, 3]


def test_fewer_frames_than_views_are_spread_over_them():
    frames = [picture(kind, shot) for kind in range(3) for shot in range(15)]
    assert [at // 15 for at in places(pick(frames, 3), frames)] == [0, 1, 2]


@pytest.mark.parametrize(
    "frame", [blurred(PHOTO), GREY, PHOTO[:2, :1]], ids=["soft", "blank", "dot"]
)
def test_the_best_of_poor_frames_is_still_picked(frame):
    assert len(pick([frame] * 3, 5)) == 1


def test_picking_holds_only_a_few_frames():
    pick([picture(0, 0)], 1)
    tracemalloc.start()
    pick((picture(kind, 0) for kind in range(200)), 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80 * picture(0, 0).nbytes
