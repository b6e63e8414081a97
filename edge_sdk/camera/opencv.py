"""Decoding video. The only module that imports OpenCV."""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import cast

import cv2

from edge_sdk.base.arrays import Pixels
from edge_sdk.base.files import plainly_named
from edge_sdk.images.loading import from_bgr

TIMEOUT_S = 10
"""How long a stream may take to open, or to send its next frame."""
_USUAL_FRAMES_A_SECOND = 25.0
# OpenCV answers a damaged frame as it does the end of the file, so only trying on tells them apart.
_MOST_DAMAGED_FRAMES = 250
# FFmpeg's tag for 16-bit grey. OpenCV would keep its high bytes, and so blacken 12-bit data.
_DEEP_GREY = int.from_bytes(b"Y1\x00\x10", "little")
_TEXT = int.from_bytes(b"ansi", "little")  # FFmpeg plays a text file as a scrolling terminal.
_MOST_STRETCH = 4


class Capture:
    """One connection to a source, or one pass through a file. For one thread at a time."""

    def __init__(self, target: int | str, kind: str) -> None:
        """Those of a `Source`. One that will not open is one that never advances."""
        _silence()
        if kind == "camera":
            self._video = cv2.VideoCapture(target)
        else:
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_S * 1000]
            timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_S * 1000]
            with (
                plainly_named(Path(str(target))) if kind == "file" else nullcontext(target) as name
            ):
                self._video = cv2.VideoCapture(str(name), cv2.CAP_FFMPEG, timeouts)
            if self._video.get(cv2.CAP_PROP_FOURCC) == _TEXT:
                self._video.release()
            self._video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # A phone's video lies on its side.
            if self._video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _DEEP_GREY:
                self._video.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        self._live = kind != "file"
        self._stretch = self._read_stretch()
        rate = self._video.get(cv2.CAP_PROP_FPS)
        self._frame_s = 1 / (rate if 0 < rate <= 1000 else _USUAL_FRAMES_A_SECOND)
        self.length_s = max(self._video.get(cv2.CAP_PROP_FRAME_COUNT), 0) * self._frame_s
        """What a file's header promises; 0 if it does not say."""
        self.position_s = -self._frame_s
        """Of the present frame in a file. It always grows, whatever the time stamps do."""

    def advance(self) -> bool:
        """Move to the next frame, without the cost of converting its colours."""
        asked = time.monotonic()
        if not any(self._video.grab() for _ in range(1 if self._live else _MOST_DAMAGED_FRAMES)):
            return False
        if self._live and time.monotonic() - asked >= TIMEOUT_S:
            return False  # After a timeout, OpenCV hands out what its decoder still holds.
        stamp_s = self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000
        self.position_s = stamp_s if stamp_s > self.position_s else self.position_s + self._frame_s
        return True

    def frame_bgr(self) -> Pixels | None:
        decoded, pixels = self._video.retrieve()
        if not decoded:
            return None
        if self._stretch != (1, 1):
            pixels = cv2.resize(pixels, None, fx=self._stretch[0], fy=self._stretch[1])
        frame = cast(Pixels, pixels)
        return from_bgr(frame) if frame.ndim == 2 else frame  # Grey is the same in either order.

    def close(self) -> None:
        self._video.release()

    def _read_stretch(self) -> tuple[float, float]:
        """Across and down. As in a player, pixels that are not square change the stored width."""
        wide, high = map(self._video.get, (cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN))
        if not (high > 0 and 1 / _MOST_STRETCH <= wide / high <= _MOST_STRETCH):
            return 1, 1
        is_sideways = self._video.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        return (1, wide / high) if is_sideways else (wide / high, 1)


def checks_certificates() -> bool:
    """The FFmpeg in earlier wheels takes any certificate, and cannot be told not to for RTSP."""
    return tuple(map(int, cv2.__version__.split(".")[:2])) >= (5, 1)


def _silence() -> None:
    """OpenCV and FFmpeg write straight to stderr, and can quote an address with its password."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # Read when the process opens its first video.
    # Version 4 has this function at the top.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
