"""Videos as a player shows them, and frames that the caller brings."""

import struct
import subprocess
import sys
import threading
import types

import cv2
import numpy as np
import pytest
from PIL import Image

from edge_sdk import InputError
from edge_sdk.base.extras import require_extra
from edge_sdk.camera import Camera, CameraError, feeds
from edge_sdk.camera.sources import is_source
from tests.commands import counts, sdk
from tests.edge_sdk.camera.films import CAT, DOG, OWL, scenes, write_video
from tests.edge_sdk.camera.test_camera import is_like, watched
from tests.edge_sdk.images.samples import saved
from tests.encoders import picture


@pytest.mark.parametrize("is_sideways", [False, True])
def test_pixels_that_are_not_square_are_shown_as_a_player_does(tmp_path, is_sideways):
    stored = np.zeros((120, 176, 3), np.uint8)
    cv2.ellipse(stored, (88, 60), (33, 40), 0, 0, 360, (255, 255, 255), -1)
    video = write_video(tmp_path / "v.mp4", [stored] * 3)

    def track(corner, width):
        return struct.pack(
            ">11i", *(n << 16 for n in corner), 0, 0, 1 << 30, width << 16, 120 << 16
        )

    upright = 1, 0, 0, 0, 1, 0
    wide = track((0, 1, 0, -1, 0, 0) if is_sideways else upright, 213)
    video.write_bytes(video.read_bytes().replace(track(upright, 176), wide))
    with Camera.open(video) as camera:
        (frame,) = camera.pick(1)
    assert frame.shape[:2] == ((213, 120) if is_sideways else (120, 213))
    down, across = (np.ptp(one) for one in np.nonzero(frame[..., 0] > 127))
    assert across == pytest.approx(down, abs=2)


def write_timed(path, *stamps):
    """An IVF file of JPEGs, from pairs of a kind and a time in milliseconds."""
    head = struct.pack("<4sHH4sHHIIII", b"DKIF", 0, 32, b"MJPG", 64, 64, 1000, 1, 0, 0)
    jpegs = ((saved(Image.fromarray(picture(kind, 9)), "JPEG"), ms) for kind, ms in stamps)
    path.write_bytes(head + b"".join(struct.pack("<IQ", len(j), ms) + j for j, ms in jpegs))
    return path


@pytest.mark.parametrize(
    "stamps",
    [
        [(CAT, 0), (DOG, 5000), (CAT, 10_000)],
        [(CAT, 0), (OWL, 5000), (OWL, 5020), (DOG, 5040), (OWL, 9990), (CAT, 10_000)],
        [(CAT, 0), (DOG, 2000), (CAT, 2100), (DOG, 5000), (CAT, 10_000), (CAT, 10**10)],
        [*((CAT, ms) for ms in range(0, 5020, 20)), (DOG, 5020), (CAT, 10_000)],
    ],
    ids=["a frame each", "bursts", "a flicker and a jump", "a first pause"],
)
def test_steadiness_is_counted_in_time_where_the_rate_varies(device, tmp_path, stamps):
    labels, positions = zip(*watched(device, write_timed(tmp_path / "v.ivf", *stamps)), strict=True)
    assert labels == ("cat", "dog", "cat")
    assert positions == pytest.approx([0, 5, 10], abs=0.11)


@pytest.mark.parametrize("name", ["recorder.asf", "ch01.dav", "export.bin", "recording"])
def test_learn_takes_every_video_that_watch_does(device, home, tmp_path, name):
    video = write_video(tmp_path / "v.avi", scenes((OWL, 10))).rename(tmp_path / name)
    assert "frame" in sdk("learn", "--class", "owl", video, "--home", home).stdout
    assert "owl" in counts(device)


def test_neither_a_text_nor_an_animation_is_a_video(tmp_path):
    (tmp_path / "notes.txt").write_text("Some words.\n" * 500)
    first, *rest = map(Image.fromarray, scenes((CAT, 2), (DOG, 2)))
    (tmp_path / "moves").write_bytes(saved(first, "GIF", save_all=True, append_images=rest))
    assert not any(is_source(str(file)) for file in tmp_path.iterdir())
    with pytest.raises(CameraError, match="not a video"):
        Camera.open(tmp_path / "notes.txt")


def test_any_iterable_of_frames_is_a_camera_without_opencv(device, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    frames = scenes((CAT, 5), (DOG, 5))
    assert watched(device, frames, fps=10) == [("cat", 0), ("dog", 0.5)]
    assert [label for label, _ in watched(device, map(Image.fromarray, frames))] == ["cat", "dog"]
    picked = Camera.open(iter(frames), fps=10).pick(duration_s=0.5)
    assert all(is_like(frame, CAT) for frame in picked)
    for source, fps in ((frames, 0), (0, 10)):
        with pytest.raises(InputError, match="frame rate"):
            Camera.open(source, fps=fps)


def test_a_module_that_another_thread_is_importing_is_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "half_imported", types.ModuleType("half_imported"))
    assert require_extra("camera", "half_imported") is None


def test_eight_threads_may_each_open_a_camera_first_thing(clip):
    program = """if True:
        import sys, time
        from concurrent.futures import ThreadPoolExecutor
        def look(number):
            time.sleep(0.03 * number)
            from edge_sdk.camera import Camera
            return len(Camera.open(sys.argv[1]).pick(1, duration_s=0.1))
        print(sum(ThreadPoolExecutor(8).map(look, range(8))))"""
    assert subprocess.check_output([sys.executable, "-c", program, clip]) == b"8\n"


def test_on_macos_a_camera_is_first_opened_by_the_callers_thread(monkeypatch):
    threads, connect = [], feeds._connect
    monkeypatch.setattr(feeds, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(
        feeds, "_connect", lambda one: threads.append(threading.current_thread()) or connect(one)
    )
    with pytest.raises(CameraError):
        Camera.open(98)
    assert threads == [threading.current_thread()]
