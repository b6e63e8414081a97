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
        self._seen: tuple[object, dict[str, Finder]] = None, {}
        self._generation: int | None = None

    def by_space(self, generation: int | None = None) -> dict[str, Finder]:
        """With the `generation` of the last call, this does not even look."""
        if generation is None or generation != self._generation:
            store = self._store
            with store.reading():
                result = store.results.get(FINDERS.name)
                merged = read_result(result) if result else []
                live = [(one, [*filter(self._counts, members)]) for one, members in merged]
                version = store.sketches(FINDERS).digests(), result, [some for _, some in live]
                if version != self._seen[0]:
                    self._seen = version, self._merge(live)
            self._generation = generation
        return self._seen[1]

    def _counts(self, member: Basis) -> bool:
        return not member.is_withdrawn(self._store.edits.of_batch(member.batch))

    def _merge(self, fleets: list[tuple[Finder, list[Basis]]]) -> dict[str, Finder]:
        held = assemble(map(Piece.decode, self._store.sketches(FINDERS).held()))
        parts = {key: list(group.values()) for key, group in held.items()}
        for finder, members in fleets:
            own = held.get(key := (finder.space, finder.inputs), {})
            batches = {member.batch for member in members}
            # If all of it came from here, the sketches are the better account, and never stale.
            if batches - {basis.batch for basis in own}:
                parts[key] = [finder, *(own[basis] for basis in own if basis.batch not in batches)]
        by_size = sorted(parts.values(), key=lambda group: sum(one.frames for one in group))
        return {group[0].space: merge_finders(group, for_merging=False) for group in by_size}
