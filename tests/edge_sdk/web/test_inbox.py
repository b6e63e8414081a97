import numpy as np
import pytest

from edge_sdk.camera.sources import Source
from edge_sdk.home.answering.policy import Question
from edge_sdk.web import inbox as module
from edge_sdk.web.inbox import MOST_AGE_S, MOST_OF_A_GROUP, Inbox
from tests.commands import eventually, teach
from tests.edge_sdk.camera.films import write_video
from tests.encoders import picture


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def inbox(device, clock):
    for kind in range(3):
        device.learn(str(kind), [view(kind, shot) for shot in range(6)])
    device.configure(inbox=True)
    return Inbox(device, clock)


def view(kind, shot, change=0.35):
    """Views of one thing in a short while differ less than taught photos do."""
    return ((1 - change) * picture(kind, 0) + change * picture(500 + 50 * kind + shot, 0)).astype(
        np.uint8
    )


def show(inbox, kind, shots):
    for shot in shots:
        inbox.predict(view(kind, shot, 0.15), Question())


def sizes(inbox):
    return sorted(len(group.views) for group in inbox.groups())


def test_it_is_off_until_switched_on_and_empty_once_switched_off(device, inbox):
    show(inbox, 10, range(2))
    device.configure(inbox=False)
    show(inbox, 11, range(2))
    inbox.tidy()
    device.configure(inbox=True)
    assert sizes(inbox) == []


def test_views_are_grouped_by_likeness_and_a_still_scene_counts_once(inbox):
    show(inbox, 0, range(3))
    show(inbox, 10, [0, 1, 2, 2, 2])
    show(inbox, 11, range(20))
    assert sizes(inbox) == [3, MOST_OF_A_GROUP]


def test_it_is_bounded_in_size_and_in_age(inbox, clock, monkeypatch):
    monkeypatch.setattr(module, "MOST_VIEWS", 3)
    for kind in range(10, 16):
        clock.now += 10
        inbox.predict(view(kind, 0), Question(threshold=1))
    assert inbox.count() == 3
    clock.now += MOST_AGE_S - 5
    assert [group.age_s for group in inbox.groups()] in ([], [MOST_AGE_S - 5])
    clock.now += 10
    assert sizes(inbox) == []


def test_what_is_dismissed_stays_away_and_what_gets_a_name_leaves(device, inbox):
    show(inbox, 10, range(2))
    inbox.take_out([one.id for one in inbox.groups()[0].views], for_good=True)
    show(inbox, 10, range(2))
    show(inbox, 11, range(2))
    assert sizes(inbox) == [2]
    device.learn("new", [view(11, shot) for shot in range(10, 15)])
    assert sizes(inbox) == []


def test_the_devices_camera_fills_it_while_no_page_is_open(device, serve, tmp_path):
    teach(device, "cat", 0, range(3))
    device.configure(inbox=True)
    clip = write_video(tmp_path / "clip.avi", [picture(5, 0)] * 10)
    api = serve(device, source=Source.parse(clip))
    (group,) = eventually(lambda: api("GET", "/page/inbox")["groups"])
    api("POST", "/page/inbox", id=group["views"], label="owl")
    assert (device.predict(picture(5, 1)).label, api("GET", "/page/state")["inbox"]) == ("owl", 0)
