"""`watch --find` and `watch --zone`."""

from unittest.mock import patch

import numpy as np
import pytest

from edge_sdk import Detection, Found
from edge_sdk.camera import Camera
from edge_sdk.camera.steadying import CountSteadier, Vote
from edge_sdk.recognition.cuts import Cuts
from tests.commands import changes, sdk
from tests.edge_sdk.camera.films import CAT, DOG, scenes, write_video
from tests.scenes import teach_trays, tray


def film(path, *stays):
    """From pairs of a number of discs and a number of frames."""
    return write_video(
        path, [np.array(tray(50, count=n)[0]) for n, frames in stays for _ in range(frames)]
    )


def test_counts_are_reported_when_they_change_and_not_for_a_glitch(open_finder, tmp_path):
    teach_trays(open_finder(), tmp_path / "set", range(6))
    video = film(tmp_path / "v.avi", (2, 20), (4, 2), (2, 20), (3, 20), (0, 20))
    lines = changes(sdk("watch", video, "--find", "--home", tmp_path / "home"))
    assert [sum(one["counts"].values()) for one in lines] == [2, 3, 0]
    assert (len(lines[1]["objects"]), lines[1]["position_s"]) == (
        3,
        pytest.approx(2.1, abs=0.11),
    )


def test_a_still_scene_is_searched_twice_and_again_when_the_device_learns(open_finder, tmp_path):
    teach_trays(device := open_finder(), tmp_path / "set", range(6))
    with (
        Camera.open(film(tmp_path / "v.avi", (3, 100))) as camera,
        patch.object(device, "find", wraps=device.find) as find,
    ):
        said = camera.find(device, threshold=0.95)
        assert next(said).counts == {"blue": 1, "green": 1, "red": 1}
        device.forget_class("blue")
        assert [one.counts for one in said] == [{"green": 1, "red": 1}]
    assert find.call_count == 3


def test_an_object_that_wavers_about_the_cut_does_not_change_a_moving_scenes_count():
    def seen(*confidences):
        return Found.of(Detection((0, 0, 1, 1), "a", 0.9, one) for one in confidences)

    frames = [seen(0.9)] * 3 + ([seen(0.9, 0.33)] * 4 + [seen(0.9)] * 4) * 3 + [seen(0.9, 0.8)] * 3
    steadier = CountSteadier(Cuts, 0.3)
    votes = (steadier.add(Vote(one, at), moving=True) for at, one in enumerate(frames))
    assert [(vote.answer.counts["a"], vote.position_s) for vote in votes if vote] == [
        (1, 0),
        (2, 27),
    ]


def test_only_a_zone_that_changed_goes_through_the_encoder(device, home, tmp_path):
    halves = zip(scenes((CAT, 120)), scenes((CAT, 60), (DOG, 60)), strict=True)
    video = write_video(tmp_path / "v.avi", list(map(np.hstack, halves)))
    zones = {"left": (0, 0, 64, 64), "right": (64, 0, 64, 64)}
    with Camera.open(video) as camera, patch.object(device, "embed", wraps=device.embed) as embed:
        said = [(one.zone, one.label) for one in camera.watch(device, zones=zones)]
    assert said == [("left", "cat"), ("right", "cat"), ("right", "dog")]
    regions = [call.kwargs["region"] for call in embed.call_args_list]
    assert [regions.count(zone) for zone in zones.values()] == [2, 4]
    lines = changes(sdk("watch", video, "--zone", "right=64,0,64,64", "--home", home))
    assert [(one["zone"], one["label"]) for one in lines] == said[1:]
