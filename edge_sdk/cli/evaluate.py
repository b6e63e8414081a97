"""`edge-sdk evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edge_sdk.cli.console import (
    FILE,
    JsonFlag,
    command,
    counted,
    note,
    progress_bars,
    say,
    say_fields,
    say_json,
    say_table,
)
from edge_sdk.cli.options import RegionOption, RunningDevice, ThresholdOption

if TYPE_CHECKING:
    from edge_sdk.tools.evaluation import Evaluation

_CONFUSIONS_SHOWN = 10


@command()
def evaluate(
    folder: Path,
    *,
    report: Annotated[
        Path | None,
        Option(
            click_type=FILE,
            metavar="FILE.html",
            help="Also write a page with charts and thumbnails of the mistakes, "
            "which only you can read.",
        ),
    ] = None,
    threshold: ThresholdOption = None,
    region: RegionOption = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Measure accuracy on labelled images.

    Each subfolder of FOLDER is a class. Images of a class that the device does not know should be
    unknown, and are counted apart.

    \b
    Example:
      edge-sdk evaluate test/ --report report.html
    """
    from edge_sdk.base.files import write_file
    from edge_sdk.tools import evaluation
    from edge_sdk.tools.report.page import render_report

    with progress_bars() as progress:
        result = evaluation.evaluate(
            device, folder, threshold=threshold, region=region, progress=progress
        )
    for skipped in result.skipped:
        note(f"Skipped {skipped.source}: {skipped.reason}")
    # The figures come first, so that a report that cannot be written does not lose them.
    if as_json:
        say_json(result.record())
    else:
        _say_figures(result)
    for caution in result.cautions:
        note(f"Warning: {caution}")
    if report is not None:
        encoder = device.status().encoder or ""
        write_file(report, render_report(result, folder=folder, encoder=encoder, region=region))
        note(f"Wrote {report}.")


def _say_figures(result: "Evaluation") -> None:
    """The totals come last, where a long list of classes does not push them off the screen."""
    from edge_sdk.tools.evaluation import percent

    rows = []
    for label, tally in result.by_class.items():
        accuracy = "untaught" if label in result.untaught_labels else percent(tally.accuracy)
        rows.append((label, accuracy, tally.right, tally.wrong, tally.unknown))
    say_table(("class", "accuracy", "right", "wrong", "unknown"), rows)
    if worst := result.confusions[:_CONFUSIONS_SHOWN]:
        say("")
        pairs = [(one.truth, one.predicted, one.count) for one in worst]
        say_table(("class", "taken for", "images"), pairs)
    say("")
    taught, untaught, totals = result.taught, result.untaught, {}
    if taught.images:
        totals["accuracy"] = f"{percent(taught.accuracy)} of {counted(taught.images, 'image')}"
        totals["unknown"] = f"{percent(taught.unknown_rate)} at threshold {result.threshold:g}"
        totals["accuracy at threshold 0"] = percent(result.at(0).taught.accuracy)
    if untaught.images:
        totals["untaught classes"] = (
            f"{percent(untaught.unknown_rate)} unknown, of {counted(untaught.images, 'image')}"
        )
    say_fields(totals)
