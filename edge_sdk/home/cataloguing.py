"""Keeps a home's catalogue in step with its edits. Call these inside a transaction."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from edge_sdk.errors import StorageError
from edge_sdk.protocol.items.contribution import Batch
from edge_sdk.protocol.items.details import Amendment
from edge_sdk.protocol.items.edits import OWN, Description, Edit, Rename
from edge_sdk.protocol.merging import catalogue
from edge_sdk.protocol.merging.catalogue import Entry, Place
from edge_sdk.protocol.merging.renames import Renames
from edge_sdk.store import Store


def follow(store: Store, news: Sequence[Edit]) -> None:
    """The news have just been stored. Unless they come in their turn, all are read again."""
    reached, edits = store.catalogue.place(), catalogue.in_turn(news)
    if reached is None or (edits and Place.of(edits[0]) <= reached):
        _make_anew(store)
    else:
        _take(store, edits)


def catch_up_catalogue(store: Store) -> None:
    """After a migration. This one makes its own transactions."""
    with store.reading():
        if store.catalogue.place() is not None:
            return
    with suppress(StorageError), store.writing():
        follow(store, [])


def describe(store: Store, amendments: Iterable[Amendment]) -> None:
    """For a device without a fleet."""
    follow(store, [])
    last = store.catalogue.place() or Place()
    _add_own(store, amendments, last.next(store.edits.renames().latest))


def fill_in(store: Store, offered: Mapping[str, Entry], in_use: Collection[str] = ()) -> None:
    """Add what the catalogue lacks, so early that whatever a fleet says goes before it."""
    additions = catalogue.lacking(offered, store.catalogue, in_use)
    _add_own(store, additions, Place(store.edits.renames().latest, 0))


@contextmanager
def keeping(store: Store) -> Iterator[None]:
    """Around the deletion of edits. What they said of classes stays, as this home's own."""
    follow(store, [])
    before = store.catalogue.read()
    yield
    _make_anew(store)
    fill_in(store, before)


def _add_own(store: Store, amendments: Iterable[Amendment], at: Place) -> None:
    edits = (replace(edit, seal=OWN) for edit in catalogue.descriptions(amendments, at))
    follow(store, [edit for edit in edits if store.edits.add(edit.encode(), edit)])


def _make_anew(store: Store) -> None:
    store.catalogue.clear()
    store.state.touch()
    _take(
        store, catalogue.in_turn([*store.edits.of_kind(Rename), *store.edits.of_kind(Description)])
    )


def _take(store: Store, edits: Sequence[Description | Rename]) -> None:
    if edits:
        renames = store.edits.of_kind(Rename)
        own = [one for one in renames if isinstance(one, Rename) and one.seal == OWN]
        catalogue.follow(store.catalogue, (_also_renamed(edit, own) for edit in edits))
        store.catalogue.reach(Place.of(edits[-1]))
        store.state.touch()


def _also_renamed(edit: Description | Rename, own: Sequence[Rename]) -> Description | Rename:
    """A fleet counts its own renames, so its descriptions only seem to know of this home's."""
    if isinstance(edit, Rename) or edit.seal == OWN or not own:
        return edit
    renames = Renames(one for one in own if one.counter <= edit.renames)
    here = (replace(one, label=renames.label_of(Batch(b"", one.label))) for one in edit.amendments)
    return replace(edit, amendments=tuple(dict.fromkeys([*edit.amendments, *here])))
