"""Adds up prototypes, contributions and spares that may overlap, and counts no example twice."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_sdk.protocol.items.contribution import plausible_mean
from edge_sdk.protocol.items.spread import to_halves
from edge_sdk.protocol.merging.looks import (
    Sample,
    are_apart,
    choose_look,
    is_later,
    next_look,
    siblings,
)
from edge_sdk.protocol.merging.prototype import Key, Prototype, Roster
from edge_sdk.protocol.merging.spares import Spare


class Remainder(NamedTuple):
    """A spare that is still needed."""

    spare: Spare
    prototype: Prototype
    """What it alone knows, in the look where that counts."""


@dataclass
class _Look:
    total: NDArray[np.float64]
    weight: float = 0
    count: int = 0
    summed_up: int = 0
    """The examples that prototypes and spares account for, and not just contributions."""
    listed: bool = True
    """Every example's batch is known."""

    def add(self, sample: Sample, count: int, *, listed: bool = True) -> None:
        self.total += sample.size * np.asarray(sample.mean, np.float64)
        self.weight += sample.size
        self.count += count
        self.listed &= listed

    @property
    def sample(self) -> Sample:
        return Sample(self.weight, self.total / self.weight)


class Reckoning:
    """Give it merged prototypes first, then contributions, and spares last."""

    def __init__(self) -> None:
        self._looks = defaultdict[str, dict[str, _Look]](dict)
        self._counted: dict[bytes, int] = {}
        self._exact = defaultdict[bytes, list[Prototype]](list)
        self._merged = Counter[bytes]()
        self._placed: dict[bytes, Key] = {}
        self.demoted: dict[Key, str] = {}
        """First looks that a spare has shown to be later ones, with their new names."""

    def add_merged(self, merged: Prototype, *, listed: bool) -> None:
        """`listed` says that its batches are in its roster, or will be given to `note`."""
        look = self._look(merged, merged.variant)
        look.add(Sample(merged.count, merged.mean), merged.count, listed=listed)
        look.summed_up += merged.count
        # A server may count part of a batch in one look, and a spare's rest of it in another.
        self._merged.update(merged.roster)
        self._count({batch: self._merged[batch] for batch in merged.roster})
        self.note(merged)

    def add_contribution(self, part: Prototype, variance: float | None) -> None:
        if count := sum(self._uncounted(part.roster).values()):
            sample = Sample(count, part.mean, variance)
            part = replace(part, variant=self._choose(part, sample))
            self._look(part, part.variant).add(sample, count)
        self.note(part)

    def note(self, part: Prototype) -> None:
        """These examples are counted already, and can be taken out of a spare that holds them."""
        self._count(part.roster)
        for batch in part.roster:
            self._placed.setdefault(batch, part.key)
        if part.roster:
            self._exact[next(iter(part.roster))].append(part)

    def add_spares(self, spares: Collection[Spare]) -> list[Remainder]:
        """The fresh go before the stale, and the large before the small."""

        def rank(spare: Spare) -> tuple[object, ...]:
            held = spare.prototype
            return not held.roster, held.count - spare.count, -held.count, held.mean.tobytes()

        ranked, needed = sorted(spares, key=rank), []
        witnesses = {spare for spare in ranked if self._demote(spare)}
        for spare in ranked:
            if remainder := self._add_spare(spare):
                needed.append(remainder)
            elif spare in witnesses:
                needed.append(Remainder(spare, replace(spare.prototype, count=0, roster={})))
        return needed

    def prototypes(self, label: str) -> Iterator[Prototype]:
        """Without rosters. A look of which no example is sure to be new has a count of 0."""
        for variant, look in sorted(self._looks.get(label, {}).items()):
            yield Prototype(label, variant, look.count, to_halves(look.total / look.weight))

    def _demote(self, spare: Spare) -> bool:
        """A later look stays one, even where its examples were the first to arrive."""
        if not is_later(spare.prototype.variant):
            return False
        places = Counter[Key]()
        for batch in spare.roster.keys() & self._placed.keys():
            places[self._placed[batch]] += min(spare.roster[batch], self._counted[batch])
        for (label, name), count in places.items():
            looks = self._looks[label]
            mostly = not is_later(name) and name in looks and 2 * count > looks[name].count
            if mostly and (later := next_look(name, looks)):
                looks[later] = looks.pop(name)
                self.demoted[label, name] = later
                return True
        return False

    def _add_spare(self, spare: Spare) -> Remainder | None:
        held, new = spare.prototype, self._uncounted(spare.roster)
        if held.roster and not new:
            return None
        size, own_mean = sum(new.values()) or spare.count, self._own_mean(spare)
        sample = Sample(size, own_mean, None if spare.normalised else 0)
        variant, looks = self._choose(held, sample), self._looks[held.label]
        family = [looks[name] for name in siblings(variant, looks)]
        count = _beyond(sample, looks.get(variant), family, listed=bool(held.roster))
        if count is None:
            return None
        look = self._look(held, variant)
        look.add(sample, count, listed=bool(held.roster))
        look.summed_up = look.summed_up + count if held.roster else max(look.summed_up, size)
        self._count(spare.roster)
        mean = plausible_mean(to_halves(own_mean), count or 1, normalised=spare.normalised)
        return Remainder(spare, replace(held, variant=variant, count=count, mean=mean, roster=new))

    def _own_mean(self, spare: Spare) -> NDArray[np.float64]:
        """Without every part whose own mean is known."""
        held = spare.prototype
        total, left = held.count * held.mean.astype(np.float64), set(held.roster)
        count, parts = held.count, [part for b in held.roster for part in self._exact.get(b, ())]
        for part in sorted(parts, key=lambda part: -part.count):
            if left.issuperset(part.roster) and spare.holds(part):
                total -= part.count * part.mean.astype(np.float64)
                count -= part.count
                left.difference_update(part.roster)
        return total / count

    def _uncounted(self, roster: Roster) -> dict[bytes, int]:
        return {b: n - known for b, n in roster.items() if n > (known := self._counted.get(b, 0))}

    def _count(self, roster: Roster) -> None:
        for batch, count in roster.items():
            self._counted[batch] = max(count, self._counted.get(batch, 0))

    def _choose(self, part: Prototype, sample: Sample) -> str:
        looks = self._looks[part.label].items()
        return choose_look(part.variant, sample, {name: look.sample for name, look in looks})

    def _look(self, part: Prototype, variant: str) -> _Look:
        looks = self._looks[part.label]
        if variant not in looks:
            looks[variant] = _Look(np.zeros(part.mean.size))
        return looks[variant]


def _beyond(
    spare: Sample, near: _Look | None, family: Sequence[_Look], *, listed: bool
) -> int | None:
    """How many examples a spare surely adds to its variant's looks.

    Where a roster is missing, it is taken to share all that it could, even with a far look, since
    a mean may mix several. None if others have replaced it, which contributions alone never do:
    they may well be different examples.
    """
    size = int(spare.size)
    unsure = [look for look in family if not (listed and look.listed)]
    if not unsure:
        return size
    summed_up = sum(look.summed_up for look in unsure)
    if near and near.summed_up >= size and not (listed and near.listed):
        return None
    whole = reduce(Sample.joined, (look.sample for look in unsure))
    if summed_up >= size and not are_apart(whole, spare):
        return None
    return max(size - (summed_up if listed else sum(look.count for look in unsure)), 0)
