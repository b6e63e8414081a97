"""From good pictures to examples of their class, and sketches for its reference."""

from collections.abc import Sequence

from edge_sdk.base.progress import Progress
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import Notice
from edge_sdk.home.holding import why_it_stays
from edge_sdk.home.inspection.sketching import GoodSketching, Seen
from edge_sdk.home.teaching import Reading, Subject, Teaching
from edge_sdk.images.loading import ImageInput, blaming
from edge_sdk.protocol.items.reference import SKETCH_PICTURES
from edge_sdk.protocol.merging.centres import unit
from edge_sdk.recognition.reference import SMALL_LESSON, heat_of, score_of

_NEARLY = 0.9
"""A picture that is taught by itself may have failed before the last correction, and may again."""


class GoodTeaching(Teaching):
    """It holds the patches of one sketch's pictures at a time."""

    def __init__(
        self, subject: Subject, sketching: GoodSketching, patch_encoder: Encoder, progress: Progress
    ) -> None:
        super().__init__(subject)
        self._sketching = sketching
        self._patch_encoder = patch_encoder
        self._progress = progress
        self._before = sketching.references.get(self._label, patch_encoder.info.space)
        self._held: list[tuple[str, Reading, Seen, float]] = []
        self._names: dict[str, str] = {}
        self._second_looks = SMALL_LESSON

    def take(self, name: str, image: ImageInput, reading: Reading) -> None:
        """A picture that is taught already gets a second look, in case it is still rejected."""
        is_known = self._is_known(reading)
        self._second_looks -= is_known
        if is_known and self._second_looks < 0:
            return super().take(name, image, reading)
        with blaming(image):
            seen = Seen.of(self._patch_encoder, reading.picture)
        super().take(name, image, reading)
        if (excess := self._excess(seen)) > 1 or not is_known:
            self._held.append((name, reading._replace(picture=seen.small), seen, excess))
        if len(self._held) >= SKETCH_PICTURES:
            self.flush()
            self._before = None  # So many are a sample, of which a stated share is to fail.
        return None

    def flush(self) -> None:
        super().flush()
        held, self._held, seen = self._held, [], dict[bytes, Seen]()
        cut = _NEARLY if len(held) <= SMALL_LESSON else 1
        with self._store.writing():
            for name, reading, one, excess in held:
                for id_ in set(self._examples_of(reading)[:1]) - seen.keys():
                    thumbnail = one.thumbnail.tobytes() if self._keeping.is_on else None
                    self._store.goods.add(id_, thumbnail, correction=excess > cut)
                    seen[id_], self._names[id_.hex()] = one, name
        odd = self._sketching.add(self._patch_encoder, seen, self._progress, are_new=True)
        if not self._call.hold:
            batch = self._first_batch()
            odd += self._sketching.rescore(self._label, batch.id if batch else None, self._progress)
        self._warnings += self._about([*map(bytes.hex, odd)])
        self._tell_new()

    def _tell_new(self) -> None:
        """A picture that the class had is no duplicate, if it is new to the reference."""
        older = {id_: name for id_, name in self._names.items() if id_ not in self._ids}
        self._ids += older
        self._skipped = [one for one in self._skipped if one.source not in older.values()]
        self._names = {}

    def _about(self, odd: Sequence[str]) -> list[Notice]:
        with self._store.reading():
            taught = self._store.examples.listing(self._label) if odd else []
        names = {one.id: one.source or f"Example {one.id}" for one in taught} | self._names
        return [
            Notice(
                "odd-good",
                f"{names.get(id_, id_)} is unlike the other good pictures of '{self._label}'.",
                f"If it is damaged, forget example {id_}, or such damage will pass.",
                example=id_,
            )
            for id_ in odd
        ]

    def _examples_of(self, reading: Reading) -> list[bytes]:
        twins = self._store.examples.twins(reading.pixel_hash, reading.file_hash)
        fitting = (twin for twin in twins if twin.fits(self._label, self._variant))
        return [one.id for one in fitting if not why_it_stays(self._store, one.batch, self._call)]

    def _is_known(self, reading: Reading) -> bool:
        space = self._patch_encoder.info.space
        with self._store.reading():
            return any(
                self._store.goods.is_sketched(id_, space) for id_ in self._examples_of(reading)
            )

    def _excess(self, seen: Seen) -> float:
        """Its score before this lesson, in thresholds."""
        if not self._before:
            return 0
        reference = self._before.reference
        heat = heat_of(unit(seen.good.upright), reference.centres, reference.level)
        return score_of(heat) / self._before.info().threshold
