"""Decoding video. The only module that imports OpenCV."""

import os
import time
from typing import cast

import cv2

from edge_sdk.base.arrays import Pixels
from edge_sdk.camera.sources import Source
from edge_sdk.images.loading import from_bgr

TIMEOUT_S = 10
"""How long a stream may take to open, or to send its next frame."""
_USUAL_FRAMES_A_SECOND = 25.0
# OpenCV answers a damaged frame as it does the end of the file, so only trying on tells them apart.
_MOST_DAMAGED_FRAMES = 250
# FFmpeg's tag for 16-bit grey. OpenCV would keep its high bytes, and so blacken 12-bit data.
_DEEP_GREY = int.from_bytes(b"Y1\x00\x10", "little")


class Capture:
    """One connection to a source, or one pass through a file. For one thread at a time."""

    def __init__(self, source: Source) -> None:
        """A source that will not open is one that never advances."""
        _silence()
        if source.kind == "camera":
            self._video = cv2.VideoCapture(source.target)
        else:
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_S * 1000]
            timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_S * 1000]
            self._video = cv2.VideoCapture(source.target, cv2.CAP_FFMPEG, timeouts)
            self._video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # A phone's video lies on its side.
            if self._video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _DEEP_GREY:
                self._video.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        self._live = source.kind != "file"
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
        frame = cast(Pixels, pixels)
        return from_bgr(frame) if frame.ndim == 2 else frame  # Grey is the same in either order.

    def close(self) -> None:
        self._video.release()


def _silence() -> None:
    """OpenCV and FFmpeg write straight to stderr, and can quote an address with its password."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # Read when the process opens its first video.
    # Version 4 has this function at the top.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
