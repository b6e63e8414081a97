"""`edge-sdk learn`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from edge_sdk.base.labels import clean_label
from edge_sdk.cli.console import (
    JsonFlag,
    UsageError,
    above_zero,
    command,
    counted,
    note,
    progress_bars,
    say,
    say_json,
    warn,
)
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import (
    FalseRejectsOption,
    LearningDevice,
    RegionOption,
    TilesOption,
    refuse_with,
)
from edge_sdk.errors import ImageError, InputError
from edge_sdk.results import Learned, LearnedFrames

if TYPE_CHECKING:
    from edge_sdk.device import Device
    from edge_sdk.images.loading import ImageInput, Region


@command()
def learn(
    paths: Annotated[list[str], Argument(metavar="PATH...", envvar="EDGE_SDK_SOURCE")],
    *,
    label: Annotated[
        str | None, Option("--class", metavar="LABEL", help="The class that all the images show.")
    ] = None,
    variant: Annotated[
        str | None, Option(metavar="NAME", help='One look of the class, such as "bagged".')
    ] = None,
    boxes: Annotated[
        bool, Option("--boxes", help="PATH is a YOLO, VOC or COCO data set, for `find`.")
    ] = False,
    tiles: TilesOption = None,
    good: Annotated[
        bool, Option("--good", help="The items are undamaged. Teach `inspect` too.")
    ] = False,
    false_rejects: FalseRejectsOption = None,
    hold: Annotated[
        bool, Option("--hold", help="Teach this device alone, until `share` or `forget`.")
    ] = False,
    by: Annotated[str | None, Option(metavar="WHO", help="For the list of lessons.")] = None,
    remark: Annotated[
        str | None, Option("--note", metavar="TEXT", help="For that list too.")
    ] = None,
    frames: Annotated[
        int,
        Option(
            min=1, max=100, metavar="N", help="The most frames to pick from each camera or video."
        ),
    ] = 10,
    duration: Annotated[
        float | None,
        Option(
            click_type=above_zero(1e9),
            metavar="S",
            help="Pick them from this many seconds.  [default: all of a file, 5 of a live source]",
        ),
    ] = None,
    region: RegionOption = None,
    device: LearningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Teach a class from images, folders, a video or a camera.

    From a camera's index, a video file or an RTSP address, sharp and varied frames are picked.
    $EDGE_SDK_SOURCE stands in for PATH, and keeps a password out of the list of processes.
    Without --class, each subfolder of PATH is a class. An image that was taught under another
    name moves. A joined device then tries to sync for a few seconds; if it cannot, the class works
    here and stays queued for the fleet.

    With --boxes, PATH is a data set's folder, data.yaml or JSON file. Its training split is taught.

    \b
    Examples:
      edge-sdk learn --class cat images/
      edge-sdk learn --class cat clip.mp4
      edge-sdk learn products/
      edge-sdk learn --boxes shelves/
      edge-sdk learn --class bottle --good good/
      edge-sdk learn --class dent --hold --by 'day shift' dents/
    """
    from edge_sdk.camera.sources import is_source
    from edge_sdk.device.arguments import check_call
    from edge_sdk.device.lessons import Lesson, by_subfolder, learn_each

    check_call(hold, by, remark)
    call: dict[str, Any] = {"hold": hold, "by": by, "note": remark}
    if not good:
        refuse_with("without --good", false_rejects=false_rejects)
    elif label is None or boxes:
        # In the usual layouts, the subfolders are "good" and kinds of defect.
        raise UsageError("--good needs --class LABEL, and does not go with --boxes.")
    if boxes:
        refuse_with("with --boxes", class_=label, variant=variant, duration=duration, region=region)
        if any(map(is_source, paths)):  # Its address may hold a password.
            raise InputError("A camera or a video has no boxes. Give a data set.")
        for path in paths:
            with progress_bars() as progress:
                _report_frames(
                    device.learn_boxes(path, tiles=tiles, progress=progress, **call), as_json
                )
        _pass_on(device, hold, as_json)
        return
    refuse_with("without --boxes", tiles=tiles)
    sources, lessons, filmed = list(filter(is_source, paths)), list[Lesson](), None
    if label is None:
        if sources:
            raise InputError("A camera or a video shows one class. Name it with --class LABEL.")
        lessons, disputes = by_subfolder(paths, region)
        for dispute in disputes:
            note(dispute)
    else:
        # Checked now, not after somebody has posed for the camera.
        label = clean_label(label)
        variant = None if variant is None else clean_label(variant, "variant")
        if files := [path for path in paths if not is_source(path)]:
            lessons.append(Lesson(label, files, region))
        if sources:
            picked = [one for source in sources for one in _pick(source, frames, duration, region)]
            lessons.append(filmed := Lesson(label, picked))
    with progress_bars() as progress:
        outcomes = learn_each(device, lessons, progress, variant=variant, good=good, **call)
        for lesson, outcome in outcomes:
            if isinstance(outcome, ImageError):
                note(outcome)
            else:
                outcome = _at_rate(device, outcome, false_rejects) if false_rejects else outcome
                _report(outcome, "frame" if lesson is filmed else "image", as_json)
    _pass_on(device, hold, as_json)


def _pass_on(device: "Device", hold: bool, as_json: bool) -> None:
    if not hold:
        share_briefly(device, as_json)
    elif held := [one.id for one in device.lessons() if one.state == "held"]:
        which = held[0] if len(held) == 1 else "ID"
        (note if as_json else say)(
            f"This device holds {counted(len(held), 'lesson')}. Try with `edge-sdk evaluate`, then "
            f"run `edge-sdk share` or `edge-sdk forget --lesson {which}`."
        )


def _at_rate(device: "Device", learned: Learned, false_rejects: float) -> Learned:
    """Store the rate, and say what that one lacks."""
    too_few = device.calibrate(learned.label, false_rejects=false_rejects).warning
    others = (one for one in learned.warnings if one.kind != "few-pictures")
    return replace(learned, warnings=(*others, *filter(None, [too_few])))


def _pick(
    text: str, count: int, duration_s: float | None, region: "Region | None"
) -> Sequence["ImageInput"]:
    from edge_sdk.camera import Camera
    from edge_sdk.camera.sources import Source

    source = Source.parse(text)
    with Camera.open(text, region=region) as camera, progress_bars() as progress:
        if source.kind != "file":
            note(f"Looking through {source.name}. Turn the object slowly.")
        picked = camera.pick(count, duration_s=duration_s, progress=progress)
    if len(picked) == 1 < count:
        note(f"Warning: {source.name} showed only one sharp view. Several make a better class.")
    return picked


def _report(learned: Learned, noun: str, as_json: bool) -> None:
    known = _say_troubles(learned)
    if as_json:
        say_json(asdict(learned))
    else:
        say(f"Learned {learned.label} from {counted(len(learned.example_ids), noun)}{known}.")


def _report_frames(learned: LearnedFrames, as_json: bool) -> None:
    known = _say_troubles(learned)
    for one in learned.classes:
        _report(one, "box", as_json)
    frames = counted(len(learned.frame_ids), "frame")
    (note if as_json else say)(f"Learned where objects are from {frames}{known}.")


def _say_troubles(learned: Learned | LearnedFrames) -> str:
    """Gives a remark on what was taught before, if anything was."""
    duplicates = sum(skipped.duplicate for skipped in learned.skipped)
    for skipped in learned.skipped:
        if not skipped.duplicate:
            note(f"Skipped {skipped.source}: {skipped.reason}")
    for warning in learned.warnings:
        warn(warning)
    return f" ({duplicates:,} taught before)" if duplicates else ""
