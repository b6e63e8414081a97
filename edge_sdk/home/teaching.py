"""From whatever the caller hands to `learn`, to stored examples."""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from edge_sdk.base.files import sha256_of
from edge_sdk.base.progress import Progress
from edge_sdk.errors import ImageError, InputError, Notice
from edge_sdk.home.answering.snapshots import Briefing
from edge_sdk.home.holding import standstills, why_it_stays
from edge_sdk.home.keeping import Keeping
from edge_sdk.home.ledger import Ledger
from edge_sdk.images.listing import find_images
from edge_sdk.images.loading import ImageInput, Region, blaming, skipping
from edge_sdk.images.views import Picture, is_large, pixel_bytes
from edge_sdk.protocol.items.contribution import Batch
from edge_sdk.recognition.spelling import spelling_warnings
from edge_sdk.results import Learned, Skipped
from edge_sdk.store.examples import Lesson
from edge_sdk.store.lessons import Call

LEARNING = "Learning"
"""The task under which a lesson reports its progress."""
GROUP = 256
"""Images stored in one transaction. This bounds the memory, and what a power cut undoes."""
_REASONS_SHOWN = 10
_JPEG = (".jpg", ".jpeg")
_DUPLICATE = "the class has this image already."


class Reading(NamedTuple):
    picture: Picture
    pixel_hash: bytes
    file_hash: bytes | None
    source: str | None


class Subject(NamedTuple):
    """Which class is taught, and where."""

    ledger: Ledger
    before: Briefing
    changing: Callable[[], AbstractContextManager[None]]
    call: Call
    label: str
    variant: str = ""


class Teaching:
    """What one call of `learn` or `learn_boxes` teaches one class."""

    def __init__(self, subject: Subject, keeping: Keeping | None = None) -> None:
        ledger, before, changing, self._call, label, variant = subject
        self._keeping = keeping or Keeping(ledger.store)
        self._ledger = ledger
        self._store = ledger.store
        self._encoder = before.encoder
        self._reviewer = before.reviewer
        self._changing = changing
        self._label = label
        self._variant = variant
        self._pending: list[tuple[str, Lesson]] = []
        self._ids: list[str] = []
        self._skipped: list[Skipped] = []
        self._warnings: list[Notice] = []
        self._moved: dict[bytes, str] = {}
        self._first: bytes | None = None
        self._batches: set[bytes] = set()
        """Those that hold its images, new or not."""

    def run(
        self, images: ImageInput | Iterable[ImageInput], region: Region | None, progress: Progress
    ) -> Learned:
        inputs = self._expand(images)
        total = len(inputs) if isinstance(inputs, Sized) else 0
        with closing(_reading_ahead(inputs, partial(self._read, region=region))) as readings:
            for done, (image, read) in enumerate(readings, 1):
                name = name_of(image, done)
                try:
                    self.take(name, image, read())
                except ImageError as error:
                    self._skipped.append(skipping(name, error))
                progress(LEARNING, done, max(total, done))
        self.flush()
        if not (self._ids or any(skipped.duplicate for skipped in self._skipped)):
            raise nothing_usable(f"Nothing to learn for '{self._label}'", self._skipped)
        return self.outcome(self._keeping.warning)

    def outcome(self, *more: Notice | None) -> Learned:
        here = _describe(self._label, self._variant)
        moves = [
            Notice(
                "moved", f"{n:,} of these images had been taught as {there}, and moved to {here}."
            )
            for there, n in Counter(self._moved.values()).items()
        ]
        known = self._reviewer.memory
        spelling = spelling_warnings(self._label, known.labels, known.knows)
        with self._store.reading():
            batch = self._first_batch()
            self._batches |= {batch.id} if batch else set()
            idle = standstills(self._store, self._batches, self._call)
        warnings = dict.fromkeys(filter(None, [*spelling, *moves, *idle, *more, *self._warnings]))
        outcome = tuple(self._ids), tuple(self._skipped), tuple(warnings)
        return Learned(self._label, *outcome, batch.lesson.hex() if batch else None)

    def _first_batch(self) -> Batch | None:
        with self._store.reading():
            return self._store.examples.batch_of(self._first) if self._first else None

    def _expand(self, images: ImageInput | Iterable[ImageInput]) -> Iterable[ImageInput]:
        """Replace folders by their images. A generator stays one, so its frames never pile up."""
        if isinstance(images, io.IOBase):  # It would pass for a list, of its lines.
            raise InputError(f"Give a path or bytes, not an open {type(images).__name__}.")
        if isinstance(images, str | os.PathLike | bytes | bytearray | Image.Image | np.ndarray):
            images = [images]
        if not isinstance(images, Iterable):
            raise InputError(f"Give images, or folders of them, not {type(images).__name__}.")
        inputs = chain.from_iterable(map(self._contents, images))
        return inputs if isinstance(images, Iterator) else list(inputs)

    def _contents(self, image: ImageInput) -> Iterable[ImageInput]:
        # Path("") is the working folder, which nobody means by an empty name.
        if not (isinstance(image, str | os.PathLike) and os.path.isdir(image)):  # noqa: PTH112
            return [image]
        found = find_images(Path(image))
        if not found:
            self._skipped.append(Skipped(os.fspath(image), "the folder holds no images."))
        return found

    def _read(self, image: ImageInput, region: Region | None) -> Reading:
        picture = self._encoder.load(image, region=region)
        with blaming(image):
            pixel_hash = hash_pixels(picture)
        # A large JPEG's pixels depend on how small the encoder has it decoded; its bytes do not.
        file_hash = source = None
        if isinstance(image, str | os.PathLike):
            source = str(Path(image).absolute())
            file_hash = _hash([repr(region).encode(), sha256_of(Path(image)).encode()])
        elif isinstance(image, bytes):
            file_hash = _hash([repr(region).encode(), hashlib.sha256(image).hexdigest().encode()])
        return Reading(picture, pixel_hash, file_hash, source)

    def take(self, name: str, image: ImageInput, reading: Reading) -> None:
        """Embed a picture, which the next `flush` stores."""
        picture, pixel_hash, file_hash, source = reading
        with self._store.reading():
            examples = self._store.examples
            twins = examples.twins(pixel_hash, file_hash)
            complete = twins and all(
                twin.fits(self._label, self._variant)
                and examples.has_vector(twin.id, self._encoder.info.space)
                and (not self._keeping.is_on or examples.picture(twin.id) is not None)
                for twin in twins
            )
            fitting = [twin for twin in twins if twin.fits(self._label, self._variant)]
            fixed = [
                f"it is taught as {_describe(twin.label, twin.variant)} {why}"
                for twin in twins
                if twin not in fitting
                and (why := why_it_stays(self._store, twin.batch, self._call))
            ]
        self._batches.update(twin.batch for twin in fitting)
        if fixed:
            self._skipped.append(Skipped(name, fixed[0]))
            return
        if complete:
            self._skipped.append(Skipped(name, _DUPLICATE, duplicate=True))
            return
        with blaming(image):
            vector, kept = self._encoder.embed_picture(picture), self._keeping.keep(picture)
        self._pending.append((name, Lesson(vector, pixel_hash, file_hash, source, kept)))
        if len(self._pending) >= GROUP:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        lessons = [lesson for _, lesson in self._pending]
        space = self._encoder.info.space
        with self._changing():
            taught = self._ledger.teach(
                self._label, self._variant, space, lessons, self._first, self._call
            )
        names, vectors = [], []
        for (name, lesson), (id_, is_new, moved_from) in zip(self._pending, taught, strict=True):
            if is_new:
                self._ids.append(id_.hex())
                self._first = self._first or id_
            else:
                self._skipped.append(Skipped(name, _DUPLICATE, duplicate=True))
            self._moved |= {one.id: _describe(one.label, one.variant) for one in moved_from}
            if is_new and not moved_from:  # The reviewer still sees a moved one in its old class.
                names.append(name)
                vectors.append(lesson.vector)
        if vectors:
            self._warnings += self._reviewer.warnings(
                self._label, np.array(vectors), names, self._variant
            )
        self._pending = []


def name_of(image: ImageInput, place: int) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {place}"


def hash_pixels(picture: Picture) -> bytes:
    return _hash(chain([repr(picture.size).encode()], pixel_bytes(picture)))


def nothing_usable(headline: str, skipped: Sequence[Skipped]) -> ImageError:
    lines = [headline + (":" if skipped else ".")]
    lines += [f"  {one.source}: {one.reason}" for one in skipped[:_REASONS_SHOWN]]
    if len(skipped) > _REASONS_SHOWN:
        lines.append(f"  and {len(skipped) - _REASONS_SHOWN:,} more.")
    return ImageError("\n".join(lines))


def _reading_ahead(
    images: Iterable[ImageInput], read: Callable[[ImageInput], Reading]
) -> Generator[tuple[ImageInput, Callable[[], Reading]], None, None]:
    """Pair each image with a call that reads it. A list's next JPEG is decoded in the meantime.

    Only JPEGs decode to a size that is cheap to hold twice, and a generator may reuse its buffer.
    Nothing is decoded beside a large picture, whose room it might lack or take.
    """
    listed = images if isinstance(images, list) else []
    ahead: list[Future[Reading]] = []

    def call(image: ImageInput, place: int) -> Reading:
        reading = ahead.pop().result() if ahead else read(image)
        if place < len(listed) and _is_jpeg(listed[place]) and not is_large(reading.picture.size):
            ahead.append(decoder.submit(read, listed[place]))
        return reading

    with ThreadPoolExecutor(1, "edge-sdk decoding") as decoder:
        for place, image in enumerate(images, 1):
            yield image, partial(call, image, place)


def _describe(label: str, variant: str) -> str:
    return f"'{label}' ({variant})" if variant else f"'{label}'"


def _is_jpeg(image: ImageInput) -> bool:
    return isinstance(image, str | os.PathLike) and os.fsdecode(image).lower().endswith(_JPEG)


def _hash(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()[:16]
