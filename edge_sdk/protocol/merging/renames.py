"""Which class a batch counts for, after all renames."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace

from edge_sdk.protocol.items.contribution import Batch
from edge_sdk.protocol.items.edits import Edit, Rename, labels_of


class Renames:
    """The renames among some edits. The answers do not depend on the order they came in.

    Each costs the renames that it follows, however many others there are.
    """

    def __init__(self, edits: Iterable[Edit]) -> None:
        renames = sorted({edit for edit in edits if isinstance(edit, Rename)})
        self.latest = renames[-1].counter if renames else 0
        self._from: dict[str, list[Rename]] = {}
        self._linked: dict[str, set[str]] = {}
        for rename in renames:
            self._from.setdefault(rename.label, []).append(rename)
            self._linked.setdefault(rename.label, set()).add(rename.to)
            self._linked.setdefault(rename.to, set()).add(rename.label)

    def label_of(self, batch: Batch) -> str:
        """The class that a batch counts for."""
        label, last = batch.label, Rename(batch.renames + 1, "", "")
        while later := self._after(label, last):
            label, last = later[0].to, later[0]
        return label

    def pinned(self, batch: Batch, label: str) -> Batch:
        """The batch, changed if need be so that these renames leave it in that class."""
        if batch.renames <= self.latest and self.label_of(batch) == label:
            return batch
        return replace(batch, label=label, renames=self.latest)

    def last_from(self, label: str) -> int:
        """The counter of the latest rename that emptied this label, or 0."""
        return self._from[label][-1].counter if label in self._from else 0

    def concerned_by(self, edits: Iterable[Edit]) -> set[str]:
        """Every class that these edits could have made smaller."""
        reached = dict.fromkeys(labels_of(edits), Rename(0, "", ""))
        waiting = list(reached)
        while waiting:
            label = waiting.pop()
            for rename in self._after(label, reached[label]):
                if rename.to not in reached or rename < reached[rename.to]:
                    reached[rename.to] = rename
                    waiting.append(rename.to)
        return set(reached)

    def kin(self, labels: Iterable[str]) -> set[str]:
        """These classes, and all that renames link them to. No batch ever leaves such a group."""
        found = set(labels)
        waiting = list(found & self._linked.keys())
        while waiting:
            new = self._linked[waiting.pop()] - found
            found |= new
            waiting += new
        return found

    def _after(self, label: str, last: Rename) -> list[Rename]:
        renames = self._from.get(label, [])
        return renames[bisect_right(renames, last) :]
