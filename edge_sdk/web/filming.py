"""The device's own camera, for the page and for the inbox."""

import io
import logging
import threading
import time

from edge_sdk.base.arrays import Pixels
from edge_sdk.camera.feeds import LiveFeed
from edge_sdk.camera.sources import CameraError, Source
from edge_sdk.images.loading import picture_of

_LONGEST_SIDE = 1280
_RETRY_S = 2.0
_AT_ONCE = 1000.0

log = logging.getLogger(__name__)


class Lens:
    """Opens its source when first asked, and again after a failure. A file plays in a loop."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._feed: LiveFeed | None = None
        self._opening = threading.Lock()
        self._failure, self._failed_at = "", -_RETRY_S

    def frame(self) -> Pixels:
        """A fresh one, in RGB. Raises `CameraError`."""
        for _ in range(2):
            for frame in (feed := self._open()).frames(_AT_ONCE):
                if frame is None:
                    raise CameraError(f"{self.source.name} is lost. It is being tried again.")
                return frame.bgr[..., ::-1]
            with self._opening:  # The file has ended.
                self._feed = None if self._feed is feed else self._feed
            feed.close()
        raise CameraError(f"{self.source.name} gives no frames.")

    def close(self) -> None:
        if feed := self._feed:
            feed.close()

    def _open(self) -> LiveFeed:
        with self._opening:
            if not self._feed and time.monotonic() >= self._failed_at + _RETRY_S:
                try:
                    (feed := LiveFeed(self.source)).start()
                    self._feed = feed
                except CameraError as error:
                    if self._failure != str(error):
                        log.warning("%s", error)
                    self._failure, self._failed_at = str(error), time.monotonic()
            if not self._feed:
                raise CameraError(self._failure)
            return self._feed


def as_jpeg(frame: Pixels) -> bytes:
    """Small enough for a live view, and fine enough to teach from."""
    (picture := picture_of(frame)).thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(content := io.BytesIO(), "JPEG", quality=90)
    return content.getvalue()
