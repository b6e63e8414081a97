"""`edge-sdk evaluate`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edge_sdk.cli.console import (
    EXISTING_FOLDER,
    FILE,
    JsonFlag,
    UsageError,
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
    FalseRejectsOption,
    MinConfidenceOption,
    MinProbabilityOption,
    RegionOption,
    RunningDevice,
    ThresholdOption,
    TilesOption,
    refuse_with,
)

if TYPE_CHECKING:
    from edge_sdk.tools.box_evaluation import BoxEvaluation
    from edge_sdk.tools.evaluation import Evaluation
    from edge_sdk.tools.inspection_evaluation import InspectionEvaluation

_CONFUSIONS_SHOWN = 10


@command()
def evaluate(
    folder: Annotated[Path | None, Argument()] = None,
    *,
    boxes: Annotated[
        bool, Option("--boxes", help="FOLDER is a YOLO, VOC or COCO data set, for `find`.")
    ] = False,
    label: Annotated[
        str | None, Option("--class", metavar="LABEL", help="Measure `inspect`, for this class.")
    ] = None,
    good: Annotated[
        list[Path] | None,
        Option(click_type=EXISTING_FOLDER, metavar="DIR", help="Its good items; repeatable."),
    ] = None,
    bad: Annotated[
        list[Path] | None,
        Option(click_type=EXISTING_FOLDER, metavar="DIR", help="Its damaged items; repeatable."),
    ] = None,
    false_rejects: FalseRejectsOption = None,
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
    min_probability: MinProbabilityOption = None,
    min_confidence: MinConfidenceOption = None,
    tiles: TilesOption = None,
    region: RegionOption = None,
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Measure accuracy on labelled images.

    Each subfolder of FOLDER is a class. Images of a class that the device does not know should be
    unknown, and are counted apart. With --boxes, the data set's validation split is used.
    With --good and --bad, items fail above --threshold. If the device holds lessons, this also
    shows the figures without them.

    \b
    Examples:
      edge-sdk evaluate test/ --report report.html
      edge-sdk evaluate --boxes shelves/
      edge-sdk evaluate --class bottle --good test/good/ --bad test/broken/
    """
    from edge_sdk.base.files import write_file
    from edge_sdk.device.lessons import refuse_boxes
    from edge_sdk.tools import box_evaluation, evaluation, inspection_evaluation
    from edge_sdk.tools.report.boxes import render_boxes
    from edge_sdk.tools.report.inspection import render_inspection
    from edge_sdk.tools.report.page import render_report

    result: Evaluation | BoxEvaluation | InspectionEvaluation
    before: Evaluation | BoxEvaluation | InspectionEvaluation | None
    options: dict[str, Any] = {"min_confidence": min_confidence, "tiles": tiles}
    cuts: dict[str, Any] = {"threshold": threshold, "min_probability": min_probability}
    if not (inspected := [*(good or ()), *(bad or ())]):
        refuse_with("without --good or --bad", class_=label, false_rejects=false_rejects)
    with progress_bars() as progress:
        if inspected and label is not None and folder is None:
            refuse_with("with --good or --bad", boxes=boxes or None, **options)
            refuse_with("with --good or --bad", min_probability=min_probability)
            options = {"threshold": threshold, "false_rejects": false_rejects, "region": region}
            result, before = evaluation.before_and_after(
                device,
                lambda on: inspection_evaluation.evaluate_inspection(
                    on, label, good or (), bad or (), progress=progress, **options
                ),
            )
            render = partial(render_inspection, result, folder=inspected[0].parent, region=region)
            say_figures = partial(_say_both, _say_inspection, before, result)
        elif inspected or folder is None:
            raise UsageError("Give either a FOLDER, or --class with --good and --bad.")
        elif boxes:
            refuse_with("with --boxes", region=region)
            options |= cuts
            result, before = evaluation.before_and_after(
                device,
                lambda on: box_evaluation.evaluate_boxes(on, folder, progress=progress, **options),
            )
            render = partial(render_boxes, result, path=folder)
            say_figures = partial(_say_both, _say_boxes, before, result)
        else:
            refuse_with("without --boxes", **options)
            refuse_boxes(folder)
            result = evaluation.evaluate(device, folder, region=region, progress=progress, **cuts)
            render = partial(
                render_report, result, folder=folder, region=region, command_for=_storing
            )
            before, say_figures = result.before, partial(_say_figures, result)
    for skipped in result.skipped:
        note(f"Skipped {skipped.source}: {skipped.reason}")
    # The figures come first, so that a report that cannot be written does not lose them.
    if as_json:
        say_json({**result.record(), "before": before and before.record()})
    else:
        say_figures()
    for caution in result.cautions:
        note(f"Warning: {caution}")
    if report is not None:
        status = device.status()
        write_file(
            report, render(encoder=(status.patch_encoder if inspected else status.encoder) or "")
        )
        note(f"Wrote {report}.")


def _storing(cuts: tuple[float, float]) -> str:
    return "edge-sdk configure --threshold {:g} --min-probability {:g}".format(*cuts)


def _say_both(say_one: Callable[[Any], None], before: object, result: object) -> None:
    if before:
        say("Before the held lessons:")
        say_one(before)
        say("")
        say("With them:")
    say_one(result)


def _say_figures(result: "Evaluation") -> None:
    """The totals come last, where a long list of classes does not push them off the screen."""
    from edge_sdk.tools.evaluation import percent

    rows, before = [], result.before
    columns = {"before": before, "after": result} if before else {"accuracy": result}
    for label, tally in result.by_class.items():
        shares = (one.accuracy_of(label) for one in columns.values())
        cells = ["untaught" if share is None else percent(share) for share in shares]
        rows.append(
            (label, *cells, tally.right, tally.wrong, tally.unknown - tally.unsure, tally.unsure)
        )
    say_table(("class", *columns, "right", "wrong", "unknown", "unsure"), rows)
    if worst := result.confusions[:_CONFUSIONS_SHOWN]:
        say("")
        pairs = [(one.truth, one.predicted, one.count) for one in worst]
        say_table(("class", "taken for", "images"), pairs)
    say("")
    taught, untaught, totals = result.taught, result.untaught, {}
    if taught.images:
        totals["accuracy"] = f"{percent(taught.accuracy)} of {counted(taught.images, 'image')}"
        if before and (old := before.taught).images:
            totals["before the held lessons"] = f"{percent(old.accuracy)} of {old.images:,}"
        totals["unknown or unsure"] = f"{percent(taught.unknown_rate)} at {result.say_cuts()}"
        totals["right, of the answers"] = percent(taught.precision)
        totals["accuracy at threshold 0"] = percent(result.at(0).taught.accuracy)
    if untaught.images:
        totals["untaught classes"] = (
            f"{percent(untaught.unknown_rate)} refused, of {counted(untaught.images, 'image')}"
        )
        if before and (old := before.untaught).images:
            totals["refused before"] = f"{percent(old.unknown_rate)} of {old.images:,}"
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


def _say_inspection(result: "InspectionEvaluation") -> None:
    from edge_sdk.tools.evaluation import percent
    from edge_sdk.tools.report.inspection import HEADER, cells

    if result.choices:
        say_table(HEADER, map(cells, result.choices))
        say("")
    cut, (good, bad) = result.in_use, (len(result.scores(bad=one)) for one in (False, True))
    say_fields(
        {
            "AUROC": percent(result.auroc),
            "threshold in use": f"{cut.threshold:.3f}",
            "caught": f"{percent(cut.caught)} of {counted(bad, 'damaged item')}",
            "falsely rejected": f"{percent(cut.falsely_rejected)} of {counted(good, 'good item')}",
        }
    )
