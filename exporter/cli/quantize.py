"""`exporter quantize`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from edge_sdk.cli.console import (
    EXISTING_FILE,
    EXISTING_FOLDER,
    JsonFlag,
    UsageError,
    command,
    progress_bars,
    say_fields,
    say_json,
)
from edge_sdk.encoder import Target
from exporter.cli.options import OutputOption
from exporter.extra import require_quantiser


@command()
def quantize(
    file: Annotated[Path, Argument(click_type=EXISTING_FILE)],
    output: OutputOption,
    precision: Annotated[
        Literal["float16", "int8", "qdq"] | None,
        Option(
            help="float16 suits GPUs, int8 CPUs, qdq NPUs. "
            "Default: int8, or qdq with --calibration."
        ),
    ] = None,
    calibration: Annotated[
        Path | None,
        Option(click_type=EXISTING_FOLDER, help="For qdq: pictures like those devices will see."),
    ] = None,
    target: Annotated[Target | None, Option(help="For qdq: Qualcomm's NPU.")] = None,
    check: Annotated[
        Path | None,
        Option(
            click_type=EXISTING_FOLDER, help="Judge the copy on these, not on stock photographs."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a smaller copy of an encoder, in the same space. A collapsed copy is refused.

    \b
    Examples:
      exporter quantize encoder.onnx --output encoder-int8.onnx
      exporter quantize encoder.onnx --calibration photos/ --target qnn --output encoder-qnn.onnx
    """
    precision = precision or ("qdq" if calibration or target else "int8")
    if precision == "qdq" and not calibration:
        raise UsageError("A qdq copy needs --calibration DIR, with typical pictures in it.")
    if precision != "qdq" and (calibration or target):
        raise UsageError(f"--calibration and --target are for qdq, not for {precision}.")
    require_quantiser()
    from exporter.quantising.copies import quantize as make_copy

    with progress_bars() as progress:
        copy = make_copy(
            file,
            output,
            precision=precision,
            target=target,
            calibration=calibration,
            check=check,
            progress=progress,
        )
    original_bytes, copy_bytes = file.stat().st_size, output.stat().st_size
    fidelity = copy.fidelity
    if as_json:
        say_json(
            {
                "path": str(output),
                "space": copy.info.space,
                "precision": precision,
                "target": target,
                "bytes": copy_bytes,
                "original_bytes": original_bytes,
                "latency_ms": copy.copy_ms,
                "original_latency_ms": copy.original_ms,
                "pictures": copy.pictures,
                **asdict(fidelity),
            }
        )
        return
    agreement = f"{fidelity.neighbour_agreement:.0%} of {copy.pictures} pictures"
    say_fields(
        {
            "file": f"{output} ({precision}, space {copy.info.space})",
            "size": f"{copy_bytes / 1e6:.1f} MB, from {original_bytes / 1e6:.1f}",
            "speed": f"{copy.copy_ms:.1f} ms on one CPU thread here, from {copy.original_ms:.1f}",
            "cosine": f"{fidelity.mean_cosine:.4f} mean, {fidelity.worst_cosine:.4f} worst",
            "neighbours": f"the same for {agreement}",
        }
    )
