"""What `Device.inspect` and lessons of good items need. It loads at their first call."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from edge_sdk.base.checks import check_number, wrong
from edge_sdk.base.progress import Progress
from edge_sdk.errors import InputError, Notice, StorageError, SyncError
from edge_sdk.home.inspection.judging import judge
from edge_sdk.home.inspection.recalling import References, Standard
from edge_sdk.home.inspection.sketching import GoodSketching
from edge_sdk.home.knowledge import list_classes
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces.patch_encoder import PatchEncoder
from edge_sdk.images.loading import ImageInput, Region, Scaled
from edge_sdk.protocol.items.index import part_name, read_index
from edge_sdk.protocol.items.reference import MAX_SCORE, REFERENCES, read_result
from edge_sdk.protocol.merging.catalogue import Entry
from edge_sdk.results import Inspection, Learned, ReferenceInfo
from edge_sdk.store import Store
from edge_sdk.store.goods import Calibration

if TYPE_CHECKING:
    from edge_sdk.home.teaching import Subject

LEAST_FALSE_REJECTS, MOST_FALSE_REJECTS = 0.0001, 0.5
_REST_AFTER_FAILURE_S = 60.0


class Inspecting:
    def __init__(self, ledger: Ledger, reader: Store, patch_encoder: PatchEncoder) -> None:
        self._store = ledger.store
        self._reader = reader
        self._references = References(reader)
        self._patch_encoder = patch_encoder
        self._asked = set[str]()
        self._failed_at = -math.inf
        self.sketching = GoodSketching(ledger, patch_encoder)

    def learn(
        self,
        subject: "Subject",
        images: ImageInput | Iterable[ImageInput],
        region: Region | None,
        progress: Progress,
    ) -> Learned:
        from edge_sdk.home.inspection.teaching import GoodTeaching

        label, encoder = subject.label, self._patch_encoder.get(progress)
        self.sketching.catch_up(progress)
        self._drop_stale_threshold(label, encoder.info.space)
        learned = GoodTeaching(subject, self.sketching, encoder, progress).run(
            images, region, progress
        )
        self.want([label])
        standard = self.sketching.references.get(label, encoder.info.space)
        too_few = standard.info().warning if standard else None
        return replace(learned, warnings=(*learned.warnings, *filter(None, [too_few])))

    def _drop_stale_threshold(self, label: str, space: str) -> None:
        """One that was chosen for a reference that is gone says nothing of the next."""
        if not self.sketching.references.get(label, space):
            with self._store.writing():
                if self._store.goods.calibration(label).threshold:
                    self._store.goods.delete_calibration(label)

    def judge(
        self,
        scaled: Scaled,
        region: Region | None,
        label: str,
        standard: Standard | None,
        threshold: float | None,
        false_rejects: float | None,
    ) -> Inspection:
        with self._reader.reading():
            about = vars(self._reader.catalogue.get(label, Entry()))
        if not standard:
            warning = self.absence(label)
            return Inspection(label, "unknown", reason="no-reference", warning=warning, **about)
        by = standard.info(false_rejects=false_rejects)
        if threshold is not None:
            by = replace(by, threshold=threshold, false_rejects=None, warning=None)
        encoder = self._patch_encoder.get()
        return replace(judge(scaled, region, encoder, standard.reference, by), **about)

    def current(self, label: str) -> Standard | None:
        with self._reader.reading():
            generation = self._reader.state.get().generation
        return self._references.get(label, self._patch_encoder.space(), generation)

    def obtain(self, label: str, sync: Callable[[], object] | None) -> Standard | None:
        """Have syncs bring the fleet's from now on, and wait for one if this is the first time."""
        if label not in self._asked:
            is_new = self.want([label])
            self.sketching.catch_up()
            is_rested = time.monotonic() - self._failed_at > _REST_AFTER_FAILURE_S
            if sync and is_rested and (is_new or not self.current(label)):
                try:
                    sync()
                except SyncError:
                    self._failed_at = time.monotonic()
            self._asked.add(label)
        return self.current(label)

    def want(self, labels: Collection[str]) -> bool:
        """True if any of them was not wanted before."""
        results, names = self._store.results, [part_name(REFERENCES.name, one) for one in labels]
        with self._store.reading():
            new = [name for name in names if not results.is_wanted(name)]
        if new:
            with suppress(StorageError), self._store.writing():  # A read-only home still inspects.
                for name in new:
                    results.want(name)
        return bool(new)

    def fetch(
        self, labels: Collection[str] | None, sync: Callable[[], object], progress: Progress
    ) -> None:
        if labels is None:
            with self._store.writing():
                self._store.results.want(REFERENCES.name)
            sync()
            with self._store.reading():
                labels = (
                    read_index(index) if (index := self._store.results.get(REFERENCES.name)) else ()
                )
        self.want(labels)
        sync()
        for label in labels:
            self.require(label)
        self._patch_encoder.get(progress)

    def require(self, label: str) -> Standard:
        if standard := self.current(label):
            return standard
        raise InputError(self.absence(label))

    def absence(self, label: str) -> Notice:
        """Why there is no reference. Raises `InputError` if there is not even such a class."""
        if all(one.label != label for one in list_classes(self._store)):
            raise InputError(f"There is no class '{label}'. `edge-sdk classes` lists them.")
        with self._store.reading():
            fetched = self._store.results.get(part_name(REFERENCES.name, label))
        space = self._patch_encoder.space()
        if fetched and any(one.reference.space == space for one in read_result(fetched)):
            cause = f"The fleet's reference of '{label}' holds a picture that has been withdrawn."
            return Notice("stale-reference", cause, "The next sync replaces it.")
        cause = f"'{label}' has no reference for patch encoder {space}."
        advice = "Teach it with `learn(..., good=True)`, here or on a device of its fleet."
        return Notice("no-reference", cause, advice, label=label)

    def listing(self) -> list[ReferenceInfo]:
        with self._store.reading():
            fetched = self._store.results.parts(REFERENCES.name)
            labels = self._store.sketches(REFERENCES).labels() | fetched.keys()
        return [one.info() for one in map(self.current, sorted(labels)) if one]

    def calibrate(self, label: str, threshold: float | None, false_rejects: float | None) -> None:
        space = self._patch_encoder.space()
        with self._store.writing():
            self._store.goods.calibrate(label, Calibration(false_rejects, threshold, space))
            self._store.state.touch()


def check_cut(threshold: float | None, false_rejects: float | None) -> tuple[float | None, ...]:
    """Gives them as plain numbers."""
    check_number("threshold", threshold)
    check_number("false_rejects", false_rejects)
    if threshold is not None and false_rejects is not None:
        raise InputError("Give a threshold or a rate of false rejects, but not both.")
    if threshold is not None and not 0 < threshold <= MAX_SCORE:
        raise wrong("threshold", f"above 0 and up to {MAX_SCORE:g}", threshold)
    if false_rejects is not None and not LEAST_FALSE_REJECTS <= false_rejects <= MOST_FALSE_REJECTS:
        wanted = f"a share from {LEAST_FALSE_REJECTS:g} to {MOST_FALSE_REJECTS:g}"
        raise wrong("false_rejects", wanted, false_rejects)
    return tuple(one and float(one) for one in (threshold, false_rejects))
