"""Whether `review` finds wrong labels and places photos well, and how its time grows."""

import random
import time
from collections.abc import Callable, Mapping

import numpy as np

from benchmarks.accuracy import best_labels, devices, share_right, teach
from benchmarks.photo_sets import Lessons, PhotoSet, flatten
from benchmarks.vectors import CachedEncoder
from edge_sdk import Device
from edge_sdk.cli.console import say, say_table
from edge_sdk.device import parts_of
from edge_sdk.store.examples import Lesson
from edge_sdk.tools.review import review
from edge_sdk.tools.tuning import tune

WRONG_SHARE, MORE_PHOTOS = 0.05, 100


def wrong_labels(encoder: CachedEncoder, photos: PhotoSet, draws: int, shots: int) -> None:
    found = []
    for seed in range(draws):
        chooser, (paths, labels) = random.Random(seed), flatten(photos.draw(seed, [shots]))
        wrong = chooser.sample(range(len(paths)), round(WRONG_SHARE * len(paths)))
        for at in wrong:
            labels[at] = chooser.choice(sorted(photos.train.keys() - {labels[at]}))
        lessons: Lessons = {}
        for path, label in zip(paths, labels, strict=True):
            lessons.setdefault(label, []).append(path)
        with devices(encoder, 1) as (_, (device,)):
            teach(device, lessons)
            sources = {one.id: one.source for one in device.examples()}
            listed = dict.fromkeys(id_ for one in review(device) for id_ in one.example_ids)
        first = {sources[id_] for id_ in list(listed)[: len(paths) // 10]}
        found += [str(paths[at].absolute()) in first for at in wrong]
    say(f"{np.mean(found):.1%} of {len(found)} wrong labels are in the first tenth.")


def more_photos(encoder: CachedEncoder, photos: PhotoSet, draws: int) -> None:
    paths, truth = photos.queries()
    queries, gains = encoder.vectors(paths), []

    def accuracy(device: Device) -> float:
        return share_right(best_labels(list(map(device.classify, queries))), truth)

    for seed in range(draws):
        pool = photos.draw(seed, [photos.most_shots])
        with devices(encoder, 3) as (_, (first, advised, even)):
            for device in (first, advised, even):
                teach(device, {label: some[:5] for label, some in pool.items()})
            before, advice = accuracy(first), review(first, MORE_PHOTOS)
            total = sum(one.photos for one in advice)
            _add(advised, pool, {one.label: one.photos for one in advice if one.photos})
            _add(even, pool, {k: len(range(at, total, len(pool))) for at, k in enumerate(pool)})
            gains.append([total, *(100 * (accuracy(one) - before) for one in (advised, even))])
    total_photos, ours, evenly = np.mean(gains, axis=0)
    error = np.std([one[1] - one[2] for one in gains]) / max(draws - 1, 1) ** 0.5
    say(
        f"{total_photos:.0f} more photos gain {ours:.2f} points as advised, and {evenly:.2f} "
        f"spread evenly: {ours / evenly:.2f} times. The standard error of the gap is {error:.2f}."
    )


def growth(encoder: CachedEncoder) -> None:
    """On generated vectors. Each time includes the building of the classifier."""
    works: dict[str, Callable[[Device], object]] = {"review": review, "tune": tune}
    rows = []
    for shape, shots in {"5 examples a class": (5, 5), "100 classes": (10, 100)}.items():
        for name, work in works.items():
            times = []
            for examples, each in zip((1000, 10_000), shots, strict=True):
                with devices(encoder, 1) as (_, (device,)):
                    _fill(device, encoder, examples // each, each)
                    started = time.process_time()
                    work(device)
                    times.append(time.process_time() - started)
            rows.append((shape, name, *(f"{one:.1f}" for one in (*times, times[1] / times[0]))))
    say_table(("home", "work", "1,000 examples, s", "10,000, s", "ratio"), rows)


def _add(device: Device, pool: Lessons, counts: Mapping[str, int]) -> None:
    teach(device, {label: pool[label][5 : 5 + count] for label, count in counts.items() if count})


def _fill(device: Device, encoder: CachedEncoder, classes: int, shots: int) -> None:
    chance, ledger, info = np.random.default_rng(0), parts_of(device).ledger, encoder.info
    with ledger.store.writing():
        for number in range(classes):
            centre = chance.normal(size=info.dimensions)
            vectors = (centre + chance.normal(size=(shots, info.dimensions))).astype(np.float32)
            lessons = [Lesson(one / np.linalg.norm(one), chance.bytes(16)) for one in vectors]
            ledger.teach(f"article {number}", "", info.space, lessons)
