"""What a link has shown that it can carry. No socket and no clock."""

import math

from edge_sdk.mqtt.traffic import SLOWEST_BYTES_PER_S
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES

PIECE_S = 6.0
"""How long one message should take to cross: the most that a cut wastes, or that others wait."""
SMALLEST_BYTES = 2048
CAUTIOUS_BYTES = 4096
# A link that falls below this share of its measured speed is taken for dead, and tried afresh.
_SLOWDOWN = 0.1
# Announcements may take this share of a link's time, after a burst.
_ANNOUNCEMENT_SHARE = 0.5
_ANNOUNCEMENT_BURST_S = 4.0
_DEAF_S = 600.0


class Pace:
    """How large a message should be, in one direction."""

    def __init__(self) -> None:
        self.limit = MAX_MESSAGE_BYTES
        self._bytes_per_s = 0.0
        self._tried = False

    def doubt(self) -> None:
        """The link looks slow, so start small, unless it has been tried."""
        if not self._tried:
            self.limit = CAUTIOUS_BYTES

    def crossed(self, size: int, took_s: float) -> None:
        if size < SMALLEST_BYTES * 3 / 4:  # A single packet shows the delay, and not the speed.
            return
        self._tried, self._bytes_per_s = True, size / max(took_s, 1e-3)
        fitting = self._bytes_per_s * PIECE_S
        if took_s < PIECE_S:  # That may have been mostly delay, so it is no reason to shrink.
            fitting = max(self.limit, min(fitting, 2 * max(size, self.limit)))
        self._aim_at(fitting)

    def interrupted(self) -> None:
        """The connection ended while a message was crossing."""
        self._tried, self._bytes_per_s = True, 0.0
        self._aim_at(self.limit / 4)

    def longest_s(self, size: int) -> float:
        """How long a message may take. One that waits in a buffer shows no sign of moving."""
        return size / max(SLOWEST_BYTES_PER_S, _SLOWDOWN * self._bytes_per_s)

    def _aim_at(self, size: float) -> None:
        self.limit = int(min(max(size, SMALLEST_BYTES), MAX_MESSAGE_BYTES))


class Crowding:
    """Notices announcements that come faster than the link carries them, and bury the replies."""

    def __init__(self) -> None:
        self._excess_s = 0.0
        self._heard_at = self._deaf_until = -math.inf

    def bearable(self, now: float) -> bool:
        return now >= self._deaf_until

    def heard(self, took_s: float, now: float) -> None:
        allowed_s = _ANNOUNCEMENT_SHARE * (now - self._heard_at)
        self._excess_s, self._heard_at = max(0.0, self._excess_s + took_s - allowed_s), now
        if self._excess_s > _ANNOUNCEMENT_BURST_S:
            self.stop_listening(now)

    def stop_listening(self, now: float) -> None:
        self._excess_s, self._deaf_until = 0.0, now + _DEAF_S
