import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageColor, ImageGrab

from edge_sdk.images.drawing import colour_of
from tests.commands import changes, counts, eventually, records, save_pictures, sdk, spawn, teach
from tests.edge_sdk.camera.films import CAT, DOG, OWL, scenes, write_video
from tests.encoders import picture
from tests.scenes import teach_trays, tray
from tests.services import need

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def labels(result):
    return [record["label"] for record in changes(result)]


@pytest.fixture
def start_watching(home, stream):
    """Runs `watch` on the stream as a process, with the address in the environment."""
    processes = []

    def start(*words, **variables):
        environment = {**os.environ, "EDGE_SDK_SOURCE": stream.url, **variables}
        processes.append(
            spawn("edge_sdk", "watch", "--home", home, *words, env=environment, **PIPES)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def next_label(process):
    return json.loads(process.stdout.readline())["label"]


def assert_stops_cleanly(process):
    last, errors = process.communicate()
    assert (json.loads(last)["stopped"], errors, process.returncode) == (True, "", 0)


def test_watch_prints_each_change_of_a_file_and_ends(home, clip):
    result = sdk("watch", clip, "--home", home)
    assert [(one["label"], one["position_s"]) for one in records(result)] == [
        ("cat", 0),
        ("dog", 1),
        (None, 2),
        ("cat", 3),
        (None, 3.9),
    ]
    assert [one["stopped"] for one in records(result)] == [False] * 4 + [True]
    keys = ["label", "score", "candidates", "position_s", "reported_at", "connected"]
    keys += ["reason", "details", "retired", "knowledge", "zone", "device", "source", "event"]
    keys += ["snapshot", "stopped"]
    assert list(records(result)[0]) == keys
    assert result.stderr == ""
    narrowed = sdk("watch", clip, "--home", home, "--class", "dog", "--threshold", 0)
    assert labels(narrowed) == ["dog"]


def test_watch_says_when_nothing_has_been_taught(tmp_path, tiny_encoder, clip):
    result = sdk("watch", clip, "--home", tmp_path / "new", "--encoder", tiny_encoder)
    assert labels(result) == [None]
    assert "No class has been taught yet" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_signal_ends_watch_cleanly(start_watching, stream, number):
    process = start_watching()
    assert next_label(process) == "cat"
    stream.stalled = number == signal.SIGTERM  # Which leaves a thread waiting inside OpenCV.
    process.send_signal(number)
    assert_stops_cleanly(process)


def test_a_class_from_the_fleet_changes_a_still_answer(
    site,
    member,
    device,
    stream,
    start_watching,
    clip,
):
    device.join(url := site.enroll("watcher"))
    stream.pixels = picture(OWL, 9)
    process = start_watching()
    assert next_label(process) is None
    teach(other := member(site, "other"), "owl", OWL, range(5))
    other.sync()
    assert next_label(process) == "owl"

    home = device.status().home
    refused = sdk("watch", clip, "--home", home, "--publish", f"{url}/seen", expect=1)
    assert "The credentials of watcher are for syncing" in refused.stderr
    anonymous = f"mqtt://127.0.0.1:{site.port}/seen"
    assert (
        "is the fleet's broker" in sdk("watch", clip, "--home", home, "--publish", anonymous).stderr
    )


@pytest.fixture
def display():
    need("Xvfb")
    need("xdotool")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "480x400x24"]
    with subprocess.Popen(command, **PIPES) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_the_window_teaches_what_is_in_view(display, start_watching, stream, device):
    def press(*words):
        subprocess.run(["xdotool", *words], env={**os.environ, "DISPLAY": display}, check=True)

    stream.pixels = picture(OWL, 9)
    process = start_watching("--show", DISPLAY=display)
    assert next_label(process) is None
    press("search", "--sync", "--onlyvisible", "--name", stream.name, "windowfocus", "--sync")
    press("type", "Owl 2")
    press("key", "Return")
    assert next_label(process) == "Owl 2"
    assert process.stderr.readline().startswith("Learned Owl 2 from 1 frame.")
    press("key", "Escape")
    assert_stops_cleanly(process)
    assert counts(device)["Owl 2"] == 1


def test_the_window_plays_a_file_to_its_end(display, start_watching, tmp_path):
    video = write_video(tmp_path / "v.mp4", scenes((CAT, 40), (DOG, 40)))
    process = start_watching(video, "--show", DISPLAY=display)
    assert [json.loads(line)["label"] for line in process.stdout] == ["cat", "dog", None]
    assert process.wait() == 0


def test_the_window_draws_the_objects_that_are_found(
    display, start_watching, open_finder, tmp_path
):
    teach_trays(open_finder(), tmp_path / "set", range(6))
    video = write_video(tmp_path / "v.avi", [np.array(tray(50)[0])] * 60)
    process = start_watching(video, "--find", "--show", DISPLAY=display)
    assert json.loads(process.stdout.readline())["counts"]["red"] == 2
    colour = ImageColor.getrgb(colour_of("red"))
    eventually(
        lambda: (np.asarray(ImageGrab.grab(xdisplay=display)) == colour).all(axis=2).any(), 3
    )
    assert process.wait() == 0


def test_show_without_a_screen_or_tk_says_so(home, clip, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "Cannot open a window" in sdk("watch", clip, "--show", "--home", home, expect=1).stderr
    monkeypatch.setitem(sys.modules, "tkinter", None)
    assert "python3-tk" in sdk("watch", clip, "--show", "--home", home, expect=1).stderr


def test_learn_picks_frames_from_a_video_and_counts_them_once(device, home, tmp_path):
    frames = [picture(OWL, shot) for shot in range(8) for _ in range(4)]
    command = "learn", "--class", "owl", write_video(tmp_path / "owl.avi", frames), "--home", home
    assert sdk(*command, "--frames", 5).stdout == "Learned owl from 5 frames.\n"
    assert "from 0 frames (5 taught before)" in sdk(*command, "--frames", 5).stdout
    assert device.predict(picture(OWL, 20)).label == "owl"


def test_learn_takes_a_stream_beside_images_and_cuts_each_once(device, home, stream, tmp_path):
    folder = save_pictures(tmp_path / "more", CAT, [1, 2])
    options = "--class", "ear", "--region", "32,32,32,32", "--duration", 0.3, "--home", home
    result = sdk("learn", stream.url, folder, *options)
    assert result.stdout == "Learned ear from 2 images.\nLearned ear from 1 frame.\n"
    assert "only one sharp view" in result.stderr
    assert "hunter2" not in result.stderr
    assert device.predict(picture(CAT, 20)[32:, 32:]).label == "ear"


def test_learn_takes_a_password_from_the_environment(device, home, stream, monkeypatch):
    monkeypatch.setenv("EDGE_SDK_SOURCE", stream.url)
    assert "1 frame" in sdk("learn", "--class", "ear", "--duration", 0.3, "--home", home).stdout


def test_learn_tells_sources_from_folders(device, home, clip, monkeypatch, caplog):
    monkeypatch.chdir(clip.parent)
    assert "camera 98" in sdk("learn", "--class", "x", 98, "--home", home, expect=1).stderr
    assert "--class LABEL" in sdk("learn", clip, "--home", home, expect=1).stderr
    clip.rename(save_pictures(clip.parent / "98", OWL, range(2)) / clip.name)
    assert "from 2 images" in sdk("learn", "--class", "x", 98, "--home", home).stdout
    assert "Passed over 98/clip.mp4" in caplog.text
    assert counts(device)["x"] == 2


@pytest.mark.parametrize("command", ["predict", "embed"])
def test_a_source_in_place_of_an_image_points_to_watch(command, home, clip, stream):
    for source in (clip, 0, stream.url):
        said = sdk(command, source, "--home", home, expect=1).stderr
        assert "`edge-sdk watch`" in said
        assert "hunter2" not in said
    assert "hunter2" not in sdk(command, clip, stream.url, "--home", home, expect=1).stderr


def test_a_bad_variant_is_refused_before_the_camera_opens(home):
    said = sdk("learn", "--class", "x", "--variant", " ", 98, "--home", home, expect=1).stderr
    assert "The variant is empty" in said
