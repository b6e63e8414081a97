"""Which lessons, of which devices, are behind a class."""

from collections import Counter

from edge_sdk.protocol.items.contribution import lesson_of
from edge_sdk.results import Origin
from edge_sdk.store import Store
from edge_sdk.store.outbox import Source


def origins_of(store: Store, space: str, label: str) -> tuple[Origin, ...]:
    """The largest first."""
    with store.reading():
        sizes, unlisted = _batches(store, space, label)
        teachers, lessons = store.prototypes.teachers(space, label), Counter[bytes]()
        names: dict[bytes, str | None] = {}
        for batch, size in sizes.items():
            lessons[lesson := lesson_of(batch)] += size
            name = names.get(lesson) or teachers.get(batch) or store.examples.teacher(batch)
            names[lesson] = name or None
    ranked = sorted(lessons, key=lambda lesson: (-lessons[lesson], lesson))
    listed = tuple(Origin(lesson.hex(), names[lesson], lessons[lesson]) for lesson in ranked)
    return (Origin(None, None, unlisted), *listed) if unlisted > 0 else listed


def _batches(store: Store, space: str, label: str) -> tuple[Counter[bytes], int]:
    """Their sizes, and the number of examples that no roster accounts for."""
    sizes, unlisted = Counter[bytes](), 0
    for term in store.contributions.terms(space, label):
        roster = term.prototype().roster
        if term.source == Source.MERGED:
            sizes.update(roster)
            unlisted += 0 if roster else term.size
        elif term.source == Source.UNCOVERED:
            sizes |= Counter(roster)
        elif not sizes.pop(term.origin or b"", 0):
            unlisted -= term.size
    for spare in store.spares.of(space, [label]):
        sizes |= Counter(spare.roster)
        unlisted = unlisted if spare.roster else max(unlisted, spare.count - sizes.total())
    return sizes, unlisted
