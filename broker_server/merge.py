"""The merge rule: one contribution counts for each batch and space, and sums follow exactly."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from broker_server.database.queries import Transaction
from broker_server.database.rows import ContributionRow, EditRow, PrototypeRow, SpaceRow
from edge_sdk.protocol.contribution import Contribution
from edge_sdk.protocol.edits import Edit, Rename, Renames, Withdrawal, decode_edit
from edge_sdk.protocol.merge import ExactSum, Key, combine_hashes
from edge_sdk.protocol.wire import digest


class Merge:
    """Collects what one transaction adds. `apply` costs what changed, whatever the history."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._rows: dict[bytes, dict[bytes, ContributionRow]] = {}
        self._stored_edits: set[bytes] = set()
        self._new: dict[bytes, Contribution] = {}
        self._new_edits: dict[bytes, tuple[bytes, Edit]] = {}

    def look_up(self, batches: Collection[bytes], edit_digests: Collection[bytes] = ()) -> None:
        """Read what is stored of these. Must precede any other call that concerns them."""
        unread = set(batches) - self._rows.keys()
        self._rows.update((batch, {}) for batch in unread)
        for row in self._transaction.contributions_of(unread):
            self._rows[row.batch][row.digest] = row
        self._stored_edits |= self._transaction.known_edits(edit_digests)

    def has_batch(self, batch: bytes) -> bool:
        return bool(self._rows[batch])

    def has_contribution(self, batch: bytes, item: bytes) -> bool:
        return item in self._rows[batch]

    def has_edit(self, item: bytes) -> bool:
        return item in self._stored_edits or item in self._new_edits

    def add_contribution(self, body: bytes, contribution: Contribution) -> None:
        batch, item = contribution.batch, digest(body)
        self._new[item] = contribution
        self._rows[batch.id][item] = ContributionRow(
            item, batch.id, contribution.space, batch.label, contribution.count, False, body
        )

    def add_edit(self, body: bytes, edit: Edit) -> None:
        self._new_edits[digest(body)] = body, edit

    def apply(self) -> dict[str, int]:
        """Write it all. Returns how many prototypes changed in each space."""
        if not (self._new or self._new_edits):
            return {}
        edits = [edit for _, edit in self._new_edits.values()]
        self._append_edits()
        renames = Renames(map(decode_edit, self._transaction.renames()))
        moved = renames.concerned_by(edit for edit in edits if isinstance(edit, Rename))
        batches = {contribution.batch.id for contribution in self._new.values()}
        batches |= {edit.batch for edit in edits if isinstance(edit, Withdrawal)}
        batches |= self._transaction.batches_of(moved)
        self.look_up(batches)
        withdrawn = withdrawn_by_batch(self._transaction, batches)
        sums = _Sums(self._transaction)
        changed = [
            row
            for batch in sorted(batches)
            for row in self._recount(self._rows[batch].values(), withdrawn[batch], renames, sums)
        ]
        self._transaction.recount(row for row in changed if row.digest not in self._new)
        self._transaction.add_contributions(
            self._rows[contribution.batch.id][item] for item, contribution in self._new.items()
        )
        return sums.save()

    def _append_edits(self) -> None:
        fleet, rows = self._transaction.fleet, []
        counters = [contribution.batch.renames for contribution in self._new.values()]
        for item, (body, edit) in self._new_edits.items():
            batch = edit.batch if isinstance(edit, Withdrawal) else None
            fleet.edits += 1
            rows.append(EditRow(fleet.edits, item, batch, isinstance(edit, Rename), body))
            counters.append(edit.counter if isinstance(edit, Rename) else 0)
        if rows or max(counters) > fleet.renames:
            fleet.renames = max(fleet.renames, *counters)
            fleet.edits_hash = combine_hashes([fleet.edits_hash, *self._new_edits])
            self._transaction.add_edits(rows)
            self._transaction.save_fleet()

    def _recount(
        self,
        rows: Collection[ContributionRow],
        withdrawn: set[bytes],
        renames: Renames,
        sums: "_Sums",
    ) -> list[ContributionRow]:
        """Settle one batch, and give the rows that changed."""
        parts = {
            row.digest: self._new.get(row.digest) or Contribution.decode(row.body) for row in rows
        }
        best = {
            row.space: row
            for row in sorted(rows, key=lambda row: (row.examples, row.body))
            if withdrawn.isdisjoint(parts[row.digest].ids)
        }
        changed = []
        for row in rows:
            part = parts[row.digest]
            label, counted = renames.label_of(part.batch), best.get(row.space) is row
            if (label, counted) != (row.label, row.counted):
                if row.counted:
                    sums.add(row.label, part, -1)
                if counted:
                    sums.add(label, part, 1)
                row.label, row.counted = label, counted
                changed.append(row)
        return changed


def withdrawn_by_batch(
    transaction: Transaction, batches: Collection[bytes]
) -> Mapping[bytes, set[bytes]]:
    withdrawn = defaultdict[bytes, set[bytes]](set)
    for edit in map(decode_edit, transaction.withdrawals_of(batches)):
        if isinstance(edit, Withdrawal):
            withdrawn[edit.batch].update(edit.ids)
    return withdrawn


class _Sums:
    """Changes to prototypes, written together."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._terms: dict[str, dict[Key, list[tuple[int, Contribution]]]] = {}

    def add(self, label: str, part: Contribution, sign: int) -> None:
        terms = self._terms.setdefault(part.space, {})
        terms.setdefault((label, part.batch.variant), []).append((sign, part))

    def save(self) -> dict[str, int]:
        spaces = self._transaction.spaces() if self._terms else {}
        for id_, terms in self._terms.items():
            space = spaces.get(id_) or SpaceRow(id_)
            stored = self._transaction.prototypes(id_, {label for label, _ in terms})
            rows = {(row.label, row.variant): row for row in stored}
            self._transaction.save_prototypes(
                _updated(space, key, rows.get(key), terms[key]) for key in terms
            )
            self._transaction.save_spaces([space])
        return {id_: len(terms) for id_, terms in self._terms.items()}


def _updated(
    space: SpaceRow, key: Key, old: PrototypeRow | None, terms: Sequence[tuple[int, Contribution]]
) -> PrototypeRow:
    """The prototype's next row. Advances the space's revision and hash to match."""
    total = (
        ExactSum.from_bytes(old.examples, old.total)
        if old
        else ExactSum.zero(terms[0][1].mean.size)
    )
    for sign, part in terms:
        total = total.plus(sign * part.count, part.mean)
    body = total.prototype(key).encode()
    leaving = [digest(old.body)] if old and old.examples else []
    entering = [digest(body)] if total.count else []
    space.revision += 1
    space.prototypes_hash = combine_hashes([space.prototypes_hash, *leaving, *entering])
    return PrototypeRow(space.id, *key, space.revision, total.count, body, total.to_bytes())
