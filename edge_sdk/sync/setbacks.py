"""Paces the downloads that keep being lost, so that a metered link does not pay without end."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from edge_sdk.base.json_files import read_record, write_record
from edge_sdk.errors import EdgeError

FIRST_PAUSE_S = 600.0
LONGEST_PAUSE_S = 7 * 24 * 3600.0
_GROWTH = 4


@dataclass(frozen=True)
class Setback:
    reason: str
    serial: int
    """The plan's. Whatever the operator does next may be the repair, so it ends the pause."""
    losses: int
    lost_at: float

    def pause_left_s(self) -> float:
        """The first loss is tried again at once. A clock that was set back ends the pause."""
        if self.losses < 2:
            return 0
        pause_s = min(FIRST_PAUSE_S * _GROWTH ** min(self.losses - 2, 8), LONGEST_PAUSE_S)
        passed_s = time.time() - self.lost_at
        return pause_s - passed_s if 0 <= passed_s < pause_s else 0


class Setbacks:
    """Each is noted beside the file that it concerns, since every `edge-sdk sync` starts afresh."""

    def __init__(self) -> None:
        self._unwritten: dict[Path, Setback] = {}

    def latest(self, file: Path, serial: int) -> Setback | None:
        setback = self._unwritten.get(file) or _read(file)
        return setback if setback and setback.serial == serial else None

    def add(self, file: Path, serial: int, reason: str) -> None:
        before = self.latest(file, serial)
        setback = Setback(reason, serial, before.losses + 1 if before else 1, time.time())
        self._unwritten[file] = setback
        with suppress(OSError):
            write_record(_note(file), **asdict(setback))
            del self._unwritten[file]


def _read(file: Path) -> Setback | None:
    with suppress(EdgeError, OSError):
        if record := read_record(_note(file)):
            counts = record.get("serial", int), record.get("losses", int)
            return Setback(record.get("reason", str), *counts, record.get("lost_at", float))
    return None


def _note(file: Path) -> Path:
    return file.with_suffix(".setback")
