"""The operator's edits. They travel and count exactly as a device's do."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.rows import ContributionRow
from broker_server.merge import Merge, withdrawn_by_batch
from edge_sdk.errors import InputError
from edge_sdk.protocol.contribution import MAX_BATCH_EXAMPLES, MAX_RENAMES, Batch, Contribution
from edge_sdk.protocol.edits import NONCE_BYTES, Edit, Removal, Rename, Withdrawal
from edge_sdk.protocol.wire import digest


def remove_class(database: Database, label: str, chance: random.Random | None = None) -> int:
    """Withdraw every example of the class that the server has seen, and count them."""
    nonce = (chance or random.SystemRandom()).randbytes(NONCE_BYTES)
    with database.writing() as transaction:
        rows = transaction.contributions_of(transaction.batches_of([label]))
        withdrawals = _withdrawals(transaction, rows)
        _apply(transaction, [*withdrawals, Removal(label, nonce)])
    return sum(len(withdrawal.ids) for withdrawal in withdrawals)


def rename_class(database: Database, old: str, new: str) -> None:
    with database.writing() as transaction:
        if transaction.fleet.renames >= MAX_RENAMES:
            raise InputError(f"The fleet's rename counter has reached {MAX_RENAMES:,}.")
        _apply(transaction, [Rename(transaction.fleet.renames + 1, old, new)])


def withdraw_device(database: Database, name: str) -> int:
    """Withdraw every example that a device has sent, and count them."""
    with database.writing() as transaction:
        withdrawals = _withdrawals(transaction, transaction.sent_by(name))
        _apply(transaction, withdrawals)
    return sum(len(withdrawal.ids) for withdrawal in withdrawals)


def _withdrawals(transaction: Transaction, rows: Iterable[ContributionRow]) -> list[Withdrawal]:
    seen = defaultdict[Batch, set[bytes]](set)
    for part in (Contribution.decode(row.body) for row in rows):
        seen[part.batch].update(part.ids)
    withdrawn = withdrawn_by_batch(transaction, [batch.id for batch in seen])
    return [
        Withdrawal(batch.id, batch.label, tuple(ids[start : start + MAX_BATCH_EXAMPLES]))
        for batch in sorted(seen)
        for ids in [sorted(seen[batch] - withdrawn[batch.id])]
        for start in range(0, len(ids), MAX_BATCH_EXAMPLES)
    ]


def _apply(transaction: Transaction, edits: Sequence[Edit]) -> None:
    merge, bodies = Merge(transaction), {edit.encode(): edit for edit in edits}
    merge.look_up([], list(map(digest, bodies)))
    for body, edit in bodies.items():
        if not merge.has_edit(digest(body)):
            merge.add_edit(body, edit)
    merge.apply()
