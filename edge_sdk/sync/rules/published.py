"""Fetches the small files that the server derives from the merged set: the metric and results."""

import math
import random
from collections.abc import Callable
from functools import partial

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.messages import Head, SyncReply
from edge_sdk.protocol.transfers import SmallDownload
from edge_sdk.sync.rules.pace import PIECE_S
from edge_sdk.sync.rules.replica import Replica, Slot

# Files that keep changing may take this share of a slow link's time.
_LINK_SHARE = 0.2
# An announcement's jitter is the time that one message to every device takes. If they all fetched
# at once, new lessons would queue behind the chunks, so they leave the server most of its time.
_JITTERS = 5


class Published:
    """The methods that take `now` and give a time say when to ask the server for news, if ever."""

    def __init__(self, replica: Replica, chance: random.Random) -> None:
        self._chance = chance
        self._replica = replica
        self._lacking: dict[Slot, FileRef] = {}
        self._look: Callable[[], dict[Slot, FileRef]] = dict
        self._slot = Slot()
        self._took_s = 0.0
        self._rests_until = -math.inf
        self.download: SmallDownload | None = None
        self.due_at = math.inf
        """When it is this device's turn to fetch what was announced. Call `wake` then."""

    def hear(self, space: str, news: SyncReply | Head, now: float) -> float:
        self._look = partial(self._replica.lacking, space, news)
        self._lacking = self._look()
        # Starting again at each change, a slow link would never get any version of a file.
        download, named = self.download, self._lacking.get(self._slot)
        if download and named and (download.offset or download.file == named):
            return math.inf
        if isinstance(news, Head) and self._lacking and now >= self._rests_until:
            self.download = None
            if self.due_at == math.inf:
                self.due_at = now + self._chance.uniform(0, _JITTERS * news.jitter_s)
            return math.inf
        return self._start(now)

    def wake(self, now: float) -> float:
        return self._start(now) if now >= self.due_at else math.inf

    def spent(self, took_s: float) -> None:
        """A chunk has held the link for this long."""
        if self.download:
            self._took_s += took_s

    def advance(self, now: float) -> float:
        """Store the download if it is complete, and start the next."""
        if not ((download := self.download) and download.complete):
            return math.inf
        self._replica.take_file(self._slot, download.finish())
        self._lacking = self._look()  # An index names further files.
        self.end(now)
        self._took_s = 0.0
        return self._start(now)

    def end(self, now: float) -> None:
        """The download has ended, well or badly. On a slow link, the next must wait its turn."""
        self.download = None
        if self._took_s > PIECE_S:
            self._rests_until = now + self._took_s * (1 / _LINK_SHARE - 1)
            self._took_s = 0.0

    def hurry(self) -> None:
        self._rests_until = -math.inf

    def _start(self, now: float) -> float:
        self.download, self.due_at = None, math.inf
        if self._lacking and now < self._rests_until:
            return self._rests_until
        if self._lacking:
            self._slot, file = next(iter(self._lacking.items()))
            self.download = SmallDownload(file)
        return math.inf
