"""Runs the benchmarks of cuts and advice. docs/benchmarks/abstaining.md has their figures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmarks.abstaining import advice, cuts
from benchmarks.photo_sets import PhotoSet, flatten
from benchmarks.vectors import CachedEncoder
from edge_sdk.cli.console import EXISTING_FOLDER, Choice, command, progress_bars, say
from edge_sdk.encoder.runtime import Encoder

PARTS = ["right", "look-alikes", "labels", "photos", "growth"]
EASY_CLASSES = 9


@command()
def main(
    folders: Annotated[list[Path], Argument(metavar="SET...", click_type=EXISTING_FOLDER)],
    encoder_file: Annotated[Path, Option("--encoder")],
    cache: Annotated[Path, Option(help="For the vectors.")],
    draws: Annotated[int, Option(min=1)] = 5,
    parts: Annotated[list[str], Option("--part", click_type=Choice(PARTS))] = PARTS,
) -> None:
    """Each SET holds train/ and test/, with a subfolder for each class. Figures are in percent.

    \b
    Example:
      python -m benchmarks.abstaining --encoder encoder.onnx --cache vectors/ grocery/ trashnet/
    """
    encoder = CachedEncoder(Encoder.open(encoder_file, threads=1), cache)
    for photos in map(PhotoSet.read, folders):
        with progress_bars() as progress:
            encoder.vectors(flatten(photos.train)[0] + flatten(photos.test)[0], progress)
        say(f"{photos.name}: {len(photos.train)} classes, {draws} draws")
        is_large = len(photos.train) > 2 * EASY_CLASSES
        if "right" in parts:
            cuts.enough_right(encoder, photos, draws)
        if "look-alikes" in parts:
            cuts.look_alikes(encoder, photos, draws, None)
            if is_large:  # A few of many products are seldom alike, which makes an easy set.
                cuts.look_alikes(encoder, photos, 6 * draws, EASY_CLASSES)
        if "labels" in parts:
            advice.wrong_labels(
                encoder, photos, draws, 5 if is_large else min(20, photos.most_shots)
            )
        if "photos" in parts:  # Gains of a point need more draws.
            advice.more_photos(encoder, photos, 12 * draws)
    if "growth" in parts:
        advice.growth(encoder)


if __name__ == "__main__":
    main()
