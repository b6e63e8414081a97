"""`watch --inspect`."""

from unittest.mock import patch

import numpy as np
import pytest
from PIL import ImageFilter

from edge_sdk.camera import Camera
from edge_sdk.camera.resting import RestWatcher
from tests.commands import changes, sdk
from tests.edge_sdk.camera.films import write_video
from tests.items import item, items

EMPTY = np.full((192, 192, 3), 25, np.uint8)


@pytest.fixture
def device(open_finder):
    (device := open_finder()).learn("red", items(range(20)), good=True)
    device.calibrate("red", threshold=device.inspect(item(100, hole=True)).score * 0.8)
    return device


def arriving(picture):
    """It slides in for half a second, and stays for two."""
    return [np.roll(picture, 8 * step, axis=1) for step in range(10, 0, -1)] + [
        np.array(picture)
    ] * 40


def test_each_item_gets_one_verdict_once_it_rests(device, tmp_path):
    frames = [
        *arriving(item(0)),
        *arriving(item(100, hole=True)),
        *arriving(item(0)),
        *[EMPTY] * 20,
    ]
    video = write_video(tmp_path / "v.avi", frames)
    with (
        Camera.open(video) as camera,
        patch.object(device, "predict", wraps=device.predict) as looks,
    ):
        said = list(camera.inspect(device))
    assert ([one.verdict for one in said], looks.call_count) == (
        ["pass", "fail", "pass", "unknown"],
        4,
    )
    assert said[1].position_s == pytest.approx(3, abs=0.11)
    words = "--inspect", "--class", "red", "--zone", "a=0,0,192,192", "--home", tmp_path / "home"
    lines = changes(sdk("watch", video, *words))
    assert [(one["zone"], one["verdict"]) for one in lines] == [("a", one.verdict) for one in said]
    assert "heat" not in lines[0]


def test_a_lens_that_focuses_unnoticed_gets_a_second_look(device):
    watcher = RestWatcher(device, None, None, None)
    pictures = [item(0).filter(ImageFilter.GaussianBlur(1.5))] * 6 + [item(0)] * 30
    with patch.object(watcher._scene, "differs", side_effect=[True] + [False] * 35):
        said = [watcher.see(np.array(one)[..., ::-1], at / 10) for at, one in enumerate(pictures)]
    assert [(one.verdict, one.reason) for one in said if one] == [
        ("unknown", "blurred"),
        ("pass", None),
    ]
