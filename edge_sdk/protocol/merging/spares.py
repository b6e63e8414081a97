"""Spares: prototypes that stand in for contributions which their holder does not have.

They come from a pack, or stay behind when a server knows less than it did. A spare follows edits
by its roster. It cannot take a withdrawn example out of its mean, so it counts one fewer, and
gives way to any fresher account of the same examples.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from edge_sdk.protocol.items.contribution import BATCH_ID_BYTES
from edge_sdk.protocol.items.edits import (
    EVERY_EXAMPLE,
    UNNAMED,
    Edit,
    OfBatch,
    Removal,
    Rename,
    Suspension,
    Withdrawal,
)
from edge_sdk.protocol.merging.prototype import Prototype, Roster, encode_roster, read_roster
from edge_sdk.protocol.merging.renames import Renames
from edge_sdk.protocol.wire import Fields, encode

_UNLISTED = bytes(BATCH_ID_BYTES)
"""Stands for the batch, where a spare has no roster."""
_MOST_GONE = 2**16 - 1


@dataclass(frozen=True, eq=False)
class Spare:
    prototype: Prototype
    normalised: bool
    gone: Roster = field(default_factory=dict)
    """The examples in the mean that have been withdrawn since."""

    @property
    def label(self) -> str:
        return self.prototype.label

    @property
    def count(self) -> int:
        return self.prototype.count - sum(self.gone.values())

    @property
    def roster(self) -> dict[bytes, int]:
        """Of the examples that still count."""
        held = self.prototype.roster.items()
        return {batch: n - gone for batch, n in held if n > (gone := self.gone.get(batch, 0))}

    def holds(self, part: Prototype) -> bool:
        return self.prototype.holds(part) and self.gone.keys().isdisjoint(part.roster)

    def less(self, part: Prototype) -> "Spare":
        """Without these examples, if it holds just them."""
        if not self.holds(part):
            return self
        return replace(self, prototype=self.prototype.less(part, normalised=self.normalised))

    def withdrawing(self, batch: bytes, count: int) -> "Spare":
        roster = self.prototype.roster or {_UNLISTED: min(self.prototype.count, _MOST_GONE)}
        if (key := batch if self.prototype.roster else _UNLISTED) not in roster:
            return self
        return replace(
            self, gone={**self.gone, key: min(self.gone.get(key, 0) + count, roster[key])}
        )

    def encode(self) -> bytes:
        return encode(**self.prototype.fields(), gone=encode_roster(self.gone) or None)

    @classmethod
    def decode(cls, body: bytes, *, normalised: bool) -> "Spare":
        fields = Fields.decode(body, "prototype")
        prototype, gone = Prototype.read(fields), read_roster(fields, "gone")
        held = prototype.roster or {_UNLISTED: prototype.count}
        if any(not 0 < count <= held.get(batch, 0) for batch, count in gone.items()):
            raise fields.wrong("gone", "is not a part of the roster")
        return cls(prototype, normalised, gone)


def follow_edits(spares: Iterable[Spare], news: Sequence[Edit], renames: Renames) -> list[Spare]:
    """What remains of spares after edits that they do not reflect, as `without_repeats` gives."""
    by_label = defaultdict[str, list[Spare]](list)
    holders = defaultdict[bytes, set[str]](set)
    for spare in spares:
        by_label[spare.label].append(spare)
        for batch in spare.prototype.roster:
            holders[batch].add(spare.label)
    for edit in news:
        match edit:
            case Removal():
                by_label.pop(edit.label, None)
            case Rename():
                for spare in by_label.pop(edit.label, ()):
                    moved = replace(spare.prototype, label=edit.to)
                    by_label[edit.to].append(replace(spare, prototype=moved))
            case Withdrawal() | Suspension():
                listed, unlisted = _losses(edit)
                concerned = renames.concerned_by([edit]) if unlisted else set()
                kin = holders[edit.batch] if edit.label == UNNAMED else [edit.label]
                for label in renames.kin(kin) & by_label.keys():
                    by_label[label] = [
                        spare.withdrawing(
                            edit.batch, listed if spare.prototype.roster else unlisted
                        )
                        if spare.prototype.roster or label in concerned
                        else spare
                        for spare in by_label[label]
                    ]
    return [spare for group in by_label.values() for spare in group if spare.count > 0]


def without_moved(
    spares: Collection[Spare], counted: Iterable[Prototype], renames: Renames
) -> list[Spare]:
    """Less the batches that count in a class which no rename links to their spare's.

    A lesson that came from another fleet may count here under the label that this one gave it.
    """
    listed = defaultdict[bytes, set[str]](set)
    for prototype in counted if spares else ():
        for batch in prototype.roster:
            listed[batch].add(prototype.label)
    rests = []
    for spare in spares:
        for batch in sorted(spare.roster.keys() & listed.keys()):
            if listed[batch].isdisjoint(renames.kin([spare.label])):
                spare = spare.withdrawing(batch, spare.roster[batch])
        rests.append(spare)
    return [rest for rest in rests if rest.count]


def _losses(edit: OfBatch) -> tuple[int, int]:
    """The examples that it takes from a spare with a roster, and from one without."""
    if isinstance(edit, Suspension):
        return _MOST_GONE, edit.count
    count = _MOST_GONE if EVERY_EXAMPLE in edit.ids else len(edit.ids)
    return count, 0 if edit.aside else count
