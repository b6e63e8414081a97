"""Real files and real streams, through OpenCV."""

import logging
import os
import socket
import struct
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edge_sdk import EdgeError, ImageError, InputError
from edge_sdk.camera import Camera, CameraError, opencv
from edge_sdk.camera.feeds import open_feed
from edge_sdk.camera.sources import Source
from tests.commands import eventually
from tests.edge_sdk.camera.films import CAT, DOG, OWL, scenes, write_video
from tests.encoders import picture


def watched(device, source, **options):
    with Camera.open(source, **options) as camera:
        return [(change.label, change.position_s) for change in camera.watch(device)]


def is_like(pixels, kind):
    return np.abs(pixels.astype(int) - picture(kind, 9)).mean() < 20


def test_opencv_loads_only_with_a_camera_and_one_left_open_does_not_spoil_the_exit(stream):
    program = (
        "import sys, edge_sdk.camera, edge_sdk.device; assert 'cv2' not in sys.modules\n"
        "edge_sdk.camera.Camera.open(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", program, stream.url]).returncode == 0


def test_without_opencv_the_error_names_the_extra(clip, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(EdgeError, match=r'pip install ".\[camera\]"'):
        Camera.open(clip)


@pytest.mark.parametrize("rate", [4, 25, 29.97, 60])
def test_a_file_is_watched_by_its_own_clock(device, tmp_path, rate):
    stay = max(round(0.35 * rate), 3)
    video = write_video(tmp_path / "v.mp4", scenes(*[(CAT, stay), (DOG, stay)] * 3), rate)
    labels, positions = zip(*watched(device, video), strict=True)
    assert labels == ("cat", "dog") * 3
    assert positions == pytest.approx(np.arange(6) * stay / rate, abs=0.11)


def test_a_video_of_one_frame_gets_an_answer(device, tmp_path):
    assert watched(device, write_video(tmp_path / "v.avi", scenes((DOG, 1)))) == [("dog", 0)]


def test_only_the_region_counts(device, tmp_path):
    halves = zip(scenes((CAT, 10), (OWL, 10)), scenes((DOG, 20)), strict=True)
    video = write_video(tmp_path / "v.mp4", [np.hstack(pair) for pair in halves])
    assert watched(device, video, region=(64, 0, 64, 64)) == [("dog", 0)]
    with Camera.open(video, region=(64, 0, 64, 64)) as camera:
        assert all(is_like(frame, DOG) for frame in camera.pick())
    with pytest.raises(ImageError, match="outside its 128 x 64"):
        watched(device, video, region=(500, 0, 64, 64))


def test_a_phones_sideways_video_is_turned_upright(device, tmp_path):
    video = write_video(tmp_path / "v.mp4", [np.rot90(frame) for frame in scenes((CAT, 10))])
    upright, turned = (
        struct.pack(">9i", *(n << 16 for n in corner), 0, 0, 1 << 30)
        for corner in ((1, 0, 0, 0, 1, 0), (0, 1, 0, -1, 0, 0))
    )
    video.write_bytes(turned.join(video.read_bytes().rsplit(upright, 1)))
    assert watched(device, video) == [("cat", 0)]


@pytest.mark.parametrize(
    "name", ["12:30.mp4", "a%03d.mp4", "chat é.mp4", "a:b@c.mp4", "\udce9.mp4"]
)
def test_any_name_is_a_file_name(device, clip, name, monkeypatch):
    monkeypatch.chdir(clip.parent)
    clip.rename(name)
    assert len(watched(device, name)) == 4


def test_damage_in_the_middle_does_not_end_a_video(device, tmp_path):
    video = write_video(tmp_path / "v.avi", scenes((CAT, 20), (DOG, 20)))
    parts = video.read_bytes().split(b"\xff\xd8")
    parts[15:18] = [bytes(len(part) - 8) + part[-8:] for part in parts[15:18]]
    video.write_bytes(b"\xff\xd8".join(parts))
    assert [label for label, _ in watched(device, video)] == ["cat", "dog"]


def test_a_video_that_was_cut_short_says_so(device, tmp_path, caplog):
    video = write_video(tmp_path / "v.avi", scenes((CAT, 80)))
    os.truncate(video, video.stat().st_size // 3)
    assert watched(device, video) == [("cat", 0)]
    assert "of its 4.0 seconds. It may have been cut short." in caplog.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.mp4", "no video file or camera 'missing.mp4'"),
        ("", "no video file or camera ''"),
        ("empty.mp4", "empty.mp4 is not a video"),
        (".", "neither a video file nor a camera"),
        (98, "Cannot get a frame from camera 98"),
        ("98", "Cannot get a frame from camera 98"),
        (os.devnull, "Cannot get a frame from /dev/null"),
        (-1, "runs from 0 to 99"),
        (None, "not NoneType"),
    ],
)
def test_a_bad_source_is_explained(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(EdgeError, match=message):
        Camera.open(source)


@pytest.fixture
def locked_port():
    """An RTSP server that refuses every password."""

    def refuse():
        while True:
            try:
                with listener.accept()[0] as client:
                    client.recv(4096)
                    client.sendall(b"RTSP/1.0 401 Unauthorized\r\nCSeq: 1\r\n\r\n")
            except OSError:
                return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("rtsp://admin:hunter2@127.0.0.1:PORT/live", "Check the path, the user and the password"),
        ("RTSP://127.0.0.1:PORT/password=hunter2", "rtsp://127.0.0.1:PORT takes the connection"),
        ("rtsp://admin:hunter2/x@127.0.0.1:PORT/", "%2F"),
        ("rtsp://admin:12#hunter2@127.0.0.1:PORT/", "%23"),
        ("rtsp://admin:[hunter2] ＠@127.0.0.1:PORT/", "takes the connection"),
        ("rtps://admin:hunter2@127.0.0.1:PORT/", "looks like rtsp://"),
        ("rtsp:/admin:hunter2@127.0.0.1:PORT/", "looks like rtsp://"),
        ("admin:hunter2@127.0.0.1:PORT/live", "looks like rtsp://"),
    ],
)
def test_a_password_is_never_shown(address, message, locked_port, capfd):
    address, message = (text.replace("PORT", str(locked_port)) for text in (address, message))
    with pytest.raises(EdgeError, match=message) as caught:
        Camera.open(address)
    assert "hunter2" not in "".join(
        [*traceback.format_exception(caught.value), *capfd.readouterr()]
    )


def test_opencv_and_ffmpeg_say_nothing_even_when_told_to(locked_port, home):
    chatty = {
        "OPENCV_FFMPEG_LOGLEVEL": "56",
        "OPENCV_LOG_LEVEL": "INFO",
        "OPENCV_FFMPEG_DEBUG": "1",
    }
    address = f"rtsp://admin:hunter2@127.0.0.1:{locked_port}/live"
    command = [sys.executable, "-m", "edge_sdk", "watch", address, "--home", home]
    result = subprocess.run(command, env={**os.environ, **chatty}, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: rtsp://127.0.0.1")
    assert len(result.stderr.splitlines()) == 1


def test_a_slow_reader_gets_the_newest_frame(stream):
    feed = open_feed(Source.parse(stream.url))
    frames = feed.frames(1000)
    assert is_like(next(frames).bgr[..., ::-1], CAT)
    stream.pixels, sent = picture(DOG, 9), stream.sent
    eventually(lambda: stream.sent > sent + 40)
    assert is_like(next(frames).bgr[..., ::-1], DOG)
    feed.close()
    assert list(frames) == []


def test_a_lost_stream_is_reported_and_reconnected(device, stream, caplog):
    caplog.set_level(logging.INFO)
    with Camera.open(stream.url) as camera:
        changes = ((change.label, change.connected) for change in camera.watch(device))
        assert next(changes) == ("cat", True)
        stream.pixels = None
        assert next(changes) == (None, False)
        with pytest.raises(CameraError, match="lost or closed"):
            camera.pick()
        eventually(lambda: "sends no video" in caplog.text)
        stream.pixels = picture(CAT, 9)
        assert next(changes) == ("cat", True)
    assert f"{stream.name} is back." in caplog.text
    assert "hunter2" not in caplog.text


def test_a_stream_that_falls_silent_counts_as_lost(device, stream, monkeypatch):
    monkeypatch.setattr(opencv, "TIMEOUT_S", 3)
    with Camera.open(stream.url) as camera:
        changes = camera.watch(device)
        assert next(changes).label == "cat"
        stream.stalled = True
        assert not next(changes).connected


def test_one_thread_teaches_while_another_watches_until_closed(device, stream):
    stream.pixels, seen = picture(OWL, 9), []
    with ThreadPoolExecutor(1) as other, Camera.open(stream.url) as camera:
        watching = other.submit(seen.extend, (change.label for change in camera.watch(device)))
        eventually(lambda: seen)
        device.learn("owl", camera.pick(duration_s=0.3))
        eventually(lambda: len(seen) == 2)
    watching.result()
    assert seen == [None, "owl"]


def test_frames_are_picked_from_the_whole_file_or_its_start(clip):
    with Camera.open(clip) as camera:
        picked = camera.pick(3)
        assert all(any(is_like(frame, kind) for frame in picked) for kind in (CAT, DOG, OWL))
        assert all(is_like(frame, CAT) for frame in camera.pick(duration_s=1))
        with pytest.raises(InputError, match="from 1 to 100 frames"):
            camera.pick(0)
        with pytest.raises(InputError, match="above 0 seconds"):
            camera.pick(duration_s=float("nan"))


def test_a_bad_region_is_refused_on_opening(clip):
    with pytest.raises(InputError, match="Give x, y, width and height"):
        Camera.open(clip, region=(1, 2))
