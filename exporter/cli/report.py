"""`exporter inspect`, and the description of an encoder that other commands print too."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from edge_sdk import EncoderError
from edge_sdk.base import require_extra, sha256_of
from edge_sdk.cli.console import EXISTING_FILE, JsonFlag, command, say, say_fields, say_json
from edge_sdk.encoder import read_info


@command()
def inspect(
    files: Annotated[list[Path], Argument(metavar="FILE...", click_type=EXISTING_FILE)],
    as_json: JsonFlag = False,
) -> None:
    """Show an encoder's space, preprocessing and graph.

    \b
    Example:
      exporter inspect encoder.onnx
    """
    require_extra("exporter", "onnx")
    for index, path in enumerate(files):
        if index and not as_json:
            say("")
        (say_json if as_json else say_description)(describe(path))


def describe(path: Path) -> dict[str, Any]:
    from exporter.building.graphs import read_graph

    info = read_info(path, patches=None)
    model = read_graph(path)
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    if "" not in opsets:
        raise EncoderError(f"{path} is not a usable encoder. It names no ONNX opset.")
    operators = Counter(
        f"{node.domain}.{node.op_type}".removeprefix(".") for node in model.graph.node
    )
    return {
        "path": str(path),
        "name": info.name,
        "space": info.space,
        "dimensions": info.dimensions,
        "grid": info.grid,
        "normalised": info.normalised,
        "precision": info.precision,
        "target": info.target,
        "licence": info.licence,
        "preprocessing": asdict(info.preprocessing),
        "input_shape": info.preprocessing.shape,
        "opset": opsets[""],
        "ir_version": model.ir_version,
        "operators": dict(operators.most_common()),
        "bytes": path.stat().st_size,
        "sha256": sha256_of(path),
    }


def say_description(facts: dict[str, Any]) -> None:
    steps = facts["preprocessing"]
    sides = "both sides" if steps["squash"] else "shorter side"
    mean, std = (" ".join(f"{number:g}" for number in steps[name]) for name in ("mean", "std"))
    rows = {
        "file": f"{facts['path']} ({facts['bytes'] / 1e6:,.1f} MB)",
        "name": facts["name"],
        "licence": facts["licence"],
        "space": facts["space"],
        "vector": f"{facts['dimensions']:,} dimensions, "
        + ("unit length" if facts["normalised"] else "not normalised"),
        "patches": facts["grid"] and f"{facts['grid']} x {facts['grid']}",
        "picture": f"{sides} to {steps['resize']} px ({steps['interpolation']}), "
        f"centre {steps['size']} px",
        "pixels": f"{'grey' if steps['grey'] else 'RGB'}, mean {mean}, std {std}",
        "precision": facts["precision"] + (f" for {facts['target']}" if facts["target"] else ""),
        "graph": f"opset {facts['opset']}, IR {facts['ir_version']}, "
        f"input {list(facts['input_shape'])}",
        "operators": ", ".join(f"{count} {name}" for name, count in facts["operators"].items()),
        "sha256": facts["sha256"],
    }
    say_fields(rows)
