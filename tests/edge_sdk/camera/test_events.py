"""What each message of `watch` says of itself, and the frames that go with them."""

import stat
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from PIL import Image

from edge_sdk.camera import Change
from edge_sdk.camera.events import Event, FrameFolder
from tests.commands import records, sdk

NOISE = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)


def event(second):
    at = datetime(2026, 3, 1, tzinfo=timezone.utc) + timedelta(seconds=second)
    return Event(Change("cat", 0.9, (), 0, at), "till", "door")


def test_each_message_says_where_it_is_from_and_the_last_that_watch_has_stopped(
    site, device, clip, tmp_path
):
    device.join(site.enroll("till"))
    home, zone = ("--home", device.status().home), ("--zone", "all=0,0,64,64")
    said = records(
        sdk(
            "watch",
            clip,
            *home,
            *zone,
            "--name",
            "door",
            "--snapshots",
            tmp_path / "new" / "frames",
        )
    )
    assert {(one["device"], one["source"], one["zone"]) for one in said} == {
        ("till", "door", "all")
    }
    assert len({one["event"] for one in said}) == len(said)
    *changes, last = said
    assert [last[key] for key in ("label", "connected", "stopped", "snapshot")] == [
        None,
        False,
        True,
        None,
    ]
    assert not any(one["stopped"] for one in changes)
    assert [device.predict(one["snapshot"]).label for one in changes] == ["cat", "dog", None, "cat"]
    assert all(one["event"] in one["snapshot"] and one["knowledge"] for one in changes)
    assert stat.S_IMODE(Path(changes[0]["snapshot"]).stat().st_mode) == 0o600


def test_the_oldest_frames_go_beyond_the_cap_and_no_other_file_does(tmp_path):
    Image.fromarray(NOISE).save(other := tmp_path / "holiday.jpg")
    size = Path(FrameFolder(tmp_path, 10**9).keep(event(0), NOISE)).stat().st_size
    frames = FrameFolder(tmp_path, 3 * size + 1)
    kept = [Path(frames.keep(event(second), NOISE)) for second in range(1, 6)]
    assert sorted(tmp_path.iterdir()) == [*kept[2:], other]


def test_a_frame_that_cannot_be_kept_costs_one_warning_and_no_event(tmp_path, caplog):
    frames = FrameFolder(tmp_path, 10)
    assert [frames.keep(event(second), NOISE) for second in range(3)] == [None] * 3
    assert (caplog.text.count("over their cap"), list(tmp_path.iterdir())) == (1, [])


def test_a_video_adds_its_scenes_to_the_figures_and_not_its_frames(device, home, clip):
    sdk("watch", clip, "--home", home)
    assert 1 <= sum(one.answers for one in device.figures()) <= 5
