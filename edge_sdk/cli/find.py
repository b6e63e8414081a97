"""`edge-sdk find`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from edge_sdk import shapes
from edge_sdk.cli.console import JsonFlag, command, say, say_json
from edge_sdk.cli.drawings import Drawings, draw_option
from edge_sdk.cli.options import (
    LabelsOption,
    MinConfidenceOption,
    MinProbabilityOption,
    RegionOption,
    RunningDevice,
    ThresholdOption,
    TilesOption,
)
from edge_sdk.cli.predict import answers


@command()
def find(
    paths: Annotated[list[str], Argument(metavar="PATH...")],
    *,
    draw: Annotated[Path | None, draw_option("its boxes and counts", "found")] = None,
    threshold: ThresholdOption = None,
    min_probability: MinProbabilityOption = None,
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
    from edge_sdk.images.drawing import marks_of, say_found

    ask = partial(device.find, labels=labels, threshold=threshold, region=region)
    ask = partial(ask, min_probability=min_probability, min_confidence=min_confidence, tiles=tiles)
    drawings = Drawings(draw, "found")
    for path, found in answers(device, paths, "Finding", ask, find=True):
        if as_json:
            say_json(shapes.found(path, found))
        else:
            say(f"{path}: {say_found(found)}")
        drawings.add(path, marks_of(found), say_found(found))
    drawings.report()
