"""The exact sums behind a space's prototypes, and their rosters."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from broker_server.database.history.lessons import Batches, Size
from broker_server.database.queries import Transaction
from broker_server.database.rows import PrototypeRow, SpaceRow
from edge_sdk.protocol import (
    EMPTY_HASH,
    MAX_ROSTER,
    ExactSum,
    Key,
    Prototype,
    Sample,
    choose_look,
    combine_hashes,
    digest,
    fingerprint,
)


@dataclass
class _Sum:
    stored: PrototypeRow | None
    total: ExactSum
    terms: int = 0
    roster_change: Counter[bytes] = field(default_factory=Counter)
    changed: bool = False

    @cached_property
    def old(self) -> Prototype | None:
        return Prototype.decode(self.stored.body) if self.stored else None


class Sums:
    """One transaction's changes to the prototypes of a space, written together."""

    def __init__(self, transaction: Transaction, space: str, labels: Collection[str] = ()) -> None:
        self._transaction = transaction
        self.space = space
        self._sums: dict[str, dict[str, _Sum]] = {}
        self._spared = defaultdict[Key, Counter[bytes]](Counter)
        self.look_up(labels)

    @property
    def labels(self) -> Collection[str]:
        return self._sums.keys()

    def look_up(self, labels: Iterable[str]) -> None:
        """Must precede any other call that concerns these classes."""
        unread = set(labels) - self._sums.keys()
        self._sums.update((label, {}) for label in unread)
        for row in self._transaction.prototypes(self.space, unread):
            total = ExactSum.from_bytes(row.examples, row.total)
            self._sums[row.label][row.variant] = _Sum(row, total, row.terms)

    def prototypes(self, label: str) -> Iterator[Prototype]:
        """As they stand, without rosters."""
        for variant, one in self._sums[label].items():
            if one.total.count:
                yield one.total.prototype((label, variant))

    def choose_look(self, term: Prototype, sample: Sample) -> str:
        totals = ((variant, one.total) for variant, one in self._sums[term.label].items())
        looks = {name: Sample(total.count, total.mean) for name, total in totals if total.count}
        return choose_look(term.variant, sample, looks)

    def is_vacant(self, key: Key) -> bool:
        """Whether a look has had examples, and has none now."""
        one = self._sums[key[0]].get(key[1])
        return one is not None and not one.total.count

    def put(self, term: Prototype, *, spare: bool = False) -> None:
        self._add(term, 1).roster_change.update(term.roster)
        if spare:
            self._spared[term.key].update(term.roster)

    def take(self, term: Prototype) -> None:
        self._add(term, -1).roster_change.subtract(term.roster)

    def save(self, batches: Mapping[bytes, Size]) -> int:
        """Call it once the contributions are written. Gives the number of changed prototypes.

        `batches` are those that changed, with what they count for now.
        """
        space = self._transaction.spaces().get(self.space) or SpaceRow(self.space)
        revision, listed = space.revision, Batches(self._transaction)
        changed = [
            (one, self._prototype((label, name), one))
            for label, sums in sorted(self._sums.items())
            for name, one in sums.items()
            if one.changed
        ]
        named = {k: v for one, _ in changed if one.old for k, v in one.old.teachers.items()}
        named |= listed.teachers({b for _, new in changed for b in new.roster} - named.keys())
        rows = [self._row(space, one, replace(new, teachers=named)) for one, new in changed]
        self._transaction.save_prototypes(rows)
        if space.revision != revision:
            self._transaction.save_spaces([space])
            listed.log(space, batches)
        return space.revision - revision

    def _add(self, term: Prototype, sign: int) -> _Sum:
        sums = self._sums[term.label]
        if term.variant not in sums:
            sums[term.variant] = _Sum(None, ExactSum.zero(term.mean.size))
        one = sums[term.variant]
        one.total = one.total.plus(sign * term.count, term.mean)
        one.terms += sign
        one.changed = True
        return one

    def _row(self, space: SpaceRow, one: _Sum, new: Prototype) -> PrototypeRow:
        """The prototype's next row. Advances the space's revision and hashes to match."""
        old, total, body = one.stored, one.total.to_bytes(), new.encode()
        if old and old.body == body:
            return replace(old, total=total, terms=one.terms)
        leaving = [digest(old.body)] if old and old.examples else []
        entering = [digest(body)] if new.count else []
        space.revision += 1
        space.prototypes_hash = combine_hashes([space.prototypes_hash, *leaving, *entering])
        space.fingerprints = combine_hashes([space.fingerprints, *map(_print, (one.old, new))])
        return PrototypeRow(space.id, *new.key, space.revision, new.count, body, total, one.terms)

    def _prototype(self, key: Key, one: _Sum) -> Prototype:
        return replace(one.total.prototype(key), roster=self._roster(key, one))

    def _roster(self, key: Key, one: _Sum) -> dict[bytes, int]:
        if one.terms > MAX_ROSTER:
            return {}
        if (old := one.old) and old.count and not old.roster:
            roster = Counter(self._transaction.roster(self.space, *key)) + self._spared[key]
        else:
            roster = one.roster_change + Counter(old.roster if old else ())
        return roster if len(roster) <= MAX_ROSTER and roster.total() == one.total.count else {}


def _print(one: Prototype | None) -> bytes:
    number = fingerprint(*one.key, one.count, one.mean.tobytes()) if one and one.count else 0
    return number.to_bytes(len(EMPTY_HASH), "big")
