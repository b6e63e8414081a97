"""Keeps a sketch of each batch of frames, in the patch encoder's space."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.encoder.patches import Tiling
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, ImageError
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces.patch_encoder import PatchEncoder
from edge_sdk.images.loading import open_picture
from edge_sdk.images.views import Picture
from edge_sdk.protocol.items.finder import FINDERS, Finder, sketch
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.recognition.finder import Tally
from edge_sdk.store.frames import Shot

_TASK = "Teaching the finder again"


class Sketch(NamedTuple):
    ids: Sequence[bytes]
    finder: Finder

    def store(self, ledger: Ledger) -> None:
        """Unless one of its frames has gone meanwhile."""
        frames = ledger.store.frames
        with ledger.store.writing():
            if all(batches := list(map(frames.batch_of, self.ids))):
                basis = Basis(batches[0] or b"", tuple(self.ids))
                for body in sketch(self.finder, basis, ledger.store.lessons.signature(basis.batch)):
                    ledger.add_sketch(FINDERS, body)
                frames.mark_sketched(self.ids, self.finder.space)


def add_frame(tally: Tally, encoder: Encoder, picture: Picture, shot: Shot) -> None:
    patches = Tiling(encoder.info, picture.size, shot.tiles).embed(encoder, picture)
    tally.add(patches, np.array([(*box, rarity) for _, box, rarity in shot.boxes]), shot.tiles)


class Sketching:
    def __init__(self, ledger: Ledger, patch_encoder: PatchEncoder) -> None:
        self._ledger = ledger
        self._store = ledger.store
        self._patch_encoder = patch_encoder

    def catch_up(self, progress: Progress = no_progress) -> None:
        """After frames were replaced, or the patch encoder. A home without frames pays nothing."""
        with self._store.reading():
            frames = self._store.frames
            batches = frames.unsketched(self._patch_encoder.space()) if frames.total() else []
        for batch in batches:
            if again := self.of_the_rest(batch, (), progress):
                again.store(self._ledger)

    def forget(self, id_: bytes, batch: bytes) -> None:
        """The rest is sketched first, so that the fleet is never without it."""
        again = None
        with suppress(EncoderError):  # Forgetting must not depend on it. `catch_up` tries again.
            again = self.of_the_rest(batch, [id_], no_progress)
        with self._store.writing():
            self._ledger.forget_frames([id_])
            if again:
                again.store(self._ledger)

    def of_the_rest(
        self, batch: bytes, gone: Collection[bytes], progress: Progress
    ) -> Sketch | None:
        """From the kept pictures of a batch's other frames."""
        with self._store.reading():
            frames = self._store.frames
            shots = {id_: frames.get(id_) for id_ in frames.keys(batch) if id_ not in gone}
        kept = {id_: shot for id_, shot in shots.items() if shot and shot.picture}
        if not kept:
            return None
        encoder, ids = self._patch_encoder.get(progress), []
        tally = Tally(encoder.info.space, encoder.info.dimensions)
        for done, (id_, shot) in enumerate(kept.items(), 1):
            try:
                add_frame(tally, encoder, open_picture(shot.picture or b""), shot)
                ids.append(id_)
            except ImageError:  # Or it would be tried for ever.
                with self._store.writing():
                    frames.delete_pictures(id_)
            progress(_TASK, done, len(kept))
        return Sketch(ids, tally.solve()) if ids else None
