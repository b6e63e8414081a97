"""The spares that the operator has unpacked: they count for whatever no contribution does."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from broker_server.database.queries import Transaction
from broker_server.database.rows import SpareRow
from broker_server.merging.sums import Sums
from edge_sdk.protocol import (
    Edit,
    Key,
    Prototype,
    Reckoning,
    Renames,
    Spare,
    follow_edits,
    without_moved,
)


class Spares:
    """Those of some classes, in one merge. They leave the sums until `count` puts them back."""

    def __init__(self, transaction: Transaction, sums: Sums, labels: Collection[str]) -> None:
        self._transaction = transaction
        self._sums = sums
        rows = transaction.spares(sums.space, labels)
        self._stored = {row.label for row in rows}
        self._spares = [Spare.decode(row.body, normalised=row.normalised) for row in rows]
        sums.look_up(self._stored)
        for row in rows:
            if (term := Prototype.decode(row.counted)).count:
                sums.take(term)

    def take_out(self, parts: Iterable[Prototype]) -> None:
        """Before contributions stop counting, erase them from the spares that hold them."""
        by_batch = {batch: part for part in parts for batch in part.roster}
        rests = (
            reduce(Spare.less, map(by_batch.__getitem__, listed), spare)
            for spare in self._spares
            for listed in [sorted(spare.prototype.roster.keys() & by_batch.keys())]
        )
        self._spares = [rest for rest in rests if rest.count]

    def follow(self, news: Sequence[Edit], renames: Renames) -> None:
        self._spares = follow_edits(self._spares, news, renames)

    def count(self, new: Sequence[Spare], renames: Renames) -> None:
        """Call it once the contributions are written. A spare that adds nothing is deleted."""
        sums, spares, reckoning = self._sums, [*self._spares, *new], Reckoning()
        sums.look_up(labels := {spare.label for spare in spares})
        for label in labels:
            for merged in sums.prototypes(label):
                reckoning.add_merged(merged, listed=True)
        batches = {batch for spare in spares for batch in spare.prototype.roster}
        held = self._transaction.contributions_of(batches)
        parts = [row.term() for row in held if row.counted and row.space == sums.space]
        for part in parts:
            reckoning.note(part)
        remainders = reckoning.add_spares(without_moved(spares, parts, renames))
        for key, variant in reckoning.demoted.items():
            self._move_look(key, variant)
        rows, terms = [], []
        for number, (spare, term) in enumerate(remainders):
            present = {one.variant for one in sums.prototypes(term.label)}
            if not (term.count or spare.roster or term.variant in present):
                term = replace(term, count=1)  # A look that counts nothing would not be published.
            if term.count:
                sums.put(term, spare=True)
            if term.count or not spare.roster:
                bodies = spare.encode(), term.encode()
                rows.append(SpareRow(sums.space, spare.label, number, spare.normalised, *bodies))
                terms.append(term)
        self._transaction.replace_spares(sums.space, self._stored, rows, terms)

    def _move_look(self, key: Key, variant: str) -> None:
        batches = self._transaction.roster(self._sums.space, *key)
        rows = self._transaction.contributions_of(batches)
        rows = [row for row in rows if row.counted and row.space == self._sums.space]
        for row in rows:
            self._sums.take(term := row.term())
            self._sums.put(replace(term, variant=variant))
            row.variant = variant
        self._transaction.recount(rows)
