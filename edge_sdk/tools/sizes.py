"""What the default encoder would gain and cost at other sizes, tried on the kept pictures."""

import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.base.progress import Progress
from edge_sdk.device import Device, parts_of, readiness_of
from edge_sdk.encoder.default import making
from edge_sdk.encoder.default.catalogue import DefaultPrecision, default_size_of
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import ImageError, InputError, Notice
from edge_sdk.home.spaces.default import write_scratch
from edge_sdk.images.loading import ImageInput, Region
from edge_sdk.recognition.trials import classifier_of, leave_out_examples, try_vectors
from edge_sdk.results import Example
from edge_sdk.tools.labelled import Labelled

_LADDER, _RUNGS = (168, 224, 308, 448), 2
# Whole classes are drawn until they hold this many pictures, so the time has a bound.
_MOST_PICTURES, _MOST_OF_A_CLASS = 500, 20


@dataclass(frozen=True)
class SizeTrial:
    size: int
    accuracy: float | None
    """If every picture is answered."""
    latency_ms: float
    """The median for one picture, with its decoding."""
    command: str | None = None
    """What switches to this size, as a front end words it. None for the present one."""


class NoSizesError(InputError):
    """This device cannot try other sizes."""


def try_sizes(
    device: Device,
    sizes: Sequence[int],
    images: Sequence[Labelled],
    region: Region | None,
    progress: Progress,
) -> Iterator[SizeTrial]:
    """The present size, and then these or the next two. Only given sizes may cause a download.

    They are tried on the images or, without any, on the examples, left out in turn.
    """
    encoder, parts = readiness_of(device).snapshot().encoder, parts_of(device)
    if (present := default_size_of(encoder.info.space)) is None:
        raise NoSizesError(Notice("no-sizes", "Only the default encoder has other sizes."))
    if not (sizes or making.cached_checkpoint()):
        cause = "Trying other sizes needs the encoder's weights, which have left the cache."
        raise NoSizesError(Notice("size-download", cause, "Name a size to download them."))
    sample = _Sample(device, images, region, progress)
    yield SizeTrial(present, *sample.tried_with(encoder))
    precision: DefaultPrecision = "int8" if encoder.info.precision == "int8" else "float32"
    larger = [size for size in _LADDER if size > present][:_RUNGS]
    for size in sorted({*sizes} - {present}) if sizes else larger:
        with tempfile.TemporaryDirectory(prefix="edge-sdk-size-") as name:
            with making.checkpoint_file(Path(name), size, progress) as checkpoint:
                file = write_scratch(Path(name), checkpoint, size, precision)
            figures = sample.tried_with(Encoder.open(file, **parts.encoders.runtime._asdict()))
        yield SizeTrial(size, *figures)


class _Sample:
    def __init__(
        self, device: Device, images: Sequence[Labelled], region: Region | None, progress: Progress
    ) -> None:
        self._device = device
        self._region = region
        self._progress = progress
        self._examples = _whole_classes(device)
        labels = {one.label for one in self._examples}
        if len(labels) < 2:
            cause = "Trying other sizes needs the kept pictures of two classes or more."
            raise NoSizesError(Notice("no-sizes", cause))
        images = [one for one in images if one.truth in labels]
        self._images = random.Random(0).sample(images, min(len(images), _MOST_PICTURES))

    def tried_with(self, encoder: Encoder) -> tuple[float | None, float]:
        """The accuracy, and the time for a picture."""
        task, times = f"Trying {encoder.info.preprocessing.size} px", list[float]()
        total = len(self._examples) + len(self._images)

        def embed(
            pictures: Iterator[tuple[ImageInput | None, str]], region: Region | None
        ) -> tuple[Floats, list[str]]:
            vectors, labels = [], []
            for picture, label in pictures:
                with suppress(ImageError):
                    started = time.perf_counter()
                    vectors.append(encoder.embed(picture or b"", region=region))
                    labels.append(label)
                    times.append(time.perf_counter() - started)
                self._progress(task, len(times), total)
            return np.array(vectors), labels

        kept = ((self._device.picture(one.id), one.label) for one in self._examples)
        vectors, labels = embed(kept, None)
        if not labels:
            raise NoSizesError(Notice("no-sizes", "None of the kept pictures can be read."))
        classifier = classifier_of(vectors, labels, encoder.info)
        if self._images:
            asked = embed(((one.path, one.truth) for one in self._images), self._region)
            trials = try_vectors(classifier, *asked)
        else:
            trials = leave_out_examples(classifier)
        self._progress(task, total, total)
        return trials.accuracy, 1000 * statistics.median(times)


def _whole_classes(device: Device) -> list[Example]:
    """Of the examples that have pictures."""
    store, classes = parts_of(device).ledger.store, defaultdict[str, list[Example]](list)
    with store.reading():
        pictured = store.examples.pictured()
    for example in device.examples():
        if bytes.fromhex(example.id) in pictured:
            classes[example.label].append(example)
    chosen: list[Example] = []
    for some in random.Random(0).sample(list(classes.values()), len(classes)):
        if len(chosen) < _MOST_PICTURES:
            chosen += some[:: -(-len(some) // _MOST_OF_A_CLASS)]
    return chosen
