"""Changes to classes that a device makes itself. Each function is one transaction.

In a fleet, only the operator renames, removes and describes, so that all devices agree.
"""

from collections.abc import Collection, Iterable, Sequence

from edge_sdk.errors import InputError
from edge_sdk.home import cataloguing, sparing
from edge_sdk.home.answering.gauges import follow_class
from edge_sdk.home.knowledge import Knowledge
from edge_sdk.home.ledger import Ledger
from edge_sdk.protocol.items.contribution import MAX_RENAMES
from edge_sdk.protocol.items.details import Amendment
from edge_sdk.protocol.items.edits import OWN, Rename
from edge_sdk.protocol.items.registry import sketch_kinds
from edge_sdk.protocol.merging.catalogue import Place, before_renaming, changes
from edge_sdk.store import Store
from edge_sdk.store.lessons import Call

_MOVED_AT_ONCE = 256


def describe(store: Store, amendments: Collection[Amendment]) -> list[Amendment]:
    """Gives what has changed."""
    with store.writing():
        _require(store, (one.label for one in amendments))
        cataloguing.describe(store, needed := changes(store.catalogue, amendments))
    return needed


def rename(ledger: Ledger, label: str, to: str) -> None:
    store = ledger.store
    if label == to:
        raise InputError(f"The class is called '{to}' already.")
    with store.writing():
        _require(store, [label])
        is_merge = bool(_counts(store, [to]))
        cataloguing.describe(store, before_renaming(store.catalogue, label, to, is_merge=is_merge))
        counter = (store.catalogue.place() or Place()).renames + 1
        if counter > MAX_RENAMES:
            raise InputError(f"This home's rename counter has reached {MAX_RENAMES:,}.")
        news = ledger.add_edits([Rename(counter, label, to, OWN).encode()])
        sparing.outdate_merged(store, sparing.concerned(store, news))


def remove(ledger: Ledger, label: str) -> int:
    """Count the examples that go. What others taught is only deleted here, and not withdrawn."""
    store = ledger.store
    with store.writing():
        count = _require(store, [label])[label]
        ledger.forget(own := store.examples.of_class(label))
        for batch in store.examples.batches(label):
            for space in store.contributions.of_batch(batch.id):
                store.contributions.delete(batch.id, space)
            for kind in sketch_kinds():
                store.sketches(kind).drop(batch.id)
        for space in store.spaces.encoders():
            store.prototypes.delete_merged(space, label)
            store.contributions.uncover(space, label)
            store.spares.replace(space, store.spares.of(space, [label]), [])
        for kind in sketch_kinds():
            store.results.drop_part(kind.name, label)
        store.goods.delete_calibration(label)
        follow_class(store, label, None)
        # This travels in packs, so it must not take the details from another teacher.
        if len(own) == count and label in store.catalogue:
            cataloguing.describe(store, [Amendment(label, afresh=True)])
        store.state.add(erasures=1)
        store.state.touch()
    return count


def move(ledger: Ledger, examples: Sequence[bytes], label: str, variant: str) -> list[bytes]:
    """Teach examples to another class from their stored vectors, and give their new ids."""
    store, moved = ledger.store, list[bytes]()
    with store.writing():
        space = store.state.get().space or ""
        batches = filter(None, map(store.examples.batch_of, examples))
        if len(held := {store.lessons.is_held(batch.id) for batch in batches}) > 1:
            raise InputError("Some of these are held and some are not, so move them separately.")
        call = Call.now(hold=any(held))
        for start in range(0, len(examples), _MOVED_AT_ONCE):
            some = {id_: store.examples.lessons(id_) for id_ in examples[start:][:_MOVED_AT_ONCE]}
            if stuck := [id_ for id_, lessons in some.items() if space not in lessons]:
                raise InputError(
                    f"Example {stuck[0].hex()} could not follow to this encoder, so it cannot "
                    "move. Teach its image again."
                )
            here = [lessons.pop(space) for lessons in some.values()]
            ids = [
                one.id
                for one in ledger.teach(label, variant, space, here, next(iter(moved), None), call)
            ]
            for other in {other for lessons in some.values() for other in lessons}:
                pairs = zip(ids, some.values(), strict=True)
                ledger.add_vectors(other, {k: v[other].vector for k, v in pairs if other in v})
            moved += ids
    return moved


def labels(store: Store) -> Collection[str]:
    with store.reading():
        return Knowledge.read(store, store.state.get().space).counts()


def _counts(store: Store, some: Iterable[str]) -> dict[str, int]:
    """Of those that are classes."""
    wanted = set(some)
    counts = Knowledge.read(
        store, store.state.get().space, store.edits.renames().kin(wanted)
    ).counts()
    return {label: counts[label] for label in wanted & counts.keys()}


def _require(store: Store, some: Iterable[str]) -> dict[str, int]:
    counts = _counts(store, wanted := set(some))
    if absent := wanted - counts.keys():
        raise InputError(f"There is no class '{min(absent)}'. `edge-sdk classes` lists them.")
    return counts
