"""Do prototypes taught with a quantised copy, or on another provider, serve a float32 device?

One device teaches every class with the copy. Another, which runs the original on the CPU and
taught nothing, predicts the test photos. Every row teaches from the same photos.
"""

import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from benchmarks.vectors import CachedEncoder
from edge_sdk.base.arrays import Floats
from edge_sdk.base.files import sha256_of
from edge_sdk.cli.console import (
    EXISTING_FILE,
    EXISTING_FOLDER,
    UsageError,
    command,
    progress_bars,
    say_table,
)
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.folders import class_folders
from edge_sdk.protocol.items.contribution import Batch, Contribution
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.fitting import fit_metric
from edge_sdk.recognition.rows import Memory


def accuracies(
    info: EncoderInfo, taught: dict[str, Floats], queries: Floats, truth: Sequence[str]
) -> list[float]:
    """In percent, from what would cross the wire: with the fleet's metric, then without."""
    contributions = [
        Contribution.seal(
            # A batch whose id ends in a number is a sequel, and shares no spread.
            Batch(number.to_bytes(16, "little"), label),
            info.space,
            [shot.to_bytes(8, "big") for shot in range(len(vectors))],
            vectors,
            share_spread=True,
        )
        for number, (label, vectors) in enumerate(taught.items())
    ]
    groups = {(each.batch.label, ""): [each] for each in contributions}
    metric = fit_metric(groups)
    scores = []
    for plain in (False, True):
        classifier = Classifier(
            Memory.of(
                list(taught),
                [each.count for each in contributions],
                np.stack([each.mean for each in contributions]).astype(np.float32),
            ),
            metric=metric,
            normalised=info.normalised,
            plain=plain,
        )
        answers = np.array([classifier.predict(query, cuts=Cuts(0, 0)).label for query in queries])
        scores.append(100 * float(np.mean(answers == np.array(truth))))
    return scores


@command(help=__doc__)
def main(
    data: Annotated[Path, Argument(click_type=EXISTING_FOLDER)],
    original: Annotated[Path, Argument(click_type=EXISTING_FILE)],
    copies: Annotated[list[Path], Argument(click_type=EXISTING_FILE)],
    provider: Annotated[str, Option(help="What the teaching device runs the copies on.")] = "cpu",
    shots: Annotated[int, Option(min=1)] = 5,
    seed: Annotated[int, Option(help="Picks the teaching photos.")] = 0,
    cache: Annotated[Path | None, Option(help="Keep vectors here between runs.")] = None,
) -> None:
    draw = random.Random(seed)
    lessons = {
        label: draw.sample(paths, min(shots, len(paths)))
        for label, paths in class_folders(data / "train").items()
    }
    tests = [
        (path, label) for label, paths in class_folders(data / "test").items() for path in paths
    ]
    photos = [path for paths in lessons.values() for path in paths]
    ends = np.cumsum([len(paths) for paths in lessons.values()])[:-1]

    with tempfile.TemporaryDirectory() as scratch, progress_bars() as progress:
        cache = cache or Path(scratch)
        reference = CachedEncoder(Encoder.open(original, provider="cpu", threads=1), cache)
        queries = reference.vectors([path for path, _ in tests], progress)
        taught = {"the original, cpu": reference.vectors(photos, progress)}
        for path in copies:
            encoder = Encoder.open(path, provider=provider, threads=1)
            if encoder.info.space != reference.info.space:
                raise UsageError(f"{path} is not in the space of {original}.")
            cached = CachedEncoder(encoder, cache / f"{sha256_of(path)[:16]}-{encoder.provider}")
            taught[f"{path.name}, {encoder.provider}"] = cached.vectors(photos, progress)

    truth = [label for _, label in tests]
    scores = np.array(
        [
            accuracies(
                reference.info,
                dict(zip(lessons, np.split(vectors, ends), strict=True)),
                queries,
                truth,
            )
            for vectors in taught.values()
        ]
    )
    print(f"{len(lessons)} classes, {shots} shots, {len(tests)} test photos")
    say_table(
        ["taught with", "fleet's metric, %", "nearest mean, %"],
        [
            [
                name,
                *(
                    f"{score:.1f} ({score - base:+.1f})"
                    for score, base in zip(row, scores[0], strict=True)
                ),
            ]
            for name, row in zip(taught, scores, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
