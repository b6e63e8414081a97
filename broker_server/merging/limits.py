"""How much one device may ask of the server, and how much the server asks of its broker."""

import math

DEFAULT_QUOTA_MB = 250.0
REQUESTS_PER_S = 50.0
REQUEST_BURST = 500.0
CHUNK_COST = 0.1
"""A chunk costs the server a tenth of a sync request, and is charged so."""
BROADCAST_RATE = 5000.0
EMBEDDED_BROADCAST_RATE = 2000.0
# Cloud brokers meter messages in this unit too.
_DELIVERY_BYTES = 5120
_SOONEST_S, _LATEST_S = 0.1, 1800.0


def broadcast_s(devices: int, size: int, rate: float) -> float:
    """How long it takes to bring `size` bytes to every device, at `rate` deliveries a second."""
    return devices * math.ceil(size / _DELIVERY_BYTES) / rate


class Appointments:
    """Hands out times to come back, one after another, so that a crowd returns as a queue."""

    def __init__(self, per_s: float) -> None:
        self._gap_s = 1 / per_s
        self._last_at = -math.inf

    def next_in_s(self, now: float) -> float:
        self._last_at = max(self._last_at + self._gap_s, now + _SOONEST_S)
        self._last_at = min(self._last_at, now + _LATEST_S)
        return self._last_at - now


class _Allowance:
    """A token bucket, kept as the time at which it will be full again."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate = rate
        self._burst_s = burst / rate
        self.full_at = -math.inf

    def wait_s(self, now: float) -> float:
        """How long until anything may be spent; 0 if it may now."""
        return max(0.0, self.full_at - now - self._burst_s)

    def spend(self, amount: float, now: float) -> None:
        self.full_at = max(self.full_at, now) + amount / self._rate


class RateLimit:
    """An allowance for each device. Full ones are forgotten, so memory follows the load."""

    def __init__(self, rate: float = REQUESTS_PER_S, burst: float = REQUEST_BURST) -> None:
        self._rate, self._burst = rate, burst
        self._allowances: dict[str, _Allowance] = {}
        self._swept_at = -math.inf

    def admit(self, device: str, cost: float, now: float) -> float:
        """0 if the request may go ahead; otherwise the seconds to wait."""
        if now - self._swept_at > self._burst / self._rate:
            self._swept_at = now
            self._allowances = {n: a for n, a in self._allowances.items() if a.full_at > now}
        allowance = self._allowances.setdefault(device, _Allowance(self._rate, self._burst))
        if not (wait_s := allowance.wait_s(now)):
            allowance.spend(cost, now)
        return wait_s
