"""Writes down who taught what arrives, and holds back what must wait for the operator."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from broker_server.database.history.lessons import Batches
from broker_server.database.queries import Transaction
from broker_server.database.rows import BatchRow, Clock
from broker_server.merging.merge import Merge
from edge_sdk.protocol import Contribution, Kind, Signature, SketchKind, Suspension, lesson_of

MOST_SKEW_S = 300
# A clock that says less has started from nothing, as many do after a power cut.
_EARLIEST_MS = 1_700_000_000_000


class Origin(NamedTuple):
    """How an item came. By default, the operator unpacked it."""

    sender: str | None = None
    is_teacher: bool = False
    is_first: bool = False
    """No server of this fleet has stored its lesson."""
    skew_s: float = 0.0
    """Of the sender's clock."""


class Arrivals:
    """Of one transaction. `settle` comes after every `note`, and before the merge is applied."""

    def __init__(self, transaction: Transaction, merge: Merge, now: float) -> None:
        self._transaction = transaction
        self._merge = merge
        self._batches = Batches(transaction)
        self._now_ms = int(now * 1000)
        self._offered: list[BatchRow] = []
        self._anew: set[bytes] = set()
        """Batches that were withdrawn, and are taught again. No earlier approval covers them."""

    def note(self, kind: Kind[Any], item: Any, origin: Origin) -> None:
        """An item that is stored, whether or not it was before."""
        if isinstance(item, Contribution):
            self._offer(item.batch.id, False, item.signature, origin)
        elif isinstance(kind, SketchKind) and (signature := kind.signature(item)):
            self._offer(kind.basis(item).batch, True, signature, origin)

    def settle(self) -> None:
        stored = self._batches.of_lessons({row.lesson for row in self._offered})
        new = self._register(stored)
        out = self._merge.suspensions([row.id for row in stored] if new else [])
        # The rest of a lesson follows its first batches.
        lessons = {lesson_of(batch): one for batch, one in out.items() if not one.is_lifted}
        older = {(row.lesson, row.stamp) for row in stored}
        edits = [
            Suspension(row.id, 0, is_waiting=lessons[row.lesson].is_waiting)
            for row in new
            if row.lesson in lessons
        ]
        edits += self._waiting(row for row in new if (row.lesson, row.stamp) not in older)
        sealed = map(self._transaction.identity.sealed, edits)
        self._merge.add_edits({edit.encode(): edit for edit in sealed})

    def _offer(self, batch: bytes, of_frames: bool, signature: Signature, origin: Origin) -> None:
        teacher = origin.sender if origin.is_teacher else None
        at, clock = self._time_of(signature, origin)
        row = BatchRow(batch, lesson_of(batch), of_frames, teacher, at, clock, *signature)
        if origin.is_first:
            row.sender, row.received_at = origin.sender, self._now_ms
        self._offered.append(row)

    def _time_of(self, signature: Signature, origin: Origin) -> tuple[int | None, Clock | None]:
        """The teacher's, unless that is plainly wrong."""
        is_possible = _EARLIEST_MS < signature.stamp <= self._now_ms + 1000 * MOST_SKEW_S
        if is_possible and not (origin.is_teacher and abs(origin.skew_s) > MOST_SKEW_S):
            return signature.stamp, "device"
        return (self._now_ms, "server") if signature.stamp or origin.is_first else (None, None)

    def _register(self, stored: Sequence[BatchRow]) -> list[BatchRow]:
        """Gives the batches that are new, or taught anew after their withdrawal."""
        rows, changed, new = {row.id: row for row in stored}, dict[bytes, BatchRow](), []
        again = [one for one in self._offered if rows.get(one.id, one).stamp < one.stamp]
        self._anew = gone = {
            batch for batch, size in self._batches.sizes(again).items() if not size.number
        }
        firsts = defaultdict[tuple[bytes, int], list[BatchRow]](list)
        for row in stored:
            firsts[row.lesson, row.stamp].append(row)
        for one in self._offered:
            if (old := rows.get(one.id)) is None or (one.id in gone and old.stamp < one.stamp):
                first = next(iter(firsts[one.lesson, one.stamp]), one)
                row = replace(one, taught_at=first.taught_at, clock=first.clock)
                new.append(row)
            elif old.device is None and one.device:
                row = replace(old, device=one.device)
            else:
                continue
            rows[row.id] = changed[row.id] = row
        self._batches.save(changed.values())
        return new

    def _waiting(self, new: Iterable[BatchRow]) -> list[Suspension]:
        """With the stamp 0, any `resume` goes before them, even one that has yet to come back."""
        rule, last = self._merge.configuration, self._transaction.configuration
        rows = {row.id: row for row in new}
        if rule.approve and rule != last:  # A device has handed it to a database that had lost it.
            rows |= {row.id: row for row in self._batches.received_after(rule.stamp)}
        chosen = [row.id for row in rows.values() if row.sender and rule.must_approve(row.sender)]
        stamps = {b: one.stamp for b, one in self._merge.suspensions(self._anew).items()}
        return [Suspension(batch, stamps.get(batch, 0), is_waiting=True) for batch in chosen]
