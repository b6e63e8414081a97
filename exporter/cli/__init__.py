"""The `exporter` command. Its commands import torch only once they run."""

import click

from edge_sdk.cli.console import Program
from exporter.cli.build import build, default_graphs
from exporter.cli.federate import federate
from exporter.cli.quantize import quantize
from exporter.cli.report import inspect
from exporter.cli.train import train


@click.group(cls=Program, commands=[build, train, federate, quantize, inspect, default_graphs])
@click.version_option(package_name="edge-fewshot")
def main() -> None:
    """Make encoders: the ONNX files with which devices turn pictures into vectors.

    \b
    Example:
      exporter build timm:resnet18.a1_in1k --output encoder.onnx
    """
