"""The catalogue: each class's details, and whether it is retired.

It is a function of the descriptions and the renames, whatever order they came in.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgpack

from edge_sdk.protocol.items.contribution import Batch
from edge_sdk.protocol.items.details import Amendment, check_size
from edge_sdk.protocol.items.edits import MAX_EDIT_BYTES, Description, Edit, Rename
from edge_sdk.protocol.merging.renames import Renames

# The rest of an edit, with its seal, is far smaller than the difference.
_AMENDMENTS_BYTES = MAX_EDIT_BYTES - 256


@dataclass(frozen=True)
class Entry:
    details: dict[str, str] = field(default_factory=dict)
    retired: bool = False

    def amended(self, by: Amendment) -> "Entry":
        """Names that differ only in case are one detail, as they are one column of a sheet."""
        old = Entry() if by.afresh else self
        spelling, details = {name.casefold(): name for name in old.details}, dict(old.details)
        for name, value in by.details:
            details[spelling.setdefault(name.casefold(), name)] = value
        details = {name: value for name, value in details.items() if value}
        return Entry(details, old.retired if by.retired is None else by.retired)


class Place(NamedTuple):
    """Where an edit stands in the order in which the catalogue takes them."""

    renames: int = 0
    stamp: int = -1
    """A rename has none, and goes before the descriptions that knew of it."""

    @classmethod
    def of(cls, edit: Description | Rename) -> "Place":
        return cls(edit.counter) if isinstance(edit, Rename) else cls(edit.renames, edit.stamp)

    def next(self, renames: int) -> "Place":
        """By the clock too, since a restored database has forgotten its latest stamps."""
        return Place(max(self.renames, renames), next_stamp(self.stamp))


def next_stamp(last: int) -> int:
    return max(last + 1, int(time.time() * 1000))


def in_turn(edits: Iterable[Edit]) -> list[Description | Rename]:
    """Those that bear on the catalogue."""
    return sorted(
        (edit for edit in edits if isinstance(edit, Description | Rename)),
        key=lambda edit: (Place.of(edit), edit if isinstance(edit, Rename) else edit.encode()),
    )


def follow(entries: MutableMapping[str, Entry], edits: Iterable[Description | Rename]) -> None:
    """The edits come `in_turn`, and after those that the entries reflect."""
    for edit in edits:
        if isinstance(edit, Description):
            for one in edit.amendments:
                if (entry := entries.pop(one.label, Entry()).amended(one)) != Entry():
                    entries[one.label] = entry
        elif moved := entries.pop(edit.label, None):
            there = entries.get(edit.to, Entry())
            staying = Amendment(edit.to, tuple(there.details.items()), there.retired or None)
            entries[edit.to] = moved.amended(staying)


def catalogue_of(edits: Iterable[Edit]) -> dict[str, Entry]:
    follow(entries := dict[str, Entry](), in_turn(edits))
    return entries


def restated(edits: Collection[Edit]) -> Iterator[Description]:
    """What keeps the operator's latest word on top, after a restored database has missed a rename.

    Its descriptions go before that rename, and so before older ones that knew of it. Each is said
    again behind those, under the labels that the classes have by then.
    """
    renames = [edit for edit in edits if isinstance(edit, Rename)]
    said = [edit for edit in edits if isinstance(edit, Description)]
    said.sort(key=lambda edit: (edit.stamp, edit.renames))
    # A label that was cleared may be another class's by now, which keeps its own details.
    cleared = {one.label: edit.stamp for edit in said for one in edit.amendments if one.afresh}
    reached = 0
    for edit in said:
        if (reached := max(reached, edit.renames)) > edit.renames:
            missed = Renames(one for one in renames if edit.renames < one.counter <= reached)
            kept = (one for one in edit.amendments if edit.stamp > cleared.get(one.label, -1))
            moved = (replace(one, label=missed.label_of(Batch(b"", one.label))) for one in kept)
            yield from descriptions(moved, Place(reached, edit.stamp))


def changes(entries: Mapping[str, Entry], wanted: Iterable[Amendment]) -> list[Amendment]:
    """Less what is so already. Raises `InputError` if a class would get too many details."""
    needed = []
    for one in wanted:
        old = entries.get(one.label, Entry())
        if (new := old.amended(one)) != old:
            check_size(one.label, new.details.items())
            names = old.details | new.details
            details = tuple(
                (name, new.details.get(name, ""))
                for name in names
                if old.details.get(name) != new.details.get(name)
            )
            retired = None if new.retired == old.retired else new.retired
            needed.append(Amendment(one.label, details, retired))
    return needed


def before_renaming(
    entries: Mapping[str, Entry], label: str, to: str, *, is_merge: bool
) -> list[Amendment]:
    """A class that takes in another stays in use, and a free name brings no details of its own."""
    if not is_merge:
        return [Amendment(to, afresh=True)] if to in entries else []
    source, target = (entries.get(one, Entry()) for one in (label, to))
    return [Amendment(label, retired=False)] if source.retired and not target.retired else []


def lacking(
    offered: Mapping[str, Entry], known: Mapping[str, Entry], in_use: Collection[str] = ()
) -> list[Amendment]:
    """What adds to the known entries, and changes nothing that they say or retires one `in_use`."""
    additions = []
    for label, entry in sorted(offered.items()):
        old = known.get(label, Entry())
        names = set(map(str.casefold, old.details))
        details = tuple(pair for pair in entry.details.items() if pair[0].casefold() not in names)
        retires = entry.retired and not old.retired and label not in in_use
        if details or retires:
            additions.append(Amendment(label, details, retires or None))
    return additions


def descriptions(amendments: Iterable[Amendment], at: Place) -> Iterator[Description]:
    """As few as hold them."""
    held, room, stamp = list[Amendment](), _AMENDMENTS_BYTES, at.stamp
    for one in amendments:
        if (size := len(msgpack.packb(one.fields()))) > _AMENDMENTS_BYTES:
            continue  # Only merges of many classes make one so large, and no edit could hold it.
        if size > room:
            yield Description(at.renames, stamp, tuple(held))
            held, room, stamp = [], _AMENDMENTS_BYTES, stamp + 1
        held.append(one)
        room -= size
    if held:
        yield Description(at.renames, stamp, tuple(held))
