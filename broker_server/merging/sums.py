"""The exact sums behind a space's prototypes, and their rosters."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from broker_server.database.queries import Transaction
from broker_server.database.rows import PrototypeRow, SpaceRow
from edge_sdk.protocol import (
    MAX_ROSTER,
    ExactSum,
    Key,
    Prototype,
    Sample,
    choose_look,
    combine_hashes,
    digest,
)


@dataclass
class _Sum:
    stored: PrototypeRow | None
    total: ExactSum
    terms: int = 0
    roster_change: Counter[bytes] = field(default_factory=Counter)
    changed: bool = False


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

    def put(self, term: Prototype, *, spare: bool = False) -> None:
        self._add(term, 1).roster_change.update(term.roster)
        if spare:
            self._spared[term.key].update(term.roster)

    def take(self, term: Prototype) -> None:
        self._add(term, -1).roster_change.subtract(term.roster)

    def save(self) -> int:
        """Call it once the contributions are written. Gives the number of changed prototypes."""
        space = self._transaction.spaces().get(self.space) or SpaceRow(self.space)
        revision, rows = space.revision, []
        for label, sums in sorted(self._sums.items()):
            rows += [
                self._row(space, (label, name), one) for name, one in sums.items() if one.changed
            ]
        self._transaction.save_prototypes(rows)
        if space.revision != revision:
            self._transaction.save_spaces([space])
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

    def _row(self, space: SpaceRow, key: Key, one: _Sum) -> PrototypeRow:
        """The prototype's next row. Advances the space's revision and hash to match."""
        old, total = one.stored, one.total
        body = replace(total.prototype(key), roster=self._roster(key, one)).encode()
        if old and old.body == body:
            return replace(old, total=total.to_bytes(), terms=one.terms)
        leaving = [digest(old.body)] if old and old.examples else []
        entering = [digest(body)] if total.count else []
        space.revision += 1
        space.prototypes_hash = combine_hashes([space.prototypes_hash, *leaving, *entering])
        return PrototypeRow(
            space.id, *key, space.revision, total.count, body, total.to_bytes(), one.terms
        )

    def _roster(self, key: Key, one: _Sum) -> dict[bytes, int]:
        if one.terms > MAX_ROSTER:
            return {}
        old = Prototype.decode(one.stored.body) if one.stored else None
        if old and old.count and not old.roster:
            roster = Counter(self._transaction.roster(self.space, *key)) + self._spared[key]
        else:
            roster = one.roster_change + Counter(old.roster if old else ())
        return roster if len(roster) <= MAX_ROSTER and roster.total() == one.total.count else {}
