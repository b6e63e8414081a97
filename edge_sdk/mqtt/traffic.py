"""What is crossing one connection, as far as its near end can tell. Times are monotonic."""

import math
import time
from collections import OrderedDict, deque

QUIET_S = 10.0
"""A link that owes bytes, and brings none for this long, has stalled."""
SLOWEST_BYTES_PER_S = 400.0


class Traffic:
    """The network's thread calls the `on_` methods, and the link's one owner all the others."""

    def __init__(self) -> None:
        self._unacknowledged: OrderedDict[int, int] = OrderedDict()
        self._acknowledgements: deque[tuple[int, float]] = deque()
        self._first_in_line_at = self._read_at = -math.inf
        self._arriving_since: float | None = None
        self.arriving_at = -math.inf
        """When more last came of a packet that had begun to arrive."""
        self.acknowledged_at = -math.inf
        """When the broker last acknowledged a message."""

    def on_readable(self) -> None:
        now = time.monotonic()
        if self._arriving_since is not None and now - self._read_at < QUIET_S:
            self.arriving_at = now
        else:  # Whatever came before a long silence, such as a WebSocket's ping, was no packet.
            self._arriving_since = now
        self._read_at = now

    def on_packet(self) -> None:
        self._arriving_since = None

    def on_acknowledged(self, id_: int) -> None:
        self.acknowledged_at = time.monotonic()
        self._acknowledgements.append((id_, self.acknowledged_at))

    @property
    def arriving_s(self) -> float:
        """For how long a packet has been partly here; 0 if none is."""
        since = self._arriving_since
        return 0.0 if since is None else max(time.monotonic() - since, 1e-9)

    def published(self, id_: int, size: int) -> None:
        if not self._unacknowledged:
            self._first_in_line_at = time.monotonic()
        self._unacknowledged[id_] = size
        self._settle()

    @property
    def unacknowledged(self) -> int:
        self._settle()
        return len(self._unacknowledged)

    @property
    def waiting_s(self) -> float:
        """For how long the oldest unacknowledged message has been first in line; 0 if none is."""
        return time.monotonic() - self._first_in_line_at if self.unacknowledged else 0.0

    def stalled(self, due_at: float | None = None) -> bool:
        """Whether bytes that are owed have stopped coming.

        A message that is leaving may sit in buffers, out of sight. It is given until `due_at`, or
        else what the slowest link would need.
        """
        if self.unacknowledged:
            if due_at is None:
                size = next(iter(self._unacknowledged.values()))
                due_at = self._first_in_line_at + size / SLOWEST_BYTES_PER_S
            # The acknowledgement may be waiting behind a packet that is arriving.
            return time.monotonic() > max(due_at, self.arriving_at) + QUIET_S
        return bool(self.arriving_s) and time.monotonic() > self._read_at + QUIET_S

    def _settle(self) -> None:
        while self._acknowledgements:
            id_, at = self._acknowledgements.popleft()
            # A broker acknowledges in order, so one that it has skipped stays first in line.
            if id_ == next(iter(self._unacknowledged), None):
                self._first_in_line_at = at
            self._unacknowledged.pop(id_, None)
