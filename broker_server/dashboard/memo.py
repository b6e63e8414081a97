"""Results that are computed only when asked for, and only as often as the worker can spare."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

_T = TypeVar("_T")

# So that a stalled database, which costs the worker nothing, does not freeze the page for hours.
_LONGEST_REST_S = 120.0


@dataclass(frozen=True)
class _Entry(Generic[_T]):
    value: _T
    version: object


class Memo(Generic[_T]):
    """Keeps the last results of one kind of work, which may take `share` of the time."""

    def __init__(
        self, share: float, *, keep: int = 1, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._share = share
        self._rest_until = -math.inf
        self._keep = keep
        self._clock = clock
        self._entries: dict[Hashable, _Entry[_T]] = {}
        self._computing = threading.Lock()

    def get(self, key: Hashable, version: object, compute: Callable[[], _T]) -> _T:
        """An older version stands in while the share is spent, or another thread is at work.

        Nothing stands in for a key that has no result yet.
        """
        entry = self._entries.get(key)
        if entry and (
            entry.version == version or self._computing.locked() or self._clock() < self._rest_until
        ):
            return entry.value
        with self._computing:
            latest = self._entries.get(key)
            if latest and latest is not entry:
                return latest.value
            started = self._clock()
            value = compute()
            ended = self._clock()
            owed_until = max(self._rest_until, started) + (ended - started) / self._share
            self._rest_until = min(owed_until, ended + _LONGEST_REST_S)
            others = [pair for pair in self._entries.items() if pair[0] != key]
            self._entries = dict([*others, (key, _Entry(value, version))][-self._keep :])
            return value
