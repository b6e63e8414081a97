"""Carries out the operator's suspensions. Call these inside a transaction."""

from collections.abc import Sequence
from contextlib import suppress

from edge_sdk.errors import StorageError
from edge_sdk.home import sparing
from edge_sdk.protocol.items.edits import Edit, Suspension, suspended_batches
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.store import Store


def follow(store: Store, news: Sequence[Edit]) -> None:
    """The news have just been stored. The spares follow them afterwards."""
    for batch in Suspension.latest(news):
        is_out = bool(suspended_batches(store.edits.of_batch(batch)))
        if store.lessons.set_suspended(batch, is_out) and is_out:
            store.contributions.retract(batch)
            for space, part in store.contributions.of_batch(batch).items():
                sparing.take_out(store, space, Prototype.of(part, store.examples.label_of(batch)))


def is_by_operator(store: Store, batch: bytes) -> bool:
    """Whether the suspension of a batch is still here, and so for its operator to lift."""
    return bool(Suspension.latest(store.edits.of_batch(batch)))


def outlast_edits(store: Store) -> None:
    """After a deletion of edits. What they suspended stays out, and is held back from any fleet."""
    for batch in store.lessons.suspended():
        if not is_by_operator(store, batch):
            if store.lessons.has_content(batch):
                store.lessons.set_held(batch, True)
            else:
                store.lessons.set_suspended(batch, False)


def catch_up_suspensions(store: Store) -> None:
    """After a migration. This one makes its own transactions."""
    with store.reading():
        if not store.edits.unfiled():
            return
    with suppress(StorageError), store.writing():
        for body, edit in (edits := store.edits.unfiled()).items():
            if isinstance(edit, Suspension):
                store.edits.file(body, edit.batch)
        follow(store, news := list(edits.values()))
        sparing.carry_out(store, news)
        store.state.touch()
