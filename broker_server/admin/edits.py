"""The operator's edits. They bear the fleet's seal, and travel and count as a device's do."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass, replace

from broker_server.admin.catalogue import Catalogue
from broker_server.admin.lessons import rows_of
from broker_server.database import Database
from broker_server.database.history.lessons import Batches
from broker_server.database.queries import Transaction
from broker_server.database.rows import ContributionRow
from broker_server.database.sketches import Sketches
from broker_server.merging.merge import edits_by_batch, make_edits
from edge_sdk import InputError
from edge_sdk.protocol import (
    EVERY_EXAMPLE,
    MAX_BATCH_EXAMPLES,
    MAX_RENAMES,
    NONCE_BYTES,
    Amendment,
    Contribution,
    Edit,
    Prototype,
    Removal,
    Rename,
    Withdrawal,
    before_renaming,
    is_later,
    lesson_of,
    withdrawn_ids,
)


@dataclass(frozen=True)
class Teachings:
    """What a device has sent that still counts."""

    alone: list[Withdrawal]
    """Of the examples that it alone taught."""
    other_lessons: set[bytes]
    """Those that it only handed on, or that another device taught too."""
    count: int
    """The examples that the fleet has fewer without `alone`."""
    frames: list[Withdrawal]
    """Of the frames that it alone taught."""


def remove_class(
    database: Database,
    label: str,
    chance: random.Random | None = None,
    *,
    check: Callable[[], object] = lambda: None,
) -> int:
    """Withdraw every example of the class that the server has seen, and count them."""
    nonce = (chance or random.SystemRandom()).randbytes(NONCE_BYTES)
    with database.writing() as transaction:
        check()
        if label in (catalogue := Catalogue(transaction)).entries:
            catalogue.amend([Amendment(label, afresh=True)])
        rows = transaction.contributions_of(transaction.batches_of([label]))
        spared = _spared(transaction.spare_terms(label), lambda _: True)
        return _withdraw(transaction, rows, spared, Removal(label, nonce))


def rename_class(
    database: Database, old: str, new: str, *, check: Callable[[], object] = lambda: None
) -> None:
    """`check` runs under the fleet's lock, and may raise to call the rename off."""
    with database.writing() as transaction:
        check()
        if transaction.fleet.renames >= MAX_RENAMES:
            raise InputError(f"The fleet's rename counter has reached {MAX_RENAMES:,}.")
        there = (transaction.prototypes(space, [new]) for space in transaction.spaces())
        is_merge = any(row.examples for rows in there for row in rows)
        catalogue = Catalogue(transaction)
        catalogue.amend(before_renaming(catalogue.entries, old, new, is_merge=is_merge))
        make_edits(transaction, [Rename(transaction.fleet.renames + 1, old, new)])


def teachings_of(database: Database, name: str) -> Teachings:
    with database.reading() as transaction:
        return _teachings(transaction, name)


def withdraw_device(database: Database, name: str) -> Teachings:
    """Withdraw the examples and frames that a device alone taught."""
    with database.writing() as transaction:
        teachings = _teachings(transaction, name)
        make_edits(transaction, teachings.alone + teachings.frames)
        transaction.disclaim(name)  # So that it does not shield what a clone of it taught too.
    return teachings


def _teachings(transaction: Transaction, name: str) -> Teachings:
    sent = transaction.sent_by(name)
    rows = {row.digest: row for row in transaction.contributions_of({row.batch for row in sent})}
    own, others = set[bytes](), set[bytes]()
    for sender in transaction.senders(rows):
        if sender.taught:
            ids = Contribution.decode(rows[sender.digest].body).ids
            (own if sender.device == name else others).update(ids)
    alone, edits = own - others, list[Withdrawal]()
    for edit in _withdrawals(transaction, sent):
        if ids := tuple(filter(alone.__contains__, edit.ids)):
            edits.append(replace(edit, ids=ids, teacher=name))
    before, after = _sizes(transaction, rows.values()), _sizes(transaction, rows.values(), alone)
    lessons = set(map(lesson_of, after))
    return Teachings(edits, lessons, (before - after).total(), _frames(transaction, name))


def _frames(transaction: Transaction, name: str) -> list[Withdrawal]:
    taught, edits = Sketches(transaction).taught_frames(), []
    for batch, own in sorted(taught.pop(name, {}).items()):
        if ids := own.difference(*(other.get(batch, ()) for other in taught.values())):
            edits.append(Withdrawal(batch, "", tuple(sorted(ids)), teacher=name).unnamed())
    return edits


def _sizes(
    transaction: Transaction, rows: Collection[ContributionRow], without: Set[bytes] = frozenset()
) -> Counter[bytes]:
    """By batch, the examples that are not withdrawn. Two teachers' of one lesson count once."""
    earlier, sizes = (
        edits_by_batch(transaction, {row.batch for row in rows}),
        Counter[bytes](),
    )
    for row in rows:
        ids = {*Contribution.decode(row.body).ids} - withdrawn_ids(earlier[row.batch]) - without
        sizes[row.batch] = max(sizes[row.batch], len(ids))
    return +sizes


def spared_examples(database: Database, lessons: Collection[bytes]) -> Counter[tuple[bytes, str]]:
    """By batch and class, what the server has of these lessons only in spares."""
    with database.reading() as transaction:
        spared = _spared_of(transaction, lessons)
    return Counter({(edit.batch, edit.label): count for edit, count in spared.items()})


def withdraw_lessons(database: Database, lessons: Collection[bytes]) -> int:
    """Withdraw all that the server has seen of these lessons, or batches. Counts the examples."""
    with database.writing() as transaction:
        listed = rows_of(Batches(transaction), lessons)
        rows = transaction.contributions_of([row.id for row in listed])
        frames = Sketches(transaction).ids([row.id for row in listed if row.of_frames])
        edits = (Withdrawal(b, "", tuple(sorted(frames[b]))).unnamed() for b in sorted(frames))
        return _withdraw(transaction, rows, _spared_of(transaction, lessons), *edits)


def _spared_of(transaction: Transaction, lessons: Collection[bytes]) -> dict[Withdrawal, int]:
    ids = set(lessons)
    return _spared(transaction.spare_terms(), lambda b: b in ids or lesson_of(b) in ids)


def _spared(
    terms: Iterable[tuple[str, Prototype]], chosen: Callable[[bytes], bool]
) -> dict[Withdrawal, int]:
    """For batches that are known only from spares, with their numbers of examples."""
    return {
        Withdrawal(batch, term.label, (EVERY_EXAMPLE,), aside=True): count
        for _, term in terms
        for batch, count in sorted(term.roster.items())
        if chosen(batch)
    }


def _withdraw(
    transaction: Transaction,
    rows: Collection[ContributionRow],
    spared: Mapping[Withdrawal, int],
    *more: Edit,
) -> int:
    count = _sizes(transaction, rows).total() + sum(spared.values())
    make_edits(transaction, [*_withdrawals(transaction, rows), *spared, *more])
    return count


def _withdrawals(transaction: Transaction, rows: Collection[ContributionRow]) -> list[Withdrawal]:
    seen, labels = defaultdict[bytes, set[bytes]](set), {}
    for part in (Contribution.decode(row.body) for row in sorted(rows, key=lambda r: r.counted)):
        seen[part.batch.id].update(part.ids)
        labels[part.batch.id] = part.batch.label
    earlier = edits_by_batch(transaction, seen)
    apart = {row.batch for row in rows if is_later(row.variant)}
    return [
        Withdrawal(batch, labels[batch], tuple(ids[at : at + MAX_BATCH_EXAMPLES]), batch in apart)
        for batch in sorted(seen)
        for ids in [sorted(seen[batch] - withdrawn_ids(earlier[batch]))]
        for at in range(0, len(ids), MAX_BATCH_EXAMPLES)
    ]
