"""`edge-sdk fetch-encoder`."""

from pathlib import Path

import click

from edge_sdk.cli.console import json_option, progress_bars, say, say_json
from edge_sdk.cli.options import FILE
from edge_sdk.encoder.default.making import DEFAULT_SIZE, SIZES, fetch_default
from edge_sdk.encoder.metadata import read_info
from edge_sdk.errors import StorageError


@click.command("fetch-encoder")
@click.option("--output", "-o", required=True, type=FILE, help="The .onnx file to write.")
@click.option(
    "--size",
    type=click.Choice(SIZES),
    default=DEFAULT_SIZE,
    show_default=True,
    help="The side of the picture that it sees. Larger is more accurate, and slower.",
)
@click.option("--home", expose_value=False, hidden=True)  # Every command takes it.
@json_option
def fetch_encoder(output: Path, size: int, as_json: bool) -> None:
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
