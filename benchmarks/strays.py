"""What wrong lessons do to a class, with looks and without. See docs/benchmarks/accuracy.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from benchmarks.lessons import Lessons, Vectors, classifier_of, seal_all, with_looks
from benchmarks.photo_sets import PhotoSet
from benchmarks.vectors import CachedEncoder
from edge_sdk.cli.console import JsonFlag, command, progress_bars, say_json, say_table
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.protocol.items.contribution import Contribution
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.fitting import fit_metric

SHOTS, MOST_WRONG = 5, 50

Trial = tuple[str, Lessons, Vectors]
"""What is measured, what is taught, and what is asked."""


def trials(train: Vectors, test: Vectors, seed: int) -> Iterator[Trial]:
    chance = np.random.default_rng(seed)
    shots = {label: chance.permutation(vectors) for label, vectors in train.items()}
    label, other = map(str, chance.choice(list(train), 2, replace=False))
    base = {name: [vectors[:SHOTS]] for name, vectors in shots.items()}
    without = {name: lessons for name, lessons in base.items() if name != other}
    wrong, asked = np.concatenate([shots[other][SHOTS:], test[other]])[:MOST_WRONG], test[label]
    yield "the class, left alone", without, {label: asked}
    yield "after a wrong lesson", {**without, label: [*base[label], wrong]}, {label: asked}
    singly = [*base[label], *wrong[:, None]]
    yield "after as many wrong lessons of one", {**without, label: singly}, {label: asked}
    second = {**without, label: [*base[label], shots[other][:SHOTS]]}
    yield "an honest second look", second, {label: test[other]}
    yield "another class, left alone", base, {other: test[other]}
    stolen = {**base, label: [*base[label], shots[other][SHOTS:]]}
    yield "after its photos were taught as this one", stolen, {other: test[other]}
    if seed % 10 == 0:
        thirds = {name: np.split(vectors[: 3 * SHOTS], 3) for name, vectors in shots.items()}
        yield "all classes, from three honest lessons", thirds, test
        ones = {name: list(vectors[: 2 * SHOTS, None]) for name, vectors in shots.items()}
        yield "all classes, from ten lessons of one", ones, test


def one_mean(parts: Sequence[Contribution]) -> Iterator[Prototype]:
    counts = [part.count for part in parts]
    mean = np.average([part.mean for part in parts], axis=0, weights=counts)
    yield Prototype(parts[0].batch.label, "", sum(counts), mean)


def accuracy(classifier: Classifier, asked: Vectors) -> float:
    right = [
        classifier.predict(vector, cuts=Cuts(0, 0)).label == label
        for label, vectors in asked.items()
        for vector in vectors
    ]
    return 100 * float(np.mean(right))


@command()
def main(
    folders: Annotated[list[Path], Argument(metavar="SET...")],
    encoder_file: Annotated[Path, Option("--encoder")],
    cache: Annotated[Path, Option(help="For the vectors.")],
    draws: Annotated[int, Option(min=1)] = 100,
    as_json: JsonFlag = False,
) -> None:
    """Each SET holds train/ and test/, with a subfolder for each class. Figures are in percent."""
    encoder, rows = CachedEncoder(Encoder.open(encoder_file, threads=1), cache), []
    for photos in map(PhotoSet.read, folders):
        scores = defaultdict[str, list[list[float]]](list)
        with progress_bars() as progress:
            train, test = (
                {label: encoder.vectors(paths, progress) for label, paths in part.items()}
                for part in (photos.train, photos.test)
            )
            for seed in range(draws):
                for name, lessons, asked in trials(train, test, seed):
                    metric = fit_metric(groups := seal_all(lessons))
                    merges = one_mean, with_looks
                    pair = [classifier_of(groups, metric, encoder.info, one) for one in merges]
                    scores[name].append([accuracy(one, asked) for one in pair])
                progress(photos.name, seed + 1, draws)
        rows += [(photos.name, name, *np.mean(scores[name], axis=0).round(1)) for name in scores]
    header = "set", "right", "one_mean", "looks"
    if as_json:
        for row in rows:
            say_json(dict(zip(header, row, strict=True)))
    else:
        say_table(header, rows)


if __name__ == "__main__":
    main()
