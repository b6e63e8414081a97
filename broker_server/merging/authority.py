"""Which edits a server takes from a device: its operator's, and the forgetting of own examples."""

from collections.abc import Collection

from broker_server.database.queries import Transaction
from broker_server.merging.merge import Merge
from edge_sdk.protocol import EVERY_EXAMPLE, Edit, Withdrawal, digest, is_keyed


def admit_edit(
    transaction: Transaction,
    merge: Merge,
    device: str,
    body: bytes,
    edit: Edit,
    sending: Collection[bytes],
) -> dict[bytes, Edit]:
    """What to store for an edit, by their bodies; nothing if it is not the device's to make.

    `sending` holds the digests of the contributions that came with it.
    """
    if isinstance(edit, Withdrawal) and edit.is_proved and not edit.seal:
        return {body: edit}
    if transaction.identity.has_sealed(edit, body) or transaction.vouched([digest(body)]):
        return {body: edit}
    if not isinstance(edit, Withdrawal) or edit.seal or EVERY_EXAMPLE in edit.ids:
        return {}
    if is_keyed(edit.batch):
        return {}
    # Examples from version 0.1.0 have no keys, so having sent their batch must do.
    if merge.would_take_any(edit):
        stored = merge.digests_of(edit.batch)
        if stored.isdisjoint(sending) and not any(
            sender.device == device for sender in transaction.senders(stored)
        ):
            return {}
    # The sealed copy holds when others hand it to a database that no longer knows the sender.
    sealed = transaction.identity.sealed(edit)
    return {sealed.encode(): sealed, body: edit}
