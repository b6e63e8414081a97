"""Which examples a space holds, and which of them another space lacks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_sdk.protocol.merging.looks import variant_of
from edge_sdk.protocol.merging.prototype import Key, Roster


class Lot(NamedTuple):
    """Examples of one variant and one batch. A prototype without a roster names no batch."""

    key: Key
    batch: bytes | None
    examples: int

    @property
    def name(self) -> str:
        label, variant = self.key
        return f"{label} ({variant})" if variant else label


def lots_of(look: Key, count: int, roster: Roster) -> list[Lot]:
    """What a prototype or a spare holds."""
    key = look[0], variant_of(look[1])
    return [Lot(key, *entry) for entry in roster.items()] or [Lot(key, None, count)]


def by_name(lots: Iterable[Lot]) -> Counter[str]:
    counts = Counter[str]()
    for lot in lots:
        counts[lot.name] += lot.examples
    return +counts


@dataclass
class Inventory:
    """A batch keeps its id in every space, so equal counts of other examples make up for none."""

    listed: dict[bytes, Lot] = field(default_factory=dict)
    unlisted: Counter[Key] = field(default_factory=Counter)

    @classmethod
    def of(cls, *accounts: Iterable[Lot]) -> "Inventory":
        """The lots of one account add up. Of several accounts of a batch, the fullest counts."""
        whole = cls()
        for account in accounts:
            listed, unlisted = Counter[bytes](), Counter[Key]()
            for key, batch, examples in account:
                if batch is None:
                    unlisted[key] += examples
                else:
                    listed[batch] += examples
                    if listed[batch] > whole.count(batch):
                        whole.listed[batch] = Lot(key, batch, listed[batch])
            whole.unlisted |= unlisted
        return whole

    @property
    def lots(self) -> list[Lot]:
        return [*self.listed.values(), *(Lot(key, None, n) for key, n in self.unlisted.items())]

    def count(self, batch: bytes) -> int:
        return self.listed[batch].examples if batch in self.listed else 0

    def beyond(self, other: "Inventory") -> list[Lot]:
        """What the other lacks. Where a roster is missing, the two share all that they could."""
        lacking, unmatched = [], other.unlisted.copy()
        for batch, lot in self.listed.items():
            short = max(0, lot.examples - other.count(batch))
            shared = min(short, unmatched[lot.key])
            unmatched[lot.key] -= shared
            lacking.append(lot._replace(examples=short - shared))
        for batch, lot in other.listed.items():
            unmatched[lot.key] += max(0, lot.examples - self.count(batch))
        lacking += (Lot(key, None, n) for key, n in (self.unlisted - unmatched).items())
        return [lot for lot in lacking if lot.examples]
