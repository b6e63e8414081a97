"""Looks after the inbox: it lets old views go, and feeds it from the camera while no page does."""

import threading
from contextlib import suppress

from edge_sdk.camera.scene import Scene
from edge_sdk.errors import EdgeError
from edge_sdk.home.answering.policy import Question
from edge_sdk.images.loading import Region
from edge_sdk.store.layout import Home
from edge_sdk.web.filming import Lens
from edge_sdk.web.inbox import Inbox
from edge_sdk.web.zones import read_zones

_LOOK_EVERY_S = 0.5
_STOP_TIMEOUT_S = 5.0


class InboxWatcher:
    """It asks about a scene once, when that has come to rest, so an idle camera costs little."""

    def __init__(self, home: Home, inbox: Inbox, lens: Lens | None, ready: threading.Event) -> None:
        self._home = home
        self._inbox = inbox
        self._lens = lens
        self._ready = ready
        self._scene, self._has_moved = Scene(), False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="edge-sdk inbox", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(_STOP_TIMEOUT_S)

    def _run(self) -> None:
        while not self._stopping.wait(_LOOK_EVERY_S):
            with suppress(EdgeError, OSError):  # The page and the log say what is wrong.
                if self._ready.is_set() and self._inbox.tidy().policy.has_inbox and self._lens:
                    self._look(self._lens)

    def _look(self, lens: Lens) -> None:
        if self._scene.differs(frame := lens.frame()):
            self._scene.remember()
            self._has_moved = True
        elif self._has_moved:
            self._has_moved, (height, width, _) = False, frame.shape
            regions: list[Region | None] = []
            regions += (zone.region(width, height) for zone in read_zones(self._home))
            for region in regions or [None]:
                self._inbox.predict(frame, Question(), region)
