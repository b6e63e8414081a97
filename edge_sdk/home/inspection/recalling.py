"""The reference that a home goes by for a class, and its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edge_sdk.errors import Notice
from edge_sdk.protocol.items.index import part_name
from edge_sdk.protocol.items.reference import (
    REFERENCES,
    Member,
    Merged,
    Piece,
    Reference,
    Sketches,
    assemble,
    merge_references,
    read_result,
)
from edge_sdk.recognition.reference import DEFAULT_FALSE_REJECTS, pictures_for, threshold_of
from edge_sdk.results import ReferenceInfo
from edge_sdk.store import Store
from edge_sdk.store.goods import Calibration

_CLASSES_HELD = 32


@dataclass(frozen=True)
class Standard:
    """All that a verdict on one class rests on."""

    label: str
    reference: Reference
    own: Reference | None
    """Of the pictures that this device was taught, whose scores show its camera and its light."""
    sketches: Sketches
    """Those that make up `own`, if they were asked for."""
    calibration: Calibration

    def info(self, *, false_rejects: float | None = None) -> ReferenceInfo:
        """A rate that is given goes before what is stored."""
        merged, own, stored = self.reference, self.own, self.calibration
        about = self.label, merged.pictures, own.pictures if own else 0
        if false_rejects is None and stored.threshold and stored.space == merged.space:
            return ReferenceInfo(*about, stored.threshold, None, None)
        rate = false_rejects or stored.false_rejects or DEFAULT_FALSE_REJECTS
        threshold, scored = threshold_of(merged, rate), merged.scored
        if own and own.scored:
            here = threshold_of(replace(merged, scores=own.scores), rate, own.scored)
            threshold = here if own.scored >= pictures_for(rate) else max(here, threshold)
        supported = max(rate, 1 / (max(scored, 1) + 1))
        return ReferenceInfo(*about, threshold, supported, self._too_few(rate, supported))

    def _too_few(self, rate: float, supported: float) -> Notice | None:
        pictures, scored = self.reference.pictures, self.reference.scored
        if (more := pictures_for(rate) - scored) <= 0:
            return None
        alike = f", or {max(scored, 1):,} without near-identical ones" * (pictures > scored + 1)
        cause = (
            f"'{self.label}' has {pictures:,} good picture{'s' * (pictures > 1)}{alike}. That "
            f"supports {100 * supported:.3g}% false rejects, not {100 * rate:.3g}%."
        )
        return Notice("few-pictures", cause, f"Teach {more:,} more, each of another item.")


class _Recalled(NamedTuple):
    generation: int | None
    version: object
    standard: Standard | None


class References:
    """Merges again only when a class's sketches, the fleet's result or the edits have changed."""

    def __init__(self, store: Store, *, for_teaching: bool = False) -> None:
        """Only `for_teaching` are the single sketches held on to."""
        self._store = store
        self._for_teaching = for_teaching
        self._last: dict[tuple[str, str], _Recalled] = {}

    def get(self, label: str, space: str, generation: int | None = None) -> Standard | None:
        """With the `generation` of the last call, this does not even look."""
        last = self._last.get((label, space))
        if not last or generation is None or generation != last.generation:
            last = self._recall(label, space, generation, last)
            others = [one for one in self._last.items() if one[0] != (label, space)]
            others = [] if self._for_teaching else others[1 - _CLASSES_HELD :]
            self._last = dict([*others, ((label, space), last)])
        return last.standard

    def _recall(
        self, label: str, space: str, generation: int | None, last: _Recalled | None
    ) -> _Recalled:
        store, sketches = self._store, self._store.sketches(REFERENCES)
        with store.reading():
            held, calibration = sketches.of_class(label), store.goods.calibration(label)
            result = store.results.get(part_name(REFERENCES.name, label))
            fleets = read_result(result) if result else []
            fleet = next((one for one in fleets if one.reference.space == space), None)
            members = fleet.members if fleet else ()
            live, sent = [*filter(self._counts, members)], [*filter(self._is_own, members)]
            if last and last.version == (version := (held, result, live, sent)):
                known = last.standard and replace(last.standard, calibration=calibration)
                return _Recalled(generation, version, known)
            bodies = {sketches.body(item): is_own for item, is_own in held.items()}
        # Outside the transaction, which predictions would wait for.
        pieces = [(Piece.decode(body), is_own) for body, is_own in bodies.items()]
        groups = assemble(piece for piece, _ in pieces)
        here = next((group for (at, _), group in groups.items() if at == space), {})
        mine = {piece.basis for piece, is_own in pieces if is_own}
        own = {member: one for member, one in here.items() if member.basis in mine}
        parts, standard = _parts(here, fleet, live, sent), None
        if parts:
            merged, taught = merge_references(parts), list(own.values())
            local = merged if parts == taught else merge_references(taught) if own else None
            merged = replace(merged, sharpness=(local or merged).sharpness)
            standard = Standard(
                label, merged, local, own if self._for_teaching else {}, calibration
            )
        return _Recalled(generation, (held, result, live, sent), standard)

    def _counts(self, member: Member) -> bool:
        return member.basis.counts(self._store.edits.of_batch(member.basis.batch))

    def _is_own(self, member: Member) -> bool:
        """Whether it was taught here, be it forgotten since."""
        examples, (batch, (first, *_)) = self._store.examples, member.basis
        return examples.teacher(batch) != "" and (
            examples.batch_of(first) is not None or not self._counts(member)
        )


def _parts(
    here: Sketches, fleet: Merged | None, live: Sequence[Member], sent: Sequence[Member]
) -> list[Reference]:
    """The fleet's reference with the sketches that it lacks, or else the sketches alone.

    Those are better if it holds nothing else, or holds a picture that was forgotten here.
    """
    tags, batches = {member.tag for member in here}, {member.basis.batch for member in here}
    is_stale = any(member.tag not in tags for member in sent)
    if not fleet or is_stale or all(member.basis.batch in batches for member in live):
        return list(here.values())
    merged, width = {member.tag for member in fleet.members}, fleet.reference.centres.shape[1]
    rest = [one for member, one in here.items() if member.tag not in merged]
    return [fleet.reference, *(one for one in rest if one.centres.shape[1] == width)]
