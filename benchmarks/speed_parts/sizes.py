"""Accuracy against time for the default encoder's sizes, and what int8 costs in accuracy."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.copies import accuracies
from benchmarks.speed_parts.measuring import Figure, interleave
from benchmarks.speed_parts.setting import SHOTS, Setting
from benchmarks.vectors import CachedEncoder
from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.default.catalogue import DEFAULT_SIZE, PRECISIONS, DefaultPrecision
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.kept import SMALL_KEPT_SIDE, shrink_to_keep

COPIES: list[tuple[int, DefaultPrecision]] = [
    *((size, "int8") for size in (112, 168, 224, 308, 448)),
    *((size, "float32") for size in (168, 224)),
]
_DRAWS = 5
_MOVED_UP_TO = 308


def times_by_size(setting: Setting) -> Iterator[Figure]:
    with ExitStack() as stack:
        predictions = {}
        for copy in COPIES:
            device = setting.taught_device(str(copy), setting.default_encoder(*copy))
            predictions[copy] = partial(stack.enter_context(device).predict, setting.jpeg())
        times = interleave(predictions, setting.count(20))
    for copy in COPIES:
        yield Figure("{} px {}, a prediction".format(*copy), times.median(copy), "ms")
    ratio = times.ratio((224, "int8"), (DEFAULT_SIZE, "float32"))
    yield Figure("224 px int8 against 168 px float32", ratio, "times the time", at_most=1)


def accuracy_by_size(setting: Setting) -> Iterator[Figure]:
    """Also after moving up from the pictures that version 0.1.0 kept."""
    if setting.data is None:
        return
    for copy in COPIES:
        accuracy = accuracy_of(setting, _cached(setting, *copy))
        yield Figure("{} px {}, accuracy".format(*copy), accuracy, "%")
    file = setting.default_encoder(_MOVED_UP_TO, "int8")
    encoder, taught = Encoder.open(file, provider="cpu", threads=setting.threads), {}
    for label, paths in setting.photos().train.items():
        kept = (shrink_to_keep(encoder.load(path), SMALL_KEPT_SIDE) for path in paths[:SHOTS])
        taught[label] = np.stack(list(map(encoder.embed, kept)))
    accuracy = _accuracy(setting, taught, _cached(setting, _MOVED_UP_TO, "int8"))
    yield Figure(f"{_MOVED_UP_TO} px int8, from pictures of {SMALL_KEPT_SIDE} px", accuracy, "%")


def cost_of_int8(setting: Setting) -> Iterator[Figure]:
    """Over random draws. In a mixed fleet, every other class is taught with each copy."""
    if setting.data is None:
        return
    encoders = {one: _cached(setting, DEFAULT_SIZE, one) for one in PRECISIONS}
    scores = dict[tuple[str, str], list[float]]()
    for seed in range(_DRAWS):
        lessons = setting.photos().draw(seed, [SHOTS])
        taught: dict[str, dict[str, Floats]] = {
            name: {label: encoder.vectors(paths) for label, paths in lessons.items()}
            for name, encoder in encoders.items()
        }
        taught["both"] = {one: taught[PRECISIONS[n % 2]][one] for n, one in enumerate(lessons)}
        for asking, encoder in encoders.items():
            for teaching in (asking, "both"):
                score = _accuracy(setting, taught[teaching], encoder)
                scores.setdefault((teaching, asking), []).append(score)
    means = {pair: float(np.mean(values)) for pair, values in scores.items()}
    yield Figure("float32", base := means.pop(("float32", "float32")), "%")
    for pair, mean in means.items():
        name = "taught with {}, asked with {}".format(*pair)
        yield Figure(name, mean - base, "points", at_least=-0.5)


def accuracy_of(setting: Setting, encoder: CachedEncoder) -> float:
    """Taught from the first few training photos of each class."""
    lessons = setting.photos().train.items()
    return _accuracy(
        setting, {one: encoder.vectors(paths[:SHOTS]) for one, paths in lessons}, encoder
    )


def _accuracy(setting: Setting, taught: Mapping[str, Floats], asking: CachedEncoder) -> float:
    queries, truth = setting.photos().queries()
    return accuracies(asking.info, dict(taught), asking.vectors(queries), truth)[0]


def _cached(setting: Setting, size: int, precision: DefaultPrecision) -> CachedEncoder:
    file = setting.default_encoder(size, precision)
    return CachedEncoder(Encoder.open(file, provider="cpu", threads=setting.threads), setting.kept)
