"""Gets a device what a call needs: its encoder, fresh vectors, a finder or a reference."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from edge_sdk.base.arrays import Floats
from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.device.arguments import check_vector
from edge_sdk.device.parts import Parts
from edge_sdk.device.status import left_behind, silence_warning
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, ImageError, Notice, SyncError
from edge_sdk.home.answering.policy import Question
from edge_sdk.home.answering.snapshots import Briefing, Snapshot
from edge_sdk.home.spaces import switching
from edge_sdk.home.spaces.reembedding import catch_up
from edge_sdk.images.views import Picture
from edge_sdk.protocol.items.finder import Finder
from edge_sdk.results import Prediction

if TYPE_CHECKING:
    from edge_sdk.home.inspection.recalling import Standard

_BRIEF_PATIENCE_S = 3.0
_Held = TypeVar("_Held")


class Readiness:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._store = parts.ledger.store

    def generation(self) -> int:
        """A number that grows whenever the device might answer otherwise."""
        with self._parts.reader.reading():
            return self._parts.reader.state.get().generation

    def for_teaching(self, progress: Progress) -> Briefing:
        self.renew(self.space(), progress)
        return self.obtain(self._parts.snapshots.briefing, progress)

    def space(self) -> str | None:
        with self._store.reading():
            return self._store.state.get().space

    def joined(self) -> bool:
        return self._parts.encoders.home.membership.exists()

    def silence(self) -> Notice | None:
        with self._parts.reader.reading():
            return silence_warning(self._parts.encoders.home, self._parts.reader.state.get())

    def renew(self, space: str | None, progress: Progress = no_progress) -> bool:
        """Give outdated vectors a few seconds, once. True if any may have changed."""
        if begun := self._parts.renewal.begin(space):
            self._parts.renewal.wait(progress=progress)
        return begun

    def snapshot(self, progress: Progress = no_progress) -> Snapshot:
        snapshot = self.obtain(self._parts.snapshots.current, progress)
        if self.renew(snapshot.encoder.info.space, progress):
            return self.obtain(self._parts.snapshots.current, progress)
        return snapshot

    def answer(
        self, snapshot: Snapshot, vector: Floats, question: Question, view: Hashable = None
    ) -> Prediction:
        """An answer for a caller, which counts in the running figures."""
        said = snapshot.answer(vector, question)
        self._parts.figures.note(snapshot, vector, said, view)
        if not (question.explain and said.candidates):
            return said
        from edge_sdk.home.answering.origins import origins_of

        best = said.candidates[0].label
        return replace(said, lessons=origins_of(self._parts.reader, snapshot.recall.space, best))

    def classify(self, vector: Floats, question: Question, view: Hashable = None) -> Prediction:
        """As `answer`, for a vector that may be from an encoder of before."""
        snapshot = self.snapshot()
        vector = check_vector(vector, snapshot.encoder.info.dimensions)
        return self.answer(snapshot, vector, question, view)

    def fresh_snapshot(self) -> Snapshot:
        """Its classifier was built afresh, so its memory is tidy."""
        return self._parts.snapshots.built_afresh(self.snapshot())

    def obtain(self, get: Callable[[], _Held | None], progress: Progress = no_progress) -> _Held:
        """If the home has no encoder yet, get it the fleet's, or else the default one."""
        self._parts.default.settle()
        if held := get():
            return held
        if self.joined():
            with suppress(SyncError):
                self._sync_briefly(progress)
        if get() is None:
            switching.install_default(
                self._store, self._parts.encoders, self._parts.default, progress
            )
        if not (held := get()):
            raise EncoderError("The home's space changed while it got its encoder. Try again.")
        return held

    def for_finding(self, progress: Progress = no_progress) -> tuple[Finder, Encoder, Snapshot]:
        """The finder comes first, so that a device without one downloads nothing."""
        finding = self._parts.finding
        if not (finder := finding.current(self.generation())):
            sync = partial(self._sync_briefly, progress) if self.joined() else None
            finder = finding.obtain(sync, progress)
        return finder, finding.patch_encoder.get(progress), self.snapshot(progress)

    def end_lesson(self, before: Briefing, progress: Progress) -> tuple[Notice, ...]:
        after = (
            self._parts.snapshots.briefing() if self.space() != before.encoder.info.space else None
        )
        if after:  # A roll-out has changed the encoder in mid-lesson.
            with self._parts.snapshots.changing():
                catch_up(self._parts.ledger, after.encoder, progress)
        self._parts.sync_service.wake()
        return tuple(filter(None, [left_behind(self._store)])) if after else ()

    def resketch(self, progress: Progress = no_progress) -> None:
        """Sketch again what a withdrawal, a power cut or a new patch encoder has left without."""
        with self._store.reading():
            has_frames, has_goods = self._store.frames.total(), self._store.goods.any()
        if has_frames:
            self._parts.finding.sketching.catch_up(progress)
        if has_goods:
            self._parts.inspecting.sketching.catch_up(progress)

    def try_to_resketch(self, progress: Progress = no_progress) -> None:
        """For a call that must not depend on the patch encoder. The next one tries again."""
        with suppress(EncoderError):
            self.resketch(progress)

    def recognise(self, picture: Picture) -> str | None:
        snapshot = self.snapshot()
        try:
            return self.answer(snapshot, snapshot.encoder.embed_picture(picture), Question()).label
        except ImageError:  # Some encoders have no vector for a black picture.
            return None

    def for_inspecting(self, label: str) -> "Standard | None":
        sync = partial(self._sync_briefly, no_progress) if self.joined() else None
        return self._parts.inspecting.obtain(label, sync)

    def _sync_briefly(self, progress: Progress) -> None:
        self._parts.sync_service.sync(
            timeout_s=math.inf, patience_s=_BRIEF_PATIENCE_S, progress=progress
        )
