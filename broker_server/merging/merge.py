"""The merge rule: one contribution counts for each batch and space, and sums follow exactly."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from broker_server.database.history.lessons import Batches, Size
from broker_server.database.history.past_metrics import PastMetrics
from broker_server.database.queries import Transaction
from broker_server.database.rows import ContributionRow, EditRow, Verdict
from broker_server.database.sketches import Sketches
from broker_server.merging.spares import Spares
from broker_server.merging.sums import Sums
from edge_sdk.protocol import (
    EVERY_EXAMPLE,
    Basis,
    Configuration,
    Contribution,
    Description,
    Edit,
    OfBatch,
    Place,
    Prototype,
    Rename,
    Renames,
    Ruling,
    Sample,
    SketchKind,
    Spare,
    Suspension,
    Withdrawal,
    batches_of,
    combine_hashes,
    decode_edit,
    digest,
    labels_of,
    restated,
    suspended_batches,
    unnamed_batches,
    withdrawn_ids,
    without_repeats,
)


class Merge:
    """Collects what one transaction adds. `apply` costs what changed, whatever the history."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._sketches = Sketches(transaction)
        self._rows: dict[bytes, dict[bytes, ContributionRow]] = {}
        self._sought_edits: set[bytes] = set()
        self._stored_edits: set[bytes] = set()
        self._stored_of_batch: dict[bytes, list[Edit]] = {}
        self._new: dict[bytes, Contribution] = {}
        self._new_edits: dict[bytes, tuple[bytes, Edit]] = {}
        self._new_of_batch = defaultdict[bytes, list[Edit]](list)
        self._new_spares = defaultdict[str, list[Spare]](list)

    def look_up(self, batches: Collection[bytes], edit_digests: Collection[bytes] = ()) -> None:
        """Read what is stored of these. Must precede any other call that concerns them."""
        unread = set(batches) - self._rows.keys()
        self._rows.update((batch, {}) for batch in unread)
        for row in self._transaction.contributions_of(unread):
            self._rows[row.batch][row.digest] = row
        self._sought_edits.update(edit_digests)
        self._stored_edits |= self._transaction.known_edits(edit_digests)

    def has_batch(self, batch: bytes) -> bool:
        return bool(self._rows[batch])

    def has_contribution(self, batch: bytes, item: bytes) -> bool:
        return item in self._rows[batch]

    def digests_of(self, batch: bytes) -> set[bytes]:
        return set(self._rows[batch])

    def would_take_any(self, edit: Withdrawal) -> bool:
        """Whether a contribution holds one of these examples, which is not withdrawn yet."""
        ids = {*edit.ids} - withdrawn_ids(self._edits_of(edit.batch))
        return any(ids.intersection(part.ids) for part in self._parts(edit.batch))

    def can_take(self, kind: SketchKind[Any], basis: Basis) -> bool:
        return kind.rests_on(basis, self._parts(basis.batch))

    def is_settled(self, body: bytes, basis: Basis) -> bool:
        """Whether the sketch is here already, or can never count."""
        return self._sketches.has(body) or basis.is_withdrawn(self._edits_of(basis.batch))

    def add_sketch(self, kind: SketchKind[Any], body: bytes, sketch: Any) -> None:
        self._sketches.add(kind.name, body, kind.basis(sketch), kind.cause(sketch))

    @property
    def configuration(self) -> Configuration:
        news = (edit for _, edit in self._new_edits.values())
        return Configuration.among([self._transaction.configuration, *news])

    def suspensions(self, batches: Collection[bytes]) -> dict[bytes, Suspension]:
        """The latest of each batch that has one."""
        self._look_up_edits(batches)
        return Suspension.latest(edit for batch in batches for edit in self._edits_of(batch))

    def has_edit(self, item: bytes) -> bool:
        return item in self._stored_edits or item in self._new_edits

    def add_contribution(self, item: bytes, body: bytes, part: Contribution) -> None:
        batch = part.batch
        self._new[item] = part
        self._rows[batch.id][item] = ContributionRow(
            item, batch.id, part.space, batch.label, part.count, False, body, batch.variant
        )

    def add_spare(self, space: str, spare: Spare) -> None:
        """It must reflect every edit, those of this merge included."""
        self._new_spares[space].append(spare)

    def add_edits(self, edits: Mapping[bytes, Edit]) -> None:
        """Those that are new, of these bodies and what they say."""
        digests = {body: digest(body) for body in edits}
        self.look_up([], set(digests.values()) - self._sought_edits)
        for body, edit in edits.items():
            if not self.has_edit(digests[body]):
                self._new_edits[digests[body]] = body, edit
                if isinstance(edit, OfBatch):
                    self._new_of_batch[edit.batch].append(edit)

    def apply(self) -> dict[str, int]:
        """Write it all. Returns how many prototypes changed in each space."""
        if not (self._new or self._new_edits or self._new_spares):
            return {}
        self._spell_out_withdrawals()
        self._restate_descriptions()
        transaction, edits = self._transaction, [edit for _, edit in self._new_edits.values()]
        self._take_rulings(edit for edit in edits if isinstance(edit, Ruling))
        renames = Renames([*map(decode_edit, transaction.renames()), *edits])
        moved = renames.concerned_by(edit for edit in edits if isinstance(edit, Rename))
        older = transaction.batches_of(moved) | batches_of(edits)
        batches = dict.fromkeys([*sorted(older), *(part.batch.id for part in self._new.values())])
        self.look_up(batches)
        self._look_up_edits(batches)
        of_batch = {batch: self._edits_of(batch) for batch in batches}
        self._append_edits()
        if suspended := Suspension.latest(edits).keys():
            Batches(transaction).follow(self.suspensions(suspended).values())
            self._sketches.note_suspensions(suspended)
        changes = [
            change
            for batch in batches
            for change in self._recount(self._rows[batch].values(), of_batch[batch], renames)
        ]
        sums = self._move(changes)
        transaction.recount(one.row for one in changes if one.row.digest not in self._new)
        erased = [row for b in batches for row in _erase(self._rows[b].values(), of_batch[b])]
        transaction.erase([row for row in erased if row.digest not in self._new])
        if erased:
            PastMetrics(transaction).erase()
        transaction.add_contributions(
            self._rows[part.batch.id][item] for item, part in self._new.items()
        )
        self._sketches.drop_withdrawn({b: some for b, some in of_batch.items() if some})
        self._sketches.note_moved({c.row.batch for c in changes if c.row.digest not in self._new})
        spared = transaction.spared_spaces()
        sought = unnamed_batches(edits) | {part.batch.id for part in self._new.values()}
        named = labels_of(edits) | (transaction.spared_labels(sought) if spared else set())
        for space in sorted(spared | self._new_spares.keys()):
            new, own = self._new_spares[space], sums.setdefault(space, Sums(transaction, space))
            labels = renames.kin([*own.labels, *named, *(one.label for one in new)])
            spares = Spares(transaction, own, labels)
            replaced = (one for one in changes if one.row.space == space and one.is_replaced)
            spares.take_out(one.before for one in replaced if one.before)
            others = (edit for group in of_batch.values() for edit in group)
            spares.follow(without_repeats(edits, others), renames)
            spares.count(new, renames)
        saved = {space: own.save(_sizes(changes, space)) for space, own in sums.items()}
        return {space: changed for space, changed in saved.items() if changed}

    def _parts(self, batch: bytes) -> list[Contribution]:
        self.look_up([batch])
        return [Contribution.decode(row.body) for row in self._rows[batch].values()]

    def _edits_of(self, batch: bytes) -> list[Edit]:
        """The stored ones, and then the new."""
        self._look_up_edits([batch])
        return self._stored_of_batch[batch] + self._new_of_batch.get(batch, [])

    def _look_up_edits(self, batches: Iterable[bytes]) -> None:
        if unread := set(batches) - self._stored_of_batch.keys():
            found = edits_by_batch(self._transaction, unread)
            self._stored_of_batch.update((batch, found[batch]) for batch in unread)

    def _move(self, changes: Sequence["_Change"]) -> dict[str, Sums]:
        """Take out what counted, and put in what counts."""
        labels = defaultdict[str, set[str]](set)
        for one in changes:
            labels[one.row.space] |= {one.row.label, *([one.before.label] if one.before else [])}
        sums = {space: Sums(self._transaction, space, labels[space]) for space in labels}
        for one in changes:
            if one.before:
                sums[one.row.space].take(one.before)
        for row, part, *_ in sorted(changes, key=_turn):
            if row.counted:
                term, own = Prototype.of(part, row.label), sums[row.space]
                if not row.keeps_look:
                    row.variant = own.choose_look(term, Sample.of(part))
                    if own.is_vacant((row.label, row.variant)):
                        self._transaction.vacate_look(row.space, row.label, row.variant)
                own.put(replace(term, variant=row.variant))
                row.keeps_look = False
        return sums

    def _spell_out_withdrawals(self) -> None:
        """Where a whole batch is withdrawn, do so by the ids that its contributions show."""
        news, identity = self._new_of_batch, self._transaction.identity
        batches = {part.batch.id for part in self._new.values()}
        batches |= {batch for batch in news if EVERY_EXAMPLE in withdrawn_ids(news[batch])}
        self._look_up_edits(batches)
        for batch in sorted(batches):
            if EVERY_EXAMPLE in (withdrawn := withdrawn_ids(self._edits_of(batch))):
                for part in self._parts(batch):
                    if ids := tuple(id_ for id_ in part.ids if id_ not in withdrawn):
                        withdrawn.update(ids)
                        spelt = identity.sealed(Withdrawal(batch, part.batch.label, ids))
                        self.add_edits({spelt.encode(): spelt})

    def _restate_descriptions(self) -> None:
        """Where one returns that is older than the latest, as after a restore."""
        transaction, news = self._transaction, [edit for _, edit in self._new_edits.values()]
        latest = transaction.fleet.described
        if any(isinstance(edit, Description) and edit.stamp < latest for edit in news):
            edits = [*map(decode_edit, transaction.edits_of_no_batch()), *news]
            again = map(transaction.identity.sealed, restated(edits))
            self.add_edits({edit.encode(): edit for edit in again})

    def _append_edits(self) -> None:
        fleet, rows = self._transaction.fleet, []
        counters = [contribution.batch.renames for contribution in self._new.values()]
        for item, (body, edit) in self._new_edits.items():
            batch = edit.batch if isinstance(edit, OfBatch) else None
            fleet.edits += 1
            rows.append(EditRow(fleet.edits, item, batch, isinstance(edit, Rename), body))
            counters += [Place.of(edit).renames] if isinstance(edit, Rename | Description) else []
            if isinstance(edit, Description):
                fleet.described = max(fleet.described, edit.stamp)
        if rows or max(counters, default=0) > fleet.renames:
            fleet.renames = max([fleet.renames, *counters])
            if (configuration := self.configuration).stamp:
                fleet.configuration = configuration.encode()
            fleet.edits_hash = combine_hashes([fleet.edits_hash, *self._new_edits])
            self._transaction.add_edits(rows)
            self._transaction.save_fleet()

    def _take_rulings(self, rulings: Iterable[Ruling]) -> None:
        for ruling in rulings:
            verdict = Verdict(ruling.stamp, ruling.revoked)
            known = self._transaction.verdicts([ruling.name]).values()
            self._transaction.save_verdicts({ruling.name: max([verdict, *known])})

    def _recount(
        self, rows: Collection[ContributionRow], edits: Sequence[Edit], renames: Renames
    ) -> list["_Change"]:
        """Settle one batch, and give the rows that changed."""
        withdrawn, is_out = withdrawn_ids(edits), bool(suspended_batches(edits))
        parts = {
            row.digest: self._new.get(row.digest) or Contribution.decode(row.body) for row in rows
        }
        best = {
            row.space: row
            for row in sorted(rows, key=lambda row: (parts[row.digest].rank, row.body))
            if withdrawn.isdisjoint(parts[row.digest].ids)
        }
        changes = []
        for row in rows:
            part, winner = parts[row.digest], best.get(row.space)
            label, counted = renames.label_of(part.batch), winner is row and not is_out
            if (label, counted) != (row.label, row.counted):
                before = row.term(part) if row.counted else None
                covered = withdrawn.union(parts[winner.digest].ids if winner else ())
                replaced = not counted and covered.issuperset(part.ids)
                changes.append(_Change(row, part, before, replaced))
                # After `resume`, the looks are as they were, in whatever order it all returns.
                row.keeps_look = label == row.label and (row.keeps_look or (row.counted and is_out))
                row.label, row.counted = label, counted
        return changes


class _Change(NamedTuple):
    row: ContributionRow
    part: Contribution
    before: Prototype | None
    """How it counted until now."""
    is_replaced: bool
    """Each of its examples is withdrawn, or in the contribution that counts, or will again."""


def _turn(change: _Change) -> tuple[bool, bool]:
    """Those that return to their looks go first. Then first looks do, as they came."""
    return not change.row.keeps_look, change.row.variant != change.part.batch.variant


def _sizes(changes: Iterable[_Change], space: str) -> dict[bytes, Size]:
    """What the batches that gained or lost their place count for."""
    moved = (one.row for one in changes if one.before or one.row.counted)
    rows = sorted((row for row in moved if row.space == space), key=lambda row: row.counted)
    return {row.batch: Size(row.label, row.examples * row.counted) for row in rows}


def _erase(rows: Iterable[ContributionRow], edits: Sequence[Edit]) -> Iterator[ContributionRow]:
    """Drop the means that hold a withdrawn example, and give the rows that still had theirs."""
    withdrawn = withdrawn_ids(edits)
    for row in rows if withdrawn else ():
        part = Contribution.decode(row.body)
        if row.examples and not withdrawn.isdisjoint(part.ids):
            row.body, row.examples = part.erased().encode(), 0
            yield row


def edits_by_batch(transaction: Transaction, batches: Collection[bytes]) -> dict[bytes, list[Edit]]:
    edits = defaultdict[bytes, list[Edit]](list)
    for edit in map(decode_edit, transaction.edits_of(batches)):
        if isinstance(edit, OfBatch):
            edits[edit.batch].append(edit)
    return edits


def merge_edits(transaction: Transaction, bodies: Mapping[bytes, Edit]) -> None:
    """Store and carry out those that are new."""
    merge = Merge(transaction)
    merge.add_edits(bodies)
    merge.apply()


def make_edits(transaction: Transaction, edits: Sequence[Edit]) -> None:
    """As the operator."""
    sealed = map(transaction.identity.sealed, edits)
    merge_edits(transaction, {edit.encode(): edit for edit in sealed})
