"""Puts what a device knows into a pack, and takes one in."""

from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from edge_sdk.errors import EncoderError, FormatError, InputError
from edge_sdk.home import cataloguing, sparing
from edge_sdk.home.knowledge import Knowledge
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces import active
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.items.edits import Removal, Rename, withdrawn_ids
from edge_sdk.protocol.items.registry import is_result, sketch_kinds
from edge_sdk.protocol.merging.spares import Spare, without_moved
from edge_sdk.protocol.metric import best_founded
from edge_sdk.protocol.pack import Pack, check_folder_of, in_turns, write_pack
from edge_sdk.protocol.plan import Plan
from edge_sdk.results import Transfer
from edge_sdk.store import Store


def pack_home(store: Store, path: Path) -> Transfer:
    check_folder_of(path)
    write_pack(path, pack := make_pack(store))
    classes = len(Knowledge.read(store, pack.space.id).counts())
    return Transfer(classes, len(pack.contributions), len(pack.edits))


def make_pack(store: Store) -> Pack:
    with store.writing():
        state = store.state.get()
        if (space := state.space) is None:
            raise FormatError("This device knows nothing yet, so there is nothing to pack.")
        row = store.spaces.get(space)
        unshared = [batch.id for batch in store.examples.unshared_batches()]
        store.examples.mark_shared(filterfalse(store.lessons.is_held, unshared))
        labels = {one.label for one in store.prototypes.all(space, "merged")}
        return Pack(
            row.space,
            {kind: queue.bodies(space) for kind, queue in store.queues().items()},
            [*sparing.of_merged(store, space, labels), *store.spares.of(space)],
            best_founded(row.spare_metric, row.metric),
            state.fleet or None,
            {name: one for name, one in store.results.all().items() if is_result(name)},
        )


def unpack(ledger: Ledger, whole: Pack, *, joined: bool) -> Transfer:
    """Take in a pack, and give what was new. If this is cut short, doing it again finishes it."""
    store, space = ledger.store, whole.space.id
    with store.writing():
        _take_up_space(store, whole)
        pack = _as_welcome(store, whole.for_a_fleet() if joined else whole)
        before = Knowledge.read(store, space).counts()
        # All at once, since the spares that are here follow them in their order.
        news = ledger.add_edits(pack.edits)
        sparing.outdate_merged(store, sparing.concerned(store, news))
        cataloguing.fill_in(store, whole.catalogue_beyond(pack), before)
    contributions = sum(_adopt(ledger, pack, some) for some in in_turns(pack.contributions))
    for kind in sketch_kinds():
        for body in pack.items.get(kind.name, ()):
            ledger.add_sketch(kind, body)
    _keep_results(store, pack)
    for some in in_turns(pack.spares):
        _keep_spares(store, pack, some, is_whole=pack is whole)
    classes = len(Knowledge.read(store, space).counts().keys() - before)
    return Transfer(classes, contributions, len(news))


def _take_up_space(store: Store, pack: Pack) -> None:
    space = pack.space.id
    own, plan = active.meet(store, pack.space), store.state.get().plan
    planned = Plan.decode(plan).spaces if plan else {}
    if store.spaces.get(space if space in planned else own).space != pack.space:
        raise EncoderError(
            f"The pack is in space {space}, but this device works in space {own}. "
            "Give both devices the same encoder with `edge-sdk switch-encoder FILE`."
        )


def _as_welcome(store: Store, pack: Pack) -> Pack:
    """A home that never had a fleet takes the pack's. Any other takes edits only from its own."""
    state = store.state.get()
    if state.fleet is None and state.name is None:
        store.state.set(fleet=pack.fleet)
        return pack
    if pack.fleet and pack.fleet == state.fleet:
        return pack
    held = set(filter(store.edits.has, pack.edits))
    news = [edit for body, edit in pack.edits.items() if body not in held]
    renamed = {edit.label for edit in news if isinstance(edit, Rename)}
    if renamed and pack.fleet and not state.fleet and (reused := renamed & pack.labels()):
        # If the pack is this fleet's, the rename is yet to come, and would move the later class.
        raise InputError(
            f"The pack's class {min(reused)!r} took its name after a rename, and this device "
            "cannot tell yet whether the pack is from its own fleet. Run `edge-sdk sync` once, or "
            "`edge-sdk leave` if it never has, and unpack again."
        )
    if pack.fleet or any(isinstance(edit, Rename | Removal) for edit in news):
        return pack.for_another_fleet(held)
    return pack


def _adopt(ledger: Ledger, pack: Pack, bodies: Sequence[bytes]) -> int:
    store, parts = ledger.store, list(map(Contribution.decode, bodies))
    with store.writing():
        adopted = [p for p, body in zip(parts, bodies, strict=True) if ledger.adopt(p, body)]
        spoilt = [
            part
            for part in parts
            if not withdrawn_ids(store.edits.of_batch(part.batch.id)).isdisjoint(part.ids)
        ]
        if spoilt:
            _keep_spares(store, pack, pack.spares_of(spoilt))
        sparing.keep(store, pack.space.id, [], {part.batch.label for part in adopted})
    return len(adopted)


def _keep_results(store: Store, pack: Pack) -> None:
    """One that this device has from its own server is not replaced."""
    with store.writing():
        for kind, content in pack.results.items():
            if not (store.state.get().receipt and store.results.get(kind)):
                store.results.want(kind)
                store.results.put(kind, content)
                store.state.touch()


def _keep_spares(
    store: Store, pack: Pack, spares: Sequence[Spare], *, is_whole: bool = True
) -> None:
    with store.writing():
        later = list(store.edits.readable(unless=pack.edits).values())
        spares = sparing.updated(store, spares, later)
        if not is_whole:  # Its packer may have had other names for this fleet's examples.
            merged = list(store.prototypes.all(pack.space.id, "merged"))
            spares = without_moved(spares, merged, store.edits.renames())
        sparing.keep_with_metric(store, pack.space.id, spares, pack.metric)
