"""What becomes of a home's knowledge when its fleet changes, or disowns some of its edits."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

from edge_sdk.home import cataloguing, sparing, suspending
from edge_sdk.protocol.items.contribution import Batch
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, Rename, Withdrawal, decode_edit
from edge_sdk.store import Store

UNKNOWN_FLEET = b""
"""Version 0.1.0 kept no id, so such a home learns it at its next sync."""


def go_by(store: Store, name: str) -> None:
    """Teach under this name from here on. A home's first name also covers what came before."""
    with store.writing():
        if (state := store.state.get()).name != name:
            if unheard := not (state.receipt or state.last_sync):  # No server knew the last name.
                store.examples.unname_teacher()
            store.state.set(name=name)
            store.examples.name_teacher(name)
            store.frames.name_teacher(name, of_all=unheard)


def give_up_own_edits(store: Store) -> None:
    """Before a home joins. Its names and details stay, wherever the fleet has none of its own."""
    with store.writing():
        if own := store.edits.own():
            _delete_edits(store, own)
            _pin_labels(store, _as_foreign)


def bring_classes(store: Store, fleet: bytes | None) -> None:
    """Keep every class under its present name, and nothing of the last fleet's edits."""
    with store.writing():
        sparing.outdate_merged(store, store.prototypes.merged_labels())
        forgotten = [
            edit.unnamed()
            for edit in store.edits.readable().values()
            if isinstance(edit, Withdrawal)
            and not edit.seal
            and EVERY_EXAMPLE not in edit.ids
            and store.examples.batch(edit.batch)
        ]
        _delete_edits(store)
        for edit in forgotten:
            store.edits.add(edit.encode(), edit)
        _pin_labels(store, _as_foreign)
        for space in store.spaces.encoders():
            store.contributions.uncover(space)
            store.prototypes.expect_everything(space)
            store.spaces.set(space, cursor=0, metric=None)
        store.results.clear()
        store.lessons.unstore()
        for queue in store.queues().values():
            queue.requeue_all()
        _belong(store, fleet)


def start_afresh(store: Store, fleet: bytes | None) -> None:
    with store.writing():
        store.clear()
        _belong(store, fleet)


def disown(store: Store, bodies: Collection[bytes]) -> None:
    """Drop edits that the server will not take."""
    edits = dict(zip(bodies, map(decode_edit, bodies), strict=True))
    heard = {body: edit for body, edit in edits.items() if store.edits.has(body, heard=True)}
    # An unsealed withdrawal stays as refused, since somebody here wants it carried out.
    packed = [
        body
        for body, edit in edits.items()
        if body not in heard and (edit.seal or not isinstance(edit, Withdrawal))
    ]
    if packed:  # They were another fleet's, and had no say over what this device was taught.
        _delete_edits(store, packed)
        _unrename_own(store)
        _pin_labels(store, _as_foreign)
        store.state.touch_everything()
    if heard:  # They were this fleet's, whose server has lost its key. What they did stays done.
        sparing.outdate_merged(store, sparing.concerned(store, list(heard.values())))
        _delete_edits(store, heard)
        if any(isinstance(edit, Rename) for edit in heard.values()):
            _pin_labels(store, lambda batch: replace(batch, revision=batch.revision + 1))
        store.state.touch_everything()


def take_fleets_labels(store: Store, space: str) -> bool:
    """Put brought batches in the classes in which a download lists them. True if any has moved.

    A fleet that had them before goes by their first labels, and may come to another class.
    """
    examples, renames = store.examples, store.edits.renames()
    brought = examples.foreign_batches()
    listed = defaultdict[bytes, list[str]](list)
    for prototype in store.prototypes.all(space, "incoming") if brought else ():
        for batch in sorted(prototype.roster.keys() & brought.keys()):
            listed[batch].append(prototype.label)
    moved = [batch for batch, labels in listed.items() if examples.label_of(batch) not in labels]
    for batch in moved:
        _revise(store, renames.pinned(brought[batch], listed[batch][0]))
        examples.relabel(batch, listed[batch][0])
    return bool(moved)


def _delete_edits(store: Store, bodies: Collection[bytes] | None = None) -> None:
    with cataloguing.keeping(store):
        store.edits.delete(bodies)
    suspending.outlast_edits(store)


def _belong(store: Store, fleet: bytes | None) -> None:
    store.state.set(fleet=fleet, receipt=None, name=None, last_sync=None)
    store.state.touch_everything()


def _unrename_own(store: Store) -> None:
    renames = store.edits.renames()
    for batch, label in store.examples.all_batches().items():
        if store.examples.teacher(batch.id) != "" and renames.label_of(batch) != label:
            store.contributions.retract(batch.id)
            store.examples.relabel(batch.id, renames.label_of(batch))


def _as_foreign(batch: Batch) -> Batch:
    return replace(batch, foreign=True)


def _pin_labels(store: Store, mark: Callable[[Batch], Batch]) -> None:
    """Write into batches the labels that renames gave them, where those renames are gone."""
    renames = store.edits.renames()
    for batch, label in store.examples.all_batches().items():
        if (pinned := renames.pinned(batch, label)) != batch:
            _revise(store, mark(pinned))


def _revise(store: Store, batch: Batch) -> None:
    store.examples.revise(batch)
    for old in store.contributions.of_batch(batch.id).values():
        store.contributions.put(new := replace(old, batch=batch), new.encode())
    store.state.touch()
