"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Option

from edge_sdk.cli.console import EXISTING_FILE, FILE, From
from edge_sdk.encoder import MAX_SIZE
from exporter.options import Options

DeviceOption = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where torch computes.")]
OutputOption = Annotated[
    Path, Option("--output", "-o", click_type=FILE, help="The .onnx file to write.")
]
CheckpointOption = Annotated[
    Path | None, Option(click_type=EXISTING_FILE, help="Weights: safetensors or a torch file.")
]


def _numbers(text: str) -> tuple[float, ...]:
    """Read "0.5", "0.485,0.456,0.406", or a list pasted from Python."""
    try:
        return tuple(float(part) for part in re.split(r"[,\s]+", text.strip("[]() ,")))
    except ValueError:
        raise BadParameter(f"{text!r} is not like 0.5 or 0.485,0.456,0.406.") from None


_NETWORK = From(
    Options,
    size=Option(min=1, max=MAX_SIZE, metavar="PX", help="The side of the network's input."),
    resize=Option(
        min=1, max=MAX_SIZE, metavar="PX", help="The shorter side before the centre is cut out."
    ),
    squash=Option("--squash/--crop", help="Stretch pictures to a square, or cut one out."),
    interpolation=Option(help="For resizing."),
    mean=Option(parser=_numbers, metavar="R,G,B", help="Subtracted from pixels of 0 to 1."),
    std=Option(parser=_numbers, metavar="R,G,B", help="What they are then divided by."),
    grey=Option("--grey/--colour", "--grayscale/--color", help="One channel or three."),
    pool=Option(help="How features become one vector."),
    normalise=Option(
        "--normalise/--no-normalise",
        "--normalize/--no-normalize",
        help="Scale vectors to unit length (the default).",
    ),
    head=Option(metavar="LAYER", help="A layer to drop from your own module."),
    name=Option(help="The name to record."),
    licence=Option("--licence", "--license", help="The weights' licence, to record."),
)
NetworkOptions = Annotated[Options, _NETWORK]
