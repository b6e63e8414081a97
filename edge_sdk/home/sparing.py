"""When a device makes spares, and when it lets them go. Call these inside a transaction."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence

from edge_sdk.home.knowledge import Knowledge, merged_part
from edge_sdk.protocol.items.edits import (
    Edit,
    OfBatch,
    batches_of,
    labels_of,
    unnamed_batches,
    without_repeats,
)
from edge_sdk.protocol.merging.prototype import Key, Prototype
from edge_sdk.protocol.merging.spares import Spare, follow_edits, without_moved
from edge_sdk.store import Store


def keep(store: Store, space: str, offered: Sequence[Spare], labels: Iterable[str] = ()) -> bool:
    """Of the offered spares and those of these classes, keep all that add anything.

    True if an offered one does.
    """
    if not (offered or space in store.spares.spaces()):
        return False
    kin = store.edits.renames().kin([*labels, *(spare.label for spare in offered)])
    held = store.spares.of(space, kin)
    if not (spares := [*held, *offered]):
        return False
    kin = store.edits.renames().kin(spare.label for spare in spares)
    needed = [spare for spare, _ in Knowledge.read(store, space, kin, spares).remainders]
    if store.spares.replace(space, held, needed):
        store.state.touch()
    return any(spare not in held for spare in needed)


def take_out(store: Store, space: str, part: Prototype) -> None:
    """Before a contribution goes, erase it from the spares that hold it, while that can be done."""
    held = store.spares.of(space, store.edits.renames().kin([part.label]))
    rests = (spare.less(part) for spare in held)
    store.spares.replace(space, held, [rest for rest in rests if rest.count])


def carry_out(store: Store, news: Sequence[Edit]) -> None:
    """Let the stored spares follow edits that have just been stored."""
    for space in store.spares.spaces():
        kin = concerned(store, news)
        held = store.spares.of(space, kin)
        store.spares.replace(space, held, updated(store, held, news))
        keep(store, space, [], kin)


def concerned(store: Store, edits: Sequence[Edit]) -> set[str]:
    """The classes whose spares these edits could change."""
    unnamed = unnamed_batches(edits)
    held = set(filter(store.examples.batch, unnamed))
    labels = {*map(store.examples.label_of, held), *store.prototypes.labels_listing(unnamed - held)}
    return store.edits.renames().kin(labels | labels_of(edits))


def updated(
    store: Store, spares: Collection[Spare], news: Sequence[Edit], retracted: Container[bytes] = ()
) -> list[Spare]:
    """The spares after some of the stored edits, if they reflect all others.

    `retracted` holds batches that have been taken out of them already.
    """
    if not spares:
        return []
    others = (edit for batch in batches_of(news) for edit in store.edits.of_batch(batch))
    news = [
        edit.set_aside() if isinstance(edit, OfBatch) and edit.batch in retracted else edit
        for edit in without_repeats(news, others)
    ]
    return follow_edits(spares, news, store.edits.renames())


def of_merged(
    store: Store, space: str, labels: Iterable[str], keys: Collection[Key] | None = None
) -> list[Spare]:
    """Merged prototypes as spares, up to date with every edit that this device holds."""
    row = store.spaces.get(space)
    spares = [
        Spare(look, row.space.normalised)
        for label in sorted(labels)
        for look in merged_part(store.contributions.terms(space, label), row.space.normalised)
        if keys is None or look.key in keys
    ]
    news = store.edits.unsettled(row.settled) if spares else []
    return updated(store, spares, news, set(filter(store.examples.batch, batches_of(news))))


def outlasting(store: Store, space: str, incoming: Sequence[Prototype]) -> list[Spare]:
    """What a download may be about to lose. Absence is not deletion: only an edit is."""
    shrinking = {
        new.key
        for new in incoming
        for old in store.prototypes.merged(space, new.label)
        if old.key == new.key and not _covers(new, old)
    }
    spares = of_merged(store, space, {label for label, _ in shrinking}, shrinking)
    if not spares:
        return []
    # Without rosters, examples that moved between looks show only in the class's total.
    surplus, unlisted = Counter[str](), set[str]()
    for new in incoming:
        before = [old for old in store.prototypes.merged(space, new.label) if old.key == new.key]
        surplus[new.label] += new.count - sum(o.count for o in before if o.key not in shrinking)
        unlisted |= {new.label} if new.count and not new.roster else set()
    for spare in spares:
        surplus[spare.label] -= spare.count
        unlisted |= set() if spare.roster else {spare.label}
    return [one for one in spares if one.label not in unlisted or surplus[one.label] < 0]


def take_download(store: Store, space: str, incoming: Sequence[Prototype]) -> list[Spare]:
    """Make it the merged set, and give what that has lost, as spares to `keep`."""
    renames = store.edits.renames()
    lost = without_moved(outlasting(store, space, incoming), incoming, renames)
    store.prototypes.adopt_incoming(space)
    held = store.spares.of(space) if incoming else {}
    if store.spares.replace(space, held, rests := without_moved(held, incoming, renames)):
        keep(store, space, [], {rest.label for rest in rests if rest not in held})
    return lost


def outdate_merged(store: Store, labels: Collection[str], spaces: Iterable[str] = ()) -> None:
    """Turn the merged prototypes of some classes into spares, which can follow a pack's edits.

    That is in every space, unless some are named. The next sync downloads whichever of them the
    hash then shows to be missing.
    """
    for space in spaces or store.spaces.encoders():
        outdated = [label for label in labels if store.prototypes.merged(space, label)]
        spares = of_merged(store, space, outdated)
        for label in outdated:
            store.prototypes.delete_merged(space, label)
            store.contributions.uncover(space, label)
        keep_with_metric(store, space, spares, store.spaces.get(space).metric)


def keep_with_metric(
    store: Store,
    space: str,
    offered: Sequence[Spare],
    metric: bytes | None,
    labels: Iterable[str] = (),
) -> None:
    """As `keep`. The metric is the one that went with the offered spares."""
    if keep(store, space, offered, labels) and metric:
        store.spaces.set(space, spare_metric=metric)
    elif store.spaces.get(space).spare_metric and space not in store.spares.spaces():
        store.spaces.set(space, spare_metric=None)
        store.state.touch()


def _covers(new: Prototype, old: Prototype) -> bool:
    return new.holds(old) if new.roster and old.roster else new.count >= old.count
