"""`exporter build` and `exporter default-catalogue`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk.cli.console import FILE, JsonFlag, command, note, progress_bars, say, say_json
from exporter.cli.options import CheckpointOption, NetworkOptions, OutputOption
from exporter.cli.report import describe, say_description
from exporter.extra import require_exporter
from exporter.outputs import protect_source


@command()
def build(
    backbone: str,
    *,
    output: OutputOption,
    checkpoint: CheckpointOption = None,
    patches: Annotated[
        bool, Option("--patches", help="A patch encoder for `edge-sdk find`, by default of 448 px.")
    ] = False,
    options: NetworkOptions,
    as_json: JsonFlag = False,
) -> None:
    """Trace a network into an encoder.

    Nothing is written unless the graph gives the same vectors as torch.

    BACKBONE is timm:NAME, hf:REPO, module:factory, or one of dinov2-small, resnet18,
    resnet18-untrained, conv4, mnist-cnn, cifar-cnn and mnist-dense. What no option sets comes
    from the model's own configuration.

    \b
    Examples:
      exporter build dinov2-small --size 224 --output encoder.onnx
      exporter build timm:resnet18.a1_in1k --checkpoint tuned.pt --output encoder.onnx
      exporter build my_package.models:make --size 96 --squash --output encoder.onnx
      exporter build resnet18 --patches --output patches.onnx
    """
    require_exporter()
    protect_source(checkpoint, output)
    from exporter.building.export import export_network
    from exporter.building.loading import UNTRAINED, load_network, load_patch_network

    if backbone in UNTRAINED and not checkpoint:
        note(f"Warning: without --checkpoint, {backbone} has random weights. See `exporter train`.")
    load = load_patch_network if patches else load_network
    export = export_network(load(backbone, options, checkpoint), output)
    if as_json:
        say_json({**describe(output), "cosine": export.cosine})
    else:
        say_description(describe(output))
        say(f"It matches torch on photographs to a cosine of {export.cosine:.6f}.")


@command(hidden=True)
def default_catalogue(output: Annotated[Path, Argument(click_type=FILE)]) -> None:
    """Measure what edge_sdk ships about its default encoder. For work on the project itself.

    \b
    Example:
      exporter default-catalogue edge_sdk/encoder/default/catalogue.safetensors
    """
    require_exporter()
    from exporter.building.default_catalogue import write_catalogue

    with progress_bars() as progress:
        write_catalogue(output, progress)
