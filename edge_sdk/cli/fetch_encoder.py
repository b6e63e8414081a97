"""`edge-sdk fetch-encoder`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edge_sdk.cli.console import FILE, Choice, JsonFlag, command, progress_bars, say, say_json
from edge_sdk.encoder.default.making import DEFAULT_SIZE, SIZES, fetch_default
from edge_sdk.encoder.metadata import read_info
from edge_sdk.errors import StorageError


@command()
def fetch_encoder(
    output: Annotated[
        Path, Option("--output", "-o", click_type=FILE, help="The .onnx file to write.")
    ],
    size: Annotated[
        int,
        Option(
            click_type=Choice(SIZES),
            help="The side of the picture that it sees. Larger is more accurate, and slower.",
        ),
    ] = DEFAULT_SIZE,
    as_json: JsonFlag = False,
) -> None:
    """Save the default encoder, for devices with no network.

    The weights (88 MB) come once from huggingface.co, or from the mirror in HF_ENDPOINT.

    \b
    Example:
      edge-sdk fetch-encoder --output encoder.onnx
      edge-sdk learn --encoder encoder.onnx --class cat images/
    """
    with progress_bars() as progress:
        fetch_default(output, size=size, progress=progress)
    info = read_info(output)
    if info.preprocessing.size != size:
        raise StorageError(f"Another command wrote {output} too, at {info.preprocessing.size} px.")
    if as_json:
        say_json({"path": str(output), "name": info.name, "size": size, "space": info.space})
    else:
        say(f"Wrote {output}: {info.name} at {size} px, space {info.space}.")
