"""`edge-sdk evaluate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from edge_sdk.cli.options import (
    MinConfidenceOption,
    RegionOption,
    RunningDevice,
    ThresholdOption,
    TilesOption,
    refuse_with,
)

if TYPE_CHECKING:
    from edge_sdk.tools.box_evaluation import BoxEvaluation
    from edge_sdk.tools.evaluation import Evaluation

_CONFUSIONS_SHOWN = 10


@command()
def evaluate(
    folder: Path,
    *,
    boxes: Annotated[
        bool, Option("--boxes", help="FOLDER is a YOLO, VOC or COCO data set, for `find`.")
    ] = False,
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
    min_confidence: MinConfidenceOption = None,
    tiles: TilesOption = None,
    region: RegionOption = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Measure accuracy on labelled images.

    Each subfolder of FOLDER is a class. Images of a class that the device does not know should be
    unknown, and are counted apart. With --boxes, the data set's validation split is used.

    \b
    Examples:
      edge-sdk evaluate test/ --report report.html
      edge-sdk evaluate --boxes shelves/
    """
    from edge_sdk.base.files import write_file
    from edge_sdk.device.lessons import refuse_boxes
    from edge_sdk.tools import box_evaluation, evaluation
    from edge_sdk.tools.report.boxes import render_boxes
    from edge_sdk.tools.report.page import render_report

    result: Evaluation | BoxEvaluation
    options: dict[str, Any] = {"min_confidence": min_confidence, "tiles": tiles}
    with progress_bars() as progress:
        if boxes:
            refuse_with("with --boxes", region=region)
            result = box_evaluation.evaluate_boxes(
                device, folder, threshold=threshold, progress=progress, **options
            )
            render = partial(render_boxes, result, path=folder)
            say_figures = partial(_say_boxes, result)
        else:
            refuse_with("without --boxes", **options)
            refuse_boxes(folder)
            result = evaluation.evaluate(
                device, folder, threshold=threshold, region=region, progress=progress
            )
            render = partial(render_report, result, folder=folder, region=region)
            say_figures = partial(_say_figures, result)
    for skipped in result.skipped:
        note(f"Skipped {skipped.source}: {skipped.reason}")
    # The figures come first, so that a report that cannot be written does not lose them.
    if as_json:
        say_json(result.record())
    else:
        say_figures()
    for caution in result.cautions:
        note(f"Warning: {caution}")
    if report is not None:
        write_file(report, render(encoder=device.status().encoder or ""))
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


def _say_boxes(result: "BoxEvaluation") -> None:
    from edge_sdk.tools.evaluation import percent
    from edge_sdk.tools.report.boxes import HEADER, cells

    say_table(HEADER, [(label, *cells(one)) for label, one in result.by_class.items()])
    say("")
    overall, frames = result.overall, len(result.outcomes)
    say_fields(
        {
            "mean AP at 0.5": f"{percent(overall.ap)} on {counted(frames, 'frame')}",
            "precision": percent(overall.precision),
            "recall": percent(overall.recall),
            "count off by": f"{overall.count_error:.2f} of {overall.objects / frames:.1f} a frame",
            "AP of any class": percent(result.any_class.ap),
        }
    )
