"""From pictures with boxes to stored frames, their sketches, and an example for each box."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from edge_sdk.base.progress import Progress
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import ImageError
from edge_sdk.home.answering.snapshots import Briefing
from edge_sdk.home.finding.frames import DECODED_SIDE, crop_of, squared, tiles_needed
from edge_sdk.home.finding.sketching import Sketch, add_frame
from edge_sdk.home.holding import why_it_stays
from edge_sdk.home.keeping import Keeping
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.teaching import (
    LEARNING,
    Reading,
    Subject,
    Teaching,
    hash_pixels,
    name_of,
    nothing_usable,
)
from edge_sdk.images.boxes.boxed import Boxed, DataSet, inside
from edge_sdk.images.loading import Scaled, blaming, skipping
from edge_sdk.images.views import Picture
from edge_sdk.protocol.items.contribution import lesson_of
from edge_sdk.protocol.items.finder import BATCH_FRAMES
from edge_sdk.recognition.finder import Tally, rarities_of
from edge_sdk.results import LearnedFrames, Skipped
from edge_sdk.store.frames import Share, Shot
from edge_sdk.store.lessons import Call


class FrameTeaching:
    """One call of `learn_boxes`. It holds one frame's pixels, and one batch's sums, at a time."""

    def __init__(
        self,
        ledger: Ledger,
        before: Briefing,
        changing: Callable[[], AbstractContextManager[None]],
        patch_encoder: Encoder,
        tiles: int | None,
        call: Call,
    ) -> None:
        self._call = call
        self._ledger = ledger
        self._store = ledger.store
        self._before = before
        self._changing = changing
        self._patch_encoder = patch_encoder
        self._given_tiles = tiles
        self._tiles = tiles or 1
        self._keeping = Keeping(ledger.store)
        self._classes: dict[str, Teaching] = {}
        self._shots: list[Shot] = []
        self._tally = self._new_tally()
        self._ids: list[str] = []
        self._skipped: list[Skipped] = []

    def run(self, data: DataSet, progress: Progress) -> LearnedFrames:
        self._skipped += data.skipped
        for done, frame in enumerate(data.frames, 1):
            name = name_of(frame.image, done)
            try:
                self._take(name, frame)
            except ImageError as error:
                self._skipped.append(skipping(name, error))
            if len(self._shots) >= BATCH_FRAMES:
                self._flush()
            progress(LEARNING, done, len(data.frames))
        self._flush()
        if not (self._ids or any(one.duplicate for one in self._skipped)):
            raise nothing_usable("No frame could be learned", self._skipped)
        classes = tuple(self._classes[label].outcome() for label in sorted(self._classes))
        notices = tuple(filter(None, [*data.warnings, self._keeping.warning]))
        with self._store.reading():
            batch = self._store.frames.batch_of(self._first) if self._first else None
        lesson = lesson_of(batch).hex() if batch else None
        return LearnedFrames(tuple(self._ids), classes, tuple(self._skipped), notices, lesson)

    @property
    def _first(self) -> bytes | None:
        return bytes.fromhex(self._ids[0]) if self._ids else None

    def _take(self, name: str, frame: Boxed) -> None:
        picture, size = Scaled.open(frame.image, DECODED_SIDE)
        with blaming(frame.image):
            pixel_hash, boxes = hash_pixels(picture), list(self._usable(name, frame, size))
            if frame.boxes and not boxes:  # As background, it would teach the opposite.
                raise ImageError("none of its boxes can be used.")
        if why := self._why_it_stays(pixel_hash):
            self._skipped.append(Skipped(name, f"this frame is taught already {why}"))
            return
        if boxes and not self._given_tiles:  # A frame without any goes by the one before.
            self._tiles = tiles_needed(self._patch_encoder.info, picture, [b for _, b in boxes])
        if self._tiles > 1 and picture.size != size:
            picture, _ = Scaled.open(frame.image, DECODED_SIDE * self._tiles)
        if any(one.pixel_hash == pixel_hash for one in self._shots):
            self._flush()
        is_file = isinstance(frame.image, str | os.PathLike)
        source = str(Path(name).absolute()) if is_file else None
        crops = [
            (self._teach(label, picture, box, name, source), box, rarity)
            for (label, box), rarity in zip(boxes, rarities_of([b[0] for b in boxes]), strict=True)
        ]
        shot = Shot(pixel_hash, sorted(set(crops)), self._tiles, source)
        if self._is_known(shot):
            self._skipped.append(
                Skipped(name, "the finder has this frame already.", duplicate=True)
            )
            return
        with blaming(frame.image):
            kept = self._keeping.keep(picture, shot.tiles)
            add_frame(self._tally, self._patch_encoder, picture, shot)
        self._shots.append(shot._replace(picture=kept))

    def _usable(
        self, name: str, frame: Boxed, size: tuple[int, int]
    ) -> Iterator[tuple[str, Share]]:
        for label, box in frame.boxes:
            if clipped := inside(box, size):
                x, y, width, height = clipped
                yield label, (x / size[0], y / size[1], width / size[0], height / size[1])
            else:
                reason = f"a box of '{label}' has no area in its {size[0]} x {size[1]} pixels."
                self._skipped.append(Skipped(name, reason))

    def _teach(
        self, label: str, frame: Picture, box: Share, name: str, source: str | None
    ) -> bytes:
        """Gives the crop's pixel hash."""
        if label not in self._classes:
            subject = Subject(self._ledger, self._before, nullcontext, self._call, label)
            self._classes[label] = Teaching(subject, self._keeping)
        crop = squared(crop_of(frame, box))
        reading = Reading(crop, hash_pixels(crop), None, source)
        self._classes[label].take(f"a box in {name}", crop, reading)
        return reading.pixel_hash

    def _why_it_stays(self, pixel_hash: bytes) -> str | None:
        with self._store.reading():
            batches = map(self._store.frames.batch_of, self._store.frames.twins(pixel_hash))
            reasons = (why_it_stays(self._store, one, self._call) for one in batches if one)
            return next(filter(None, reasons), None)

    def _is_known(self, shot: Shot) -> bool:
        frames, space = self._store.frames, self._patch_encoder.info.space
        # A picture that the cap has no room for is no reason to learn the frame again.
        keeps = self._keeping.is_on and not self._keeping.warning
        with self._store.reading():
            return any(
                (held := frames.get(id_))
                and held[:3] == shot[:3]
                and frames.is_complete(id_, space, with_picture=keeps)
                for id_ in frames.twins(shot.pixel_hash)
            )

    def _flush(self) -> None:
        finder = self._tally.solve() if self._shots else None
        with self._changing(), self._store.writing():
            for teaching in self._classes.values():
                teaching.flush()
            if finder:
                ids = self._ledger.add_frames(self._shots, self._first, self._call)
                Sketch(ids, finder).store(self._ledger)
                self._ids += map(bytes.hex, ids)
        self._shots, self._tally = [], self._new_tally()

    def _new_tally(self) -> Tally:
        return Tally(self._patch_encoder.info.space, self._patch_encoder.info.dimensions)
