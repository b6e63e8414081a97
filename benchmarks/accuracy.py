"""Accuracy, calibration, unknowns and corrections of real devices, against tuned baselines.

Every method gets the same vectors. Ours go through real devices, a broker and a server, and are
judged on a device that taught nothing. Each baseline gets the setting that is best on the test
photos, which ours does not.
"""

import math
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from typer import Argument, Option

from benchmarks.local_fleet import device_with, running_server
from benchmarks.photo_sets import Lessons, PhotoSet, flatten, write_empty_frames, write_second_shot
from benchmarks.vectors import CachedEncoder
from edge_sdk import Device
from edge_sdk.base.arrays import Floats
from edge_sdk.cli.console import EXISTING_FOLDER, Choice, command, progress_bars, say, say_table
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.listing import find_images
from edge_sdk.results import Prediction

PARTS = ["accuracy", "unequal", "unknowns", "corrections"]
TEACHERS = 3
LARGE_CLASS = 200
UNRELATED_PHOTOS = 200


@contextmanager
def devices(encoder: CachedEncoder, count: int) -> Iterator[tuple[Path, list[Device]]]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        homes = [Path(scratch, f"device-{number}") for number in range(count)]
        yield Path(scratch), [stack.enter_context(device_with(home, encoder)) for home in homes]


def teach(device: Device, lessons: Lessons) -> None:
    for label, paths in lessons.items():
        device.learn(label, paths)


def through_fleet(
    encoder: CachedEncoder, lessons: Lessons, queries: Floats, *, singly: bool = False
) -> list[Prediction]:
    """Each teacher takes a third of the classes, or `singly`, a third of each class's images."""
    with (
        devices(encoder, TEACHERS + 1) as (scratch, (listener, *teachers)),
        running_server(scratch / "server") as server,
    ):
        turns = [dict(list(lessons.items())[first::TEACHERS]) for first in range(TEACHERS)]
        if singly:
            turns = [
                {label: [path] for label, path in zip(lessons, paths, strict=True)}
                for paths in zip(*lessons.values(), strict=True)
            ]
        for device in (listener, *teachers):
            device.join(server.url)
        for number, turn in enumerate(turns):
            teach(teachers[number % TEACHERS], turn)
            teachers[number % TEACHERS].sync()
        listener.sync()
        return [listener.classify(vector) for vector in queries]


def alone(encoder: CachedEncoder, lessons: Lessons, queries: Floats) -> list[Prediction]:
    with devices(encoder, 1) as (_, (device,)):
        teach(device, lessons)
        return [device.classify(vector) for vector in queries]


@contextmanager
def told(encoder: CachedEncoder, lessons: Lessons, teachers: int = 1) -> Iterator[Device]:
    """A device that knows `lessons` only from its teachers' packs, which needs no server."""
    with devices(encoder, teachers + 1) as (scratch, (listener, *others)):
        listener.warm_up()
        for teacher in others:
            teach(teacher, lessons)
            teacher.pack(scratch / "pack")
            listener.unpack(scratch / "pack")
        yield listener


def baselines(
    encoder: CachedEncoder, lessons: Lessons, queries: Floats
) -> Iterator[tuple[str, object, Sequence[str]]]:
    """The method, its setting and its answers."""
    paths, labels = flatten(lessons)
    taught, shots = encoder.vectors(paths), max(map(len, lessons.values()))
    means = np.array([taught[np.array(labels) == label].mean(axis=0) for label in lessons])
    nearest = (np.square(means).sum(axis=1) - 2 * queries @ means.T).argmin(axis=1)
    yield "nearest mean", None, [list(lessons)[row] for row in nearest]
    for k in (k for k in (1, 3, 5, 10) if k <= shots):
        for metric in ("euclidean", "cosine"):
            neighbours = KNeighborsClassifier(k, weights="distance", metric=metric)
            yield "k-NN", (k, metric), neighbours.fit(taught, labels).predict(queries)
    centre = taught.mean(axis=0)
    scale = np.sqrt(np.square(taught - centre).sum(axis=1).mean())
    for strength in (1, 10, 100, 1000):
        model = LogisticRegression(C=strength, class_weight="balanced", max_iter=2000)
        model.fit((taught - centre) / scale, labels)
        yield "logistic", strength, model.predict((queries - centre) / scale)


def share_right(answers: Sequence[str | None], truth: Sequence[str]) -> float:
    return float(np.mean([answer == label for answer, label in zip(answers, truth, strict=True)]))


def best_labels(predictions: Sequence[Prediction]) -> list[str]:
    """The answers with threshold 0."""
    return [one.candidates[0].label for one in predictions]


def calibration_error(predictions: Sequence[Prediction], truth: Sequence[str]) -> float:
    """The expected calibration error of the best candidate's probability, in 15 equal bins."""
    confidence = np.array([one.candidates[0].probability for one in predictions])
    excess = confidence - (np.array(best_labels(predictions)) == np.array(truth))
    bins = np.minimum(confidence * 15, 14).astype(int)
    return float(np.abs(np.bincount(bins, excess)).sum() / len(truth))


def mean_percent(shares: Sequence[float]) -> str:
    return f"{100 * np.mean(shares):.1f}" if len(shares) else "-"


def compare(
    encoder: CachedEncoder, photos: PhotoSet, draws: int, plans: Sequence[Sequence[int]]
) -> None:
    """A row for each plan, which lists the numbers of shots that classes get."""
    paths, truth = photos.queries()
    queries, rows, agreement = encoder.vectors(paths), [], defaultdict(list)
    for shots in plans:
        tried: dict[str, dict[object, list[float]]] = defaultdict(lambda: defaultdict(list))
        ours, singly, everything = [], [], []
        for seed in range(draws):
            lessons = photos.draw(seed, shots)
            for method, setting, answers in baselines(encoder, lessons, queries):
                tried[method][setting].append(share_right(answers, truth))
            predictions = through_fleet(encoder, lessons, queries)
            ours.append(share_right(best_labels(predictions), truth))
            everything += predictions
            if shots == [5]:
                one_by_one = through_fleet(encoder, lessons, queries, singly=True)
                singly.append(share_right(best_labels(one_by_one), truth))
                solo = alone(encoder, lessons, queries)
                for name, answer in ("0", best_labels), ("default", lambda p: [x.label for x in p]):
                    agreement[name].append(
                        [share_right(answer(p), truth) for p in (predictions, solo)]
                    )
        tuned = [max(settings.values(), key=sum) for settings in tried.values()]
        gains = 100 * (np.array(ours) - tuned[0])
        rows.append(
            (
                "/".join(map(str, shots)),
                *map(mean_percent, (*tuned, ours, singly)),
                f"{gains.mean():+.1f} ± {gains.std() / math.sqrt(max(draws - 1, 1)):.1f}",
                f"{calibration_error(everything, truth * draws):.3f}",
            )
        )
    say_table(("shots", *tried, "ours", "ours, singly", "gain over nearest mean", "ECE"), rows)
    for name, pairs in agreement.items():
        fourth, single = zip(*pairs, strict=True)
        say(
            f"5 shots, threshold {name}: a fourth device {mean_percent(fourth)}, "
            f"one device taught everything {mean_percent(single)}; "
            f"{100 * np.ptp(pairs, axis=1).max():.2f} apart at most"
        )


def unknowns(
    encoder: CachedEncoder, photos: PhotoSet, draws: int, strangers: dict[str, Floats]
) -> None:
    paths, truth = photos.queries()
    queries, rows = encoder.vectors(paths), []
    for classes, shots in ((1, 1), (1, 5), (5, 5), (len(photos.train), 5)):
        rates: dict[str, list[bool]] = defaultdict(list)
        # One class has few test photos, and classes differ, so small tasks get more draws.
        for seed in range(draws * max(1, 6 // classes)):
            lessons = photos.draw(seed, [shots], min(classes, len(photos.train)))
            taught = np.isin(truth, list(lessons))
            others = queries[~taught]
            groups = {**strangers, "untaught classes": others[:: len(others) // 200 + 1]}
            with told(encoder, lessons) as device:
                rates["kept"] += [device.classify(one).label is not None for one in queries[taught]]
                for name, vectors in groups.items():
                    rates[name] += [device.classify(one).label is None for one in vectors]
        rows.append((classes, shots, *map(mean_percent, rates.values())))
    say_table(("classes", "shots", "known kept", *(f"{one} unknown" for one in groups)), rows)


def corrections(encoder: CachedEncoder, photos: PhotoSet) -> None:
    """Half of the test photos are corrected where misread; the other half measures the effect.

    Classes reach their size by having several devices teach the same training photos.
    """
    paths, truth = photos.queries()
    teachers = math.ceil(LARGE_CLASS / photos.most_shots)
    with told(encoder, photos.train, teachers) as device, tempfile.TemporaryDirectory() as scratch:

        def answers(images: Sequence[Path]) -> list[str | None]:
            return [device.classify(vector).label for vector in encoder.vectors(images)]

        before = answers(paths)
        misread = [at for at in range(0, len(paths), 2) if before[at] != truth[at]]
        if not misread:
            return
        for at in misread:
            device.learn(truth[at], paths[at])
        again = [write_second_shot(paths[at], Path(scratch, f"{at}.jpg")) for at in misread]
        after, wanted = answers(paths), [truth[at] for at in misread]
        say(
            f"{len(misread)} corrections in classes of {teachers * photos.most_shots}: "
            f"{share_right([after[at] for at in misread], wanted):.1%} mended, and "
            f"{share_right(answers(again), wanted):.1%} of their near-duplicates. Other photos: "
            f"{share_right(before[1::2], truth[1::2]):.1%} right before, "
            f"{share_right(after[1::2], truth[1::2]):.1%} after"
        )


@command()
def main(
    folders: Annotated[list[Path], Argument(metavar="SET...", click_type=EXISTING_FOLDER)],
    encoder_file: Annotated[Path, Option("--encoder")],
    cache: Annotated[Path, Option(help="For the vectors.")],
    unrelated: Annotated[
        list[Path] | None, Option(click_type=EXISTING_FOLDER, help="Photos of other things.")
    ] = None,
    draws: Annotated[int, Option(min=1)] = 10,
    parts: Annotated[list[str], Option("--part", click_type=Choice(PARTS))] = PARTS,
) -> None:
    """Each SET holds train/ and test/, with a subfolder for each class. Figures are in percent.

    \b
    Example:
      python -m benchmarks.accuracy --encoder encoder.onnx --cache vectors/ \\
          --unrelated cifar10/test grocery/ trashnet/
    """
    warnings.filterwarnings("ignore", "The number of unique classes")  # One shot, to scikit-learn.
    encoder = CachedEncoder(Encoder.open(encoder_file, threads=1), cache)
    sets, strangers = [PhotoSet.read(folder) for folder in folders], {}
    with progress_bars() as progress, tempfile.TemporaryDirectory() as scratch:
        for photos in sets:
            encoder.vectors(flatten(photos.train)[0] + flatten(photos.test)[0], progress)
        for folder in unrelated or ():
            paths = find_images(folder)
            chosen = paths[:: math.ceil(len(paths) / UNRELATED_PHOTOS)]
            strangers["/".join(folder.parts[-2:])] = encoder.vectors(chosen, progress)
        strangers["empty frames"] = encoder.vectors(write_empty_frames(Path(scratch)), progress)
    for photos in sets:
        say("")
        say(f"{photos.name}: {len(photos.train)} classes, {encoder.info.name}, {draws} draws")
        if "accuracy" in parts:
            compare(encoder, photos, draws, [[1], [5], [20 if photos.most_shots >= 20 else 10]])
        if "unequal" in parts:
            compare(encoder, photos, draws, [[1, 3, 10]])
        if "unknowns" in parts:
            unknowns(encoder, photos, draws, strangers)
        if "corrections" in parts:
            corrections(encoder, photos)


if __name__ == "__main__":
    main()
