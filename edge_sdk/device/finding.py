"""What `Device.learn_boxes` and `find` need beside the classifier. It loads at their first call."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edge_sdk.base.checks import check_number, check_path, wrong
from edge_sdk.base.progress import Progress
from edge_sdk.errors import InputError, Notice, StorageError, SyncError
from edge_sdk.home.finding.recalling import Finders
from edge_sdk.home.finding.sketching import Sketching
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces.patch_encoder import PatchEncoder
from edge_sdk.images.boxes.boxed import Boxed, DataSet, check_boxes
from edge_sdk.images.formats import SUFFIXES
from edge_sdk.images.loading import ImageInput
from edge_sdk.protocol.items.finder import FINDERS, MAX_TILES, Finder
from edge_sdk.recognition.finder import DEFAULT_CONFIDENCE
from edge_sdk.store import Store

LEAST_CONFIDENCE = 0.05


class Finding:
    def __init__(self, ledger: Ledger, reader: Store, patch_encoder: PatchEncoder) -> None:
        self._store = ledger.store
        self._finders = Finders(reader)
        self._has_asked = False
        self.patch_encoder = patch_encoder
        self.sketching = Sketching(ledger, self.patch_encoder)

    def current(self, generation: int) -> Finder | None:
        """None if there is none, or if `obtain` has yet to be called."""
        finders = self._finders.by_space(generation) if self._has_asked else {}
        return finders.get(self.patch_encoder.space()) if finders else None

    def obtain(self, sync: Callable[[], object] | None, progress: Progress) -> Finder:
        """Have syncs bring the fleet's from now on, and wait for one if this is the first time."""
        results, failure = self._store.results, ""
        with self._store.reading():
            is_new = not results.is_wanted(FINDERS.name)
        if is_new:
            self.want()
        self.sketching.catch_up(progress)
        space, first, self._has_asked = self.patch_encoder.space(), not self._has_asked, True
        if sync and first and (is_new or space not in self._finders.by_space()):
            try:
                sync()
            except SyncError as error:
                failure = f" The fleet may have one, but: {error}"
        if finder := (finders := self._finders.by_space()).get(space):
            return finder
        if finders:
            cause = f"The finder is for patch encoder {min(finders)}, and this device has {space}."
            raise InputError(Notice("patch-encoder", cause, "Give it to `switch_patch_encoder`."))
        advice = "Teach one a few frames with `learn_boxes`, here or on a device of its fleet."
        raise InputError(Notice("no-finder", f"This device has no finder.{failure}", advice))

    def want(self) -> None:
        with suppress(StorageError), self._store.writing():  # A read-only home still finds.
            self._store.results.want(FINDERS.name)


def frames_to_teach(image: ImageInput, boxes: object) -> DataSet:
    if boxes is not None:
        return DataSet([Boxed(image, check_boxes(boxes))])
    if not isinstance(image, str | os.PathLike) or Path(image).suffix.lower() in SUFFIXES:
        cause = "A picture is no data set, and needs its boxes."
        raise InputError(Notice("no-boxes", cause, "An empty list teaches it as background."))
    from edge_sdk.images.boxes.data_sets import read_data_set  # YAML and XML are slow to import.

    return read_data_set(check_path("image", image), "teaching")


def check_tiles(tiles: object) -> None:
    if tiles is not None and not (type(tiles) is int and 1 <= tiles <= MAX_TILES):
        raise wrong("tiles", f"a whole number, 1 to {MAX_TILES}", tiles)


def check_confidence(confidence: float | None) -> float:
    check_number("min_confidence", confidence)
    if confidence is not None and not LEAST_CONFIDENCE <= confidence <= 1:
        raise wrong("min_confidence", f"a number from {LEAST_CONFIDENCE} to 1", confidence)
    return DEFAULT_CONFIDENCE if confidence is None else confidence
