"""The finder that a home goes by: the fleet's, with whatever sketches that lacks."""

from edge_sdk.protocol.items.finder import (
    FINDERS,
    Finder,
    Piece,
    assemble,
    merge_finders,
    read_result,
)
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.store import Store


class Finders:
    """Merges again only when the sketches, the fleet's result or the edits have changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: tuple[int | None, object, dict[str, Finder]] = None, None, {}

    def by_space(self, generation: int | None = None) -> dict[str, Finder]:
        """With the `generation` of the last call, this does not even look."""
        seen_at, seen, finders = self._last
        if generation is None or generation != seen_at:
            store = self._store
            with store.reading():
                result, sketches = store.results.get(FINDERS.name), store.sketches(FINDERS)
                merged = read_result(result) if result else []
                live = [(one, [*filter(self._counts, members)]) for one, members in merged]
                version = sketches.digests(), result, [members for _, members in live]
                bodies = list(sketches.counting()) if version != seen else None
            if bodies is not None:  # Outside the transaction, which predictions would wait for.
                finders = _merge(bodies, live)
            self._last = generation, version, finders
        return finders

    def _counts(self, member: Basis) -> bool:
        return member.counts(self._store.edits.of_batch(member.batch))


def _merge(bodies: list[bytes], fleets: list[tuple[Finder, list[Basis]]]) -> dict[str, Finder]:
    held = assemble(map(Piece.decode, bodies))
    parts = {key: list(group.values()) for key, group in held.items()}
    for finder, members in fleets:
        own = held.get(key := (finder.space, finder.inputs), {})
        batches = {member.batch for member in members}
        # If all of it came from here, the sketches are the better account, and never stale.
        if batches - {basis.batch for basis in own}:
            parts[key] = [finder, *(own[basis] for basis in own if basis.batch not in batches)]
    by_size = sorted(parts.values(), key=lambda group: sum(one.frames for one in group))
    return {group[0].space: merge_finders(group, for_merging=False) for group in by_size}
