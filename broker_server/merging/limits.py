"""How much one device may ask of the server, and how much the server asks of its broker."""

import math

DEFAULT_QUOTA_MB = 250.0
REQUESTS_PER_S = 50.0
REQUEST_BURST = 500.0
CHUNK_COST = 0.1
"""A chunk costs the server a tenth of a sync request, and is charged so."""
BROADCAST_RATE = 5000.0
EMBEDDED_BROADCAST_RATE = 2000.0
# A smaller message costs a broker about as much as one of this size.
_DELIVERY_BYTES = 5120
_SOONEST_S, _LATEST_S = 0.1, 1800.0


def broadcast_s(devices: int, size: int, rate: float) -> float:
    """How long it takes to bring `size` bytes to every device, at `rate` deliveries a second."""
    return devices * max(1, size / _DELIVERY_BYTES) / rate


class Appointments:
    """Hands out times to come back, one after another, so that a crowd returns as a queue."""

    def __init__(self, per_s: float) -> None:
        self._gap_s = 1 / per_s
        self._last_at = -math.inf

    def next_in_s(self, now: float) -> float:
        self._last_at = max(self._last_at + self._gap_s, now + _SOONEST_S)
        self._last_at = min(self._last_at, now + _LATEST_S)
        return self._last_at - now


class RateLimit:
    """A token bucket for each device, kept as the time at which it will be full again.

    Full ones are forgotten, so memory follows the load.
    """

    def __init__(self, rate: float = REQUESTS_PER_S, burst: float = REQUEST_BURST) -> None:
        self._rate, self._burst_s = rate, burst / rate
        self._full_at: dict[str, float] = {}
        self._swept_at = -math.inf

    def admit(self, device: str, cost: float, now: float) -> float:
        """0 if the request may go ahead; otherwise the seconds to wait."""
        if now - self._swept_at > self._burst_s:
            self._swept_at = now
            self._full_at = {name: at for name, at in self._full_at.items() if at > now}
        full_at = max(self._full_at.get(device, now), now)
        if not (wait_s := max(0.0, full_at - now - self._burst_s)):
            self._full_at[device] = full_at + cost / self._rate
        return wait_s
