"""Whether near-identical frames teach what one photo does. See docs/benchmarks/accuracy.md."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from typer import Argument, Option

from benchmarks.lessons import Lessons, Vectors, classifier_of, seal_all
from benchmarks.photo_sets import PhotoSet
from benchmarks.vectors import CachedEncoder
from edge_sdk.base.arrays import Floats
from edge_sdk.base.progress import Progress
from edge_sdk.cli.console import JsonFlag, command, progress_bars, say_json, say_table
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.loading import load_image
from edge_sdk.recognition.fitting import fit_metric

CLASSES, PHOTOS, FRAMES, SHOTS = 20, 3, 5, 5


def write_frames(photo: Path, folder: Path) -> Iterator[Path]:
    """As a still camera gives them: with grain, flicker, a shake of up to 1% and compression."""
    picture, chance = load_image(photo), np.random.default_rng(0)
    size = np.array(picture.size)
    for number in range(FRAMES):
        corner = chance.uniform(0, 0.01, 2) * size
        moved = picture.resize(picture.size, box=(*corner, *(corner + 0.99 * size)))
        pixels = np.asarray(moved) * chance.uniform(0.98, 1.02)
        pixels += chance.normal(0, 2, pixels.shape)
        path = folder / f"{number}.jpg"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        yield path


def film(encoder: CachedEncoder, photos: Sequence[Path], progress: Progress) -> Floats:
    """Of shape (photos, frames, dimensions)."""
    with tempfile.TemporaryDirectory() as folder:
        clips = [encoder.vectors(list(write_frames(one, Path(folder))), progress) for one in photos]
    return np.stack(clips)


def trials(
    clips: Vectors, others: Vectors, seed: int, frames: int
) -> Iterator[tuple[str, Lessons]]:
    """Lessons with this many frames of each filmed photo. The first class is asked about."""
    chance = np.random.default_rng(seed)
    label, scene = map(str, chance.choice(list(clips), 2, replace=False))
    filmed = {name: chance.permutation(clip)[:, :frames] for name, clip in clips.items()}
    photos, own, still = chance.permutation(others[label])[:SHOTS], filmed[label], filmed[scene][0]
    yield "one photo, beside a filmed class", {label: [photos[:1]], scene: [still]}
    yield "five photos, beside a filmed class", {label: [photos], scene: [still]}
    yield "one filmed view", {label: [own[0]]}
    yield "one filmed view, a frame a lesson", {label: list(own[0][:, None])}
    yield "two filmed views", {label: [np.concatenate(own[:2])]}
    yield "three filmed views, a view a lesson", {label: list(own)}
    yield "one filmed view, then five photos", {label: [own[0], photos]}
    crowd = {name: [np.concatenate(filmed[name])] for name in [label, *filmed] if name != scene}
    yield "three filmed views, as all classes have", crowd


def rates(encoder: CachedEncoder, lessons: Lessons, test: Mapping[str, Floats]) -> list[float]:
    """The first class's photos that are right, and the untaught classes' that are unknown."""
    groups = seal_all(lessons)
    classifier = classifier_of(groups, fit_metric(groups), encoder.info)
    label = next(iter(lessons))
    untaught = [vectors[0] for name, vectors in test.items() if name not in lessons]
    return [
        100 * float(np.mean([classifier.predict(vector).label == answer for vector in vectors]))
        for answer, vectors in ((label, test[label]), (None, untaught))
    ]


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
            chosen = photos.draw(0, [photos.most_shots], min(CLASSES, len(photos.train)))
            clips = {name: film(encoder, one[:PHOTOS], progress) for name, one in chosen.items()}
            others = {name: encoder.vectors(one[PHOTOS:], progress) for name, one in chosen.items()}
            test = {name: encoder.vectors(one, progress) for name, one in photos.test.items()}
            for seed in range(draws):
                once, often = (dict(trials(clips, others, seed, n)) for n in (1, FRAMES))
                for name in once:
                    pair = rates(encoder, once[name], test), rates(encoder, often[name], test)
                    scores[name].append(np.ravel(pair, order="F").tolist())
                progress(photos.name, seed + 1, draws)
        rows += [(photos.name, name, *np.mean(scores[name], axis=0).round(1)) for name in scores]
    header = "set", "taught", "right_once", "right_repeated", "unknown_once", "unknown_repeated"
    if as_json:
        for row in rows:
            say_json(dict(zip(header, row, strict=True)))
    else:
        say_table(header, rows)


if __name__ == "__main__":
    main()
