"""A device's prototypes and examples as arrays, which a small change revises at a small cost."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_sdk.base.arrays import Floats

_ROOM_SHARE, _LEAST_ROOM = 0.25, 64


@dataclass
class _Buffer:
    array: Floats
    used: int


class Growing:
    """Immutable float32 rows (n, d), with room behind them that costs no memory until it is used.

    One thread at a time may call `plus`.
    """

    def __init__(self, rows: Floats, buffer: _Buffer | None = None) -> None:
        self.rows = rows
        self._buffer = buffer or _Buffer(rows, len(rows))

    @classmethod
    def unfilled(cls, count: int, dimensions: int) -> "Growing":
        """For the caller to fill in."""
        array = np.empty((_LEAST_ROOM + int((1 + _ROOM_SHARE) * count), dimensions), np.float32)
        return cls(array[:count], _Buffer(array, count))

    def first(self, count: int) -> "Growing":
        """What the caller has filled in."""
        return Growing(self.rows[:count], _Buffer(self._buffer.array, count))

    def plus(self, more: Floats) -> "Growing":
        start, end, buffer = len(self.rows), len(self.rows) + len(more), self._buffer
        if buffer.used == start and end <= len(buffer.array):
            buffer.used = end
            longer = Growing(buffer.array[:end], buffer)
        else:
            longer = Growing.unfilled(end, more.shape[1])
            longer.rows[:start] = self.rows
        if len(more):  # The rows may be read-only.
            longer.rows[start:] = more
        return longer


@dataclass(frozen=True, eq=False)
class Rows:
    """Prototypes, or examples. A row that is out of date stays in place, but is not `live`."""

    growing: Growing
    facts: NDArray[Any]
    """A record of `FACTS` for each row."""
    ids: list[str]
    """Of examples; prototypes have none."""

    FACTS = np.dtype(
        [("owner", np.intp), ("count", "f8"), ("place", "i8"), ("apart", "?"), ("live", "?")],
        align=True,
    )
    """The class's number; the examples behind the row; its order; whether it is a later look."""

    def __len__(self) -> int:
        return len(self.facts)

    @property
    def vectors(self) -> Floats:
        return self.growing.rows

    @property
    def owners(self) -> NDArray[np.intp]:
        return np.asarray(self.facts["owner"])

    @property
    def counts(self) -> NDArray[np.float64]:
        return np.asarray(self.facts["count"])

    @property
    def live(self) -> NDArray[np.bool_]:
        return np.asarray(self.facts["live"])

    def of(self, owners: Collection[int]) -> NDArray[np.intp]:
        """The live rows of some classes."""
        return np.flatnonzero(np.isin(self.owners, list(owners)) & self.live)

    def revised(self, outdated: Iterable[int], new: "Rows") -> "Rows":
        facts = _joined(self.facts, new.facts)
        facts["live"][list(outdated)] = False
        return Rows(self.growing.plus(new.vectors), facts, self.ids + new.ids)

    def chosen(self, rows: NDArray[np.intp]) -> "Rows":
        growing = Growing.unfilled(len(rows), self.vectors.shape[1])
        self.vectors.take(rows, axis=0, out=growing.rows, mode="clip")  # "raise" would buffer.
        return Rows(growing, self.facts[rows], [self.ids[row] for row in rows if self.ids])


@dataclass(frozen=True, eq=False)
class Memory:
    labels: list[str]
    """By number. A class that has gone keeps its number, but no live row."""
    numbers: dict[str, int]
    prototypes: Rows
    examples: Rows

    @classmethod
    def of(
        cls,
        labels: Sequence[str],
        counts: Sequence[int],
        means: Floats,
        *,
        apart: Sequence[bool] | bool = False,
        example_ids: Sequence[str] = (),
        example_labels: Sequence[str] = (),
        example_vectors: Floats | Growing | None = None,
        example_places: Sequence[int] | None = None,
    ) -> "Memory":
        """`means` has a row for each prototype; a label repeats for variants and looks."""
        numbers = {label: n for n, label in enumerate(dict.fromkeys([*labels, *example_labels]))}
        vectors = means[:0] if example_vectors is None else example_vectors
        prototypes, examples = _facts(labels, numbers), _facts(example_labels, numbers)
        # A look that adds no example for certain still rests on one at least.
        prototypes["count"], prototypes["apart"] = np.maximum(counts, 1), apart
        if example_places is not None:
            examples["place"] = example_places
        growing = vectors if isinstance(vectors, Growing) else Growing(vectors)
        return cls(
            list(numbers),
            numbers,
            Rows(Growing(means), prototypes, []),
            Rows(growing, examples, list(example_ids)),
        )

    def __len__(self) -> int:
        return len(self.prototypes) + len(self.examples)

    @property
    def outdated(self) -> int:
        """The number of rows that are not live."""
        return len(self) - int(self.prototypes.live.sum() + self.examples.live.sum())

    def knows(self, label: str) -> bool:
        number = [self.numbers.get(label, -1)]
        return bool(len(self.prototypes.of(number)) or len(self.examples.of(number)))

    def revised(self, labels: Collection[str], ids: Collection[str], new: "Memory") -> "Memory":
        """With `new` in place of these classes' prototypes, and of those examples of theirs."""
        added = [label for label in new.labels if label not in self.numbers]
        numbers = self.numbers | {label: n for n, label in enumerate(added, len(self.labels))}
        owners = [numbers[label] for label in labels if label in self.numbers]
        renumbered = np.array([numbers[label] for label in new.labels], np.intp)
        gone = [row for row in self.examples.of(owners).tolist() if self.examples.ids[row] in ids]
        return Memory(
            self.labels + added,
            numbers,
            self.prototypes.revised(self.prototypes.of(owners), _owned(new.prototypes, renumbered)),
            self.examples.revised(gone, _owned(new.examples, renumbered)),
        )

    def tidied(self) -> "Memory":
        """Only the live rows, in an order that does not depend on how they came."""
        owners = np.concatenate([one.owners[one.live] for one in (self.prototypes, self.examples)])
        present = np.flatnonzero(np.bincount(owners))  # np.unique would import numpy.ma.
        labels = sorted(self.labels[number] for number in present.tolist())
        numbers = {label: number for number, label in enumerate(labels)}
        renumbered = np.array([numbers.get(label, -1) for label in self.labels], np.intp)
        prototypes, examples = (_owned(one, renumbered) for one in (self.prototypes, self.examples))
        return Memory(labels, numbers, _sorted(prototypes, "owner"), _sorted(examples, "place"))


def _facts(labels: Sequence[str], numbers: dict[str, int]) -> NDArray[Any]:
    facts = np.zeros(len(labels), Rows.FACTS)
    facts["owner"] = np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))
    facts["count"], facts["place"], facts["live"] = 1, np.arange(len(labels)), True
    return facts


def _joined(*facts: NDArray[Any]) -> NDArray[Any]:
    """As bytes, since numpy copies records a field at a time."""
    return np.concatenate([one.view(np.uint8) for one in facts]).view(Rows.FACTS)


def _owned(rows: Rows, renumbered: NDArray[np.intp]) -> Rows:
    facts = _joined(rows.facts)
    facts["owner"] = renumbered[rows.owners]
    return replace(rows, facts=facts)


def _sorted(rows: Rows, fact: str) -> Rows:
    live = np.flatnonzero(rows.live)
    order = live[np.argsort(rows.facts[fact][live], kind="stable")]
    return rows if np.array_equal(order, np.arange(len(rows))) else rows.chosen(order)
