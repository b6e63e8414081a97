"""`edge-sdk fetch-encoder`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edge_sdk.cli.console import (
    FILE,
    JsonFlag,
    command,
    progress_bars,
    say,
    say_json,
    size_option,
)
from edge_sdk.cli.options import refuse_with
from edge_sdk.encoder.default.catalogue import DEFAULT_SIZE, PATCHES_SIZE, DefaultPrecision
from edge_sdk.encoder.default.making import fetch_default, fetch_patch_encoder
from edge_sdk.encoder.metadata import read_info
from edge_sdk.errors import StorageError


@command()
def fetch_encoder(
    output: Annotated[
        Path, Option("--output", "-o", click_type=FILE, help="The .onnx file to write.")
    ],
    size: Annotated[
        int | None, size_option("The side of what it sees, if not 168. Larger is more accurate.")
    ] = None,
    patches: Annotated[
        bool, Option("--patches", help="The patch encoder instead, which `find` needs.")
    ] = False,
    precision: Annotated[
        DefaultPrecision, Option(help="int8 is a quarter of the size, and quicker on a CPU.")
    ] = "float32",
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
        if patches:
            refuse_with("with --patches", size=size)
            size = PATCHES_SIZE
            fetch_patch_encoder(output, precision, progress)
        else:
            size = DEFAULT_SIZE if size is None else size
            fetch_default(output, size=size, precision=precision, progress=progress)
    info = read_info(output, patches=patches)
    if (written := (info.preprocessing.size, info.precision)) != (size, precision):
        raise StorageError("Another command wrote {} too, at {} px in {}.".format(output, *written))
    if as_json:
        facts = {"name": info.name, "size": size, "space": info.space, "precision": precision}
        say_json({"path": str(output), **facts})
    else:
        say(f"Wrote {output}: {info.name} at {size} px in {precision}, space {info.space}.")
