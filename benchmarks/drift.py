"""How soon the running figures notice a change, and how often they cry wolf."""

import random
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, repeat
from pathlib import Path
from statistics import mean
from typing import Annotated

from PIL import ImageFilter
from typer import Argument, Option

from benchmarks.local_fleet import device_with
from benchmarks.photo_sets import PhotoSet, flatten
from benchmarks.vectors import CachedEncoder
from edge_sdk import Device
from edge_sdk.cli.console import EXISTING_FOLDER, command, progress_bars, say_table
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.loading import load_image
from edge_sdk.recognition.drift import Gauge, Sighting, drifting, take

SHOTS, WITHIN, UNCHANGED, RUN = 5, 50, 2000, 10
WARM_UPS, BLURS = (300, 100), (0.01, 0.02)
_TRIALS, _FEW_CLASSES = 24, 9

Pool = Sequence[Sighting]


@command()
def main(
    folders: Annotated[list[Path], Argument(metavar="SET...", click_type=EXISTING_FOLDER)],
    encoder_file: Annotated[Path, Option("--encoder")],
    cache: Annotated[Path, Option(help="For the vectors.")],
    draws: Annotated[int, Option(min=1)] = 24,
    first: Annotated[int, Option(min=0, help="The first draw's seed.")] = 100,
) -> None:
    """Each SET holds train/ and test/, with a subfolder for each class.

    \b
    Example:
      python -m benchmarks.drift --encoder encoder.onnx --cache vectors/ grocery/ trashnet/
    """
    encoder = CachedEncoder(Encoder.open(encoder_file, threads=1), cache)
    columns = [
        _figures(encoder, PhotoSet.read(one), range(first, first + draws)) for one in folders
    ]
    rows = ((name, *(f"{one[name]:.3g}" for one in columns)) for name in columns[0])
    say_table(("", *(one.name for one in folders)), rows)


def _figures(encoder: CachedEncoder, photos: PhotoSet, seeds: range) -> dict[str, float]:
    trials = defaultdict[str, list[float]](list)
    everything = {label: photos.train[label] + photos.test[label] for label in photos.train}
    taught = len(everything) - (len(everything) // 3 if len(everything) > _FEW_CLASSES else 1)
    with tempfile.TemporaryDirectory() as scratch, progress_bars() as progress:
        blurred = {blur: _blurred(photos, blur, Path(scratch)) for blur in BLURS}
        for some in (everything, *blurred.values()):
            encoder.vectors(flatten(some)[0], progress)
        for seed in seeds:
            lessons, chance = photos.draw(seed, [SHOTS], taught), random.Random(seed)
            with device_with(Path(scratch, str(seed)), encoder) as device:
                for label, paths in lessons.items():
                    device.learn(label, paths)
                seen = {
                    label: _sightings(device, [p for p in paths if p not in lessons.get(label, ())])
                    for label, paths in everything.items()
                }
                changes = {"a look-alike": [seen.pop(one) for one in sorted(seen.keys() - lessons)]}
                for blur, some in blurred.items():
                    paths = [path for label in lessons for path in some[label]]
                    changes[f"a blur of {blur:.0%}"] = [_sightings(device, paths)]
            for name, value in _try(list(seen.values()), changes, chance):
                trials[name].append(value)
    return {name: mean(values) for name, values in trials.items()}


def _try(
    classes: Sequence[Pool], changes: dict[str, list[list[Sighting]]], chance: random.Random
) -> Iterator[tuple[str, float]]:
    usual = list(chain.from_iterable(classes))
    for name, pools in changes.items():
        for pool in pools * max(1, _TRIALS // len(pools)):
            for warm_up in WARM_UPS:
                stream = [*_drawn(usual, warm_up, chance), *_drawn(pool, WITHIN, chance)]
                stood, *alarms = _alarms(stream)[warm_up - 1 :]
                if not stood:  # A false alarm must not pass as a catch.
                    yield f"{name} after {warm_up}, % noticed", 100 * any(alarms)
    for _ in range(_TRIALS // 3):
        runs = (_drawn(chance.choice(classes), RUN, chance) for _ in range(UNCHANGED // RUN))
        streams = {"shuffled": _drawn(usual, UNCHANGED, chance), "in runs": [*chain(*runs)]}
        for name, stream in streams.items():
            said = _alarms(stream)
            yield f"unchanged and {name}, alarms", sum(now > was for was, now in pairwise(said))


def _drawn(pool: Pool, count: int, chance: random.Random) -> list[Sighting]:
    """A picture comes again only when all have come."""
    rounds = (chance.sample(one, len(one)) for one in repeat(pool))
    return list(islice(chain.from_iterable(rounds), count))


def _alarms(stream: Pool) -> list[bool]:
    """Whether it stands, after each picture."""
    gauges, said = defaultdict[str, Gauge](Gauge.new), []
    for sighting in stream:
        take(gauges, sighting)
        said.append(any(one.is_low for one in gauges.values()) and bool(drifting(gauges)))
    return said


def _sightings(device: Device, paths: Sequence[Path]) -> list[Sighting]:
    return [Sighting.of(device.predict(path)) for path in paths]


def _blurred(photos: PhotoSet, share: float, folder: Path) -> dict[str, list[Path]]:
    """The test photos, under a Gaussian whose deviation is this share of their shorter side."""
    copies = defaultdict[str, list[Path]](list)
    for number, (path, label) in enumerate(zip(*flatten(photos.test), strict=True)):
        picture, copy = load_image(path), folder / f"{share}-{number}.jpg"
        picture.filter(ImageFilter.GaussianBlur(share * min(picture.size))).save(copy, quality=90)
        copies[label].append(copy)
    return copies


if __name__ == "__main__":
    main()
