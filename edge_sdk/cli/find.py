"""`edge-sdk find`."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk import shapes
from edge_sdk.cli.console import FOLDER, JsonFlag, command, counted, note, say, say_json
from edge_sdk.cli.options import (
    LabelsOption,
    MinConfidenceOption,
    RegionOption,
    RunningDevice,
    ThresholdOption,
    TilesOption,
)
from edge_sdk.cli.predict import answers
from edge_sdk.results import Found

# A file's name has 255 bytes at most, and that of its scratch file is longer.
_MOST_STEM_BYTES = 180


@command()
def find(
    paths: Annotated[list[str], Argument(metavar="PATH...")],
    *,
    draw: Annotated[
        Path | None,
        Option(
            click_type=FOLDER,
            metavar="DIR",
            help="Also write each image there with its boxes and counts, as NAME-found.jpg.",
        ),
    ] = None,
    threshold: ThresholdOption = None,
    labels: LabelsOption = None,
    min_confidence: MinConfidenceOption = None,
    tiles: TilesOption = None,
    region: RegionOption = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Find, name and count the objects in each image.

    `learn --boxes` teaches where objects are, on this device or on any of its fleet.

    \b
    Examples:
      edge-sdk find shelf.jpg
      edge-sdk find --json --draw drawn/ photos/
    """
    from edge_sdk.images.drawing import say_found

    ask = partial(device.find, labels=labels, threshold=threshold, region=region)
    ask = partial(ask, min_confidence=min_confidence, tiles=tiles)
    names = set[str]()
    for path, found in answers(device, paths, "Finding", ask, find=True):
        if as_json:
            say_json(shapes.found(path, found))
        else:
            say(f"{path}: {say_found(found)}")
        if draw:
            _draw(path, found, draw, names)
    if draw:
        note(f"Drew {counted(len(names), 'picture')} in {draw}.")


def _draw(path: str, found: Found, folder: Path, taken: set[str]) -> None:
    """Namesakes from different folders get a number."""
    from edge_sdk.base.files import write_file
    from edge_sdk.images.drawing import drawn, marks_of, say_found

    stem = Path(path).stem.encode(errors="replace")[:_MOST_STEM_BYTES].decode(errors="ignore")
    choices = (f"{stem}{f'-{number}' * (number > 1)}-found.jpg" for number in count(1))
    name = next(one for one in choices if one.casefold() not in taken)
    write_file(folder / name, drawn(path, marks_of(found), say_found(found)), private=False)
    taken.add(name.casefold())
