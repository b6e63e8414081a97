"""The `exporter` command. Its commands import torch only once they run."""

from edge_sdk.cli.console import program

_COMMANDS = {
    "build": "build",
    "default-catalogue": "build",
    "federate": "federate",
    "inspect": "report",
    "quantize": "quantize",
    "train": "train",
}

main = program(
    __name__,
    _COMMANDS,
    help="""Make encoders: the ONNX files with which devices turn pictures into vectors.

    \b
    Example:
      exporter build timm:resnet18.a1_in1k --output encoder.onnx
    """,
)
