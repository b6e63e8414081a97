"""What a device knows: the fleet's merged set, corrected by what no finished sync has covered."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.protocol.merging.catalogue import Entry
from edge_sdk.protocol.merging.fingerprints import fingerprint
from edge_sdk.protocol.merging.looks import stands_apart, variant_of
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.merging.reckoning import Reckoning, Remainder
from edge_sdk.protocol.merging.spares import Spare
from edge_sdk.results import ClassInfo
from edge_sdk.store import Store
from edge_sdk.store.outbox import Source, Term


@dataclass
class Knowledge:
    """Prototypes as columns, filled row by row.

    SQLite lets go of the GIL between rows, so reading ten thousand does not hold up a prediction,
    as a pass over that many objects, or the garbage collection that they set off, would.
    """

    labels: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    apart: list[bool] = field(default_factory=list)
    """The row is a later look of its class."""
    remainders: list[Remainder] = field(default_factory=list)
    """What spares add to the rows."""
    local_lead: Counter[str] = field(default_factory=Counter)
    """By how many a class's examples that no fleet's metric has seen outnumber the others."""
    _means: bytearray = field(default_factory=bytearray)

    @classmethod
    def read(
        cls,
        store: Store,
        space: str | None,
        labels: Collection[str] | None = None,
        spares: Iterable[Spare] | None = None,
    ) -> "Knowledge":
        """Of all classes, or of some that are each other's whole `Renames.kin`.

        `spares` stands in for the stored ones.
        """
        known = cls()
        if space is None:
            return known
        with store.reading():
            normalised = store.spaces.get(space).space.normalised
            spares = list(store.spares.of(space, labels) if spares is None else spares)
            spared = store.edits.renames().kin(spare.label for spare in spares)
            reckoning = Reckoning()
            for label, terms in _by_label(store, space, labels):
                if len(terms) == 1 and label not in spared and terms[0].source != Source.RETRACTED:
                    known._add(label, terms[0].variant, terms[0].size, terms[0].mean)
                    known._weigh(terms)
                elif label in spared:
                    known._reckon(reckoning, terms, normalised)
                    for part in store.contributions.covered(space, label):
                        reckoning.note(part)
                else:
                    known._reckon(alone := Reckoning(), terms, normalised)
                    known._add_class(alone, label)
        known.remainders = reckoning.add_spares(spares)
        for _, remainder in known.remainders:
            known.local_lead[remainder.label] -= remainder.count
        for label in sorted(spared):
            known._add_class(reckoning, label)
        return known

    @property
    def prototypes(self) -> list[Prototype]:
        means = np.frombuffer(self._means, "<f2").reshape(len(self.labels) or 1, -1)
        return list(map(Prototype, self.labels, self.variants, self.sizes, means))

    def counts(self) -> Counter[str]:
        """Examples by label."""
        counts = Counter[str]()
        for label, count in zip(self.labels, self.sizes, strict=True):
            counts[label] += count
        return counts

    def spare_counts(self) -> Counter[str]:
        """By label, the examples that only spares account for."""
        counts = Counter[str]()
        for _, remainder in self.remainders:
            counts[remainder.label] += remainder.count
        return +counts

    def fingerprints(self) -> dict[str, int]:
        """By label."""
        width, found = len(self._means) // (len(self.labels) or 1), dict[str, int]()
        for row, one in enumerate(zip(self.labels, self.variants, self.sizes, strict=True)):
            mean = bytes(self._means[row * width : (row + 1) * width])
            found[one[0]] = found.get(one[0], 0) ^ fingerprint(*one, mean)
        return found

    def means(self, dimensions: int) -> Floats:
        return np.frombuffer(self._means, "<f2").astype(np.float32).reshape(-1, dimensions)

    def _reckon(self, reckoning: Reckoning, terms: Sequence[Term], normalised: bool) -> None:
        self._weigh(terms)
        for merged in merged_part(terms, normalised):
            reckoning.add_merged(merged, listed=bool(merged.roster))
        for term in terms:
            if term.source == Source.UNCOVERED:
                reckoning.add_contribution(term.prototype(), None if normalised else term.variance)

    def _weigh(self, terms: Iterable[Term]) -> None:
        for term in terms:
            self.local_lead[term.label] += term.size * (
                1 if term.source == Source.UNCOVERED else -1
            )

    def _add_class(self, reckoning: Reckoning, label: str) -> None:
        looks = {one.variant: one for one in reckoning.prototypes(label)}
        for name, look in looks.items():
            self._add(label, name, look.count, look.mean.tobytes(), stands_apart(name, looks))

    def _add(self, label: str, variant: str, count: int, mean: bytes, apart: bool = False) -> None:
        self.labels.append(label)
        self.variants.append(variant)
        self.sizes.append(count)
        self.apart.append(apart)
        self._means += mean


def merged_part(terms: Iterable[Term], normalised: bool) -> list[Prototype]:
    """One class's merged prototypes, less the contributions that this device has retracted."""
    looks: list[Prototype] = []
    for term in terms:
        if term.source == Source.MERGED:
            looks.append(term.prototype())
        elif term.source == Source.RETRACTED and (holder := _holder(looks, term.prototype())):
            looks[looks.index(holder)] = holder.less(term.prototype(), normalised=normalised)
            looks = [look for look in looks if look.count]
    return looks


def _holder(looks: Sequence[Prototype], part: Prototype) -> Prototype | None:
    """The prototype whose roster lists a contribution, or else the nearest that has no roster."""
    able = [look for look in looks if look.holds(part)] or [
        look for look in looks if not look.roster and variant_of(look.variant) == part.variant
    ]
    mean = part.mean.astype(np.float64)
    return min(able, key=lambda look: np.square(look.mean - mean).sum(), default=None)


def _by_label(
    store: Store, space: str, labels: Collection[str] | None
) -> Iterator[tuple[str, list[Term]]]:
    chosen = [None] if labels is None else sorted(labels)
    terms = chain.from_iterable(store.contributions.terms(space, label) for label in chosen)
    return ((label, list(group)) for label, group in groupby(terms, attrgetter("label")))


def list_classes(store: Store) -> list[ClassInfo]:
    with store.reading():
        counts = Knowledge.read(store, store.state.get().space).counts()
        local, entries = store.examples.counts(), store.catalogue.read()
    return [
        ClassInfo(label, counts[label], local.get(label, 0), **vars(entries.get(label, Entry())))
        for label in sorted(counts)
    ]
