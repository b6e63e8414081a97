"""Results that are computed only when asked for, and only as often as the worker can spare."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

_T = TypeVar("_T")

# So that a stalled database, which costs the worker nothing, does not freeze the page for hours.
_MOST_CHARGED_S = 3.0
# This much rest may be owed, so that a small fleet's changes show at once.
_CREDIT_S = 10.0


@dataclass
class _Entry(Generic[_T]):
    value: _T
    version: object
    due_at: float
    """When it may be computed again. Entries queue for the one share, so none is starved."""


class Memo(Generic[_T]):
    """Keeps the last results of one kind of work, which may take `share` of the time."""

    def __init__(
        self,
        share: float,
        *,
        keep: int = 1,
        credit_s: float = _CREDIT_S,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._share = share
        self._keep = keep
        self._credit_s = credit_s
        self._clock = clock
        self._owed_until = -math.inf
        self._entries: dict[Hashable, _Entry[_T]] = {}
        self._computing = threading.Lock()

    def is_preparing(self, key: Hashable) -> bool:
        """Whether `get` would have to wait for another thread."""
        return key not in self._entries and self._computing.locked()

    def get(self, key: Hashable, version: object, compute: Callable[[], _T]) -> _T:
        """An older version stands in until its turn has come, and while it is being replaced."""
        entry = self._entries.get(key)
        if entry and (entry.version == version or self._clock() < entry.due_at):
            return entry.value
        if entry:
            entry.due_at = math.inf
        with self._computing:
            if (latest := self._entries.get(key)) and latest is not entry:
                return latest.value
            started = self._clock()
            try:
                value = compute()
            finally:
                if entry:  # If this has failed, the next to ask must hear of it too.
                    entry.due_at = -math.inf
            ended = self._clock()
            owed_until = max(self._owed_until, started) + (ended - started) / self._share
            self._owed_until = min(owed_until, ended + _MOST_CHARGED_S / self._share)
            others = [pair for pair in self._entries.items() if pair[0] != key]
            fresh = key, _Entry(value, version, self._owed_until - self._credit_s)
            self._entries = dict([*others, fresh][-self._keep :])
            return value
