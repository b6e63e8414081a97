"""`edge-sdk learn`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from edge_sdk.base.labels import clean_label
from edge_sdk.cli.console import JsonFlag, counted, note, progress_bars, say, say_json
from edge_sdk.cli.console.programs import command
from edge_sdk.cli.fleet import share_briefly
from edge_sdk.cli.options import RegionOption, RunningDevice, above_zero
from edge_sdk.errors import ImageError, InputError
from edge_sdk.results import Learned

if TYPE_CHECKING:
    from edge_sdk.images.loading import ImageInput, Region


class _Lesson(NamedTuple):
    label: str
    images: Sequence["ImageInput"]
    region: "Region | None"
    noun: str = "image"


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
    device: RunningDevice,
    as_json: JsonFlag = False,
) -> None:
    """Teach a class from images, folders, a video or a camera.

    From a camera's index, a video file or an RTSP address, sharp and varied frames are picked.
    $EDGE_SDK_SOURCE stands in for PATH, and keeps a password out of the list of processes.
    Without --class, each subfolder of PATH is a class. An image that was taught under another
    name moves. A joined device then tries to sync for a few seconds; if it cannot, the class works
    here and stays queued for the fleet.

    \b
    Examples:
      edge-sdk learn --class cat images/
      edge-sdk learn --class cat clip.mp4
      edge-sdk learn products/
    """
    from edge_sdk.camera.sources import is_source

    sources = [path for path in paths if is_source(path)]
    lessons: list[_Lesson] = []
    if label is None:
        if sources:
            raise InputError("A camera or a video shows one class. Name it with --class LABEL.")
        lessons += [_Lesson(name, images, region) for name, images in _by_subfolder(paths).items()]
    else:
        # Checked now, not after somebody has posed for the camera.
        label = clean_label(label)
        variant = None if variant is None else clean_label(variant, "variant")
        if files := [path for path in paths if not is_source(path)]:
            lessons.append(_Lesson(label, files, region))
        if sources:
            picked = [one for source in sources for one in _pick(source, frames, duration, region)]
            lessons.append(_Lesson(label, picked, None, "frame"))

    total, before, taught = sum(len(lesson.images) for lesson in lessons), 0, 0
    with progress_bars() as bars:

        def progress(task: str, done: int, of: int) -> None:
            if task == "Learning" and label is None:
                done, of = before + done, total
            bars(task, done, of)

        for name, images, cut, noun in lessons:
            try:
                learned = device.learn(name, images, variant=variant, region=cut, progress=progress)
            except ImageError as error:
                if len(lessons) == 1:
                    raise
                note(str(error))
            else:
                _report(learned, noun, as_json)
                taught += 1
            before += len(images)
    if not taught:
        raise ImageError("No class had a usable image.")
    share_briefly(device, as_json)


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


def _by_subfolder(paths: Sequence[str]) -> Mapping[str, Sequence[str | Path]]:
    from edge_sdk.folders import class_folders

    classes: dict[str, list[Path]] = {}
    for path in map(Path, paths):
        try:
            if path.is_file():
                raise InputError(f"{path} is a file, not a folder of classes.")
            for label, images in class_folders(path).items():
                classes.setdefault(label, []).extend(images)
        except InputError as error:
            raise InputError(f"{error}\nTo teach one class, name it with --class LABEL.") from error
    return _without_disputed(classes)


def _without_disputed(classes: Mapping[str, Sequence[Path]]) -> dict[str, list[Path]]:
    """Leave out, with a message, each picture that stands in more than one class."""
    from edge_sdk.base.files import sha256_of

    by_size, by_content = defaultdict(list), defaultdict[str, dict[Path, str]](dict)
    for label, images in classes.items():
        for image in images:
            with suppress(OSError):  # Learning says what is wrong with it.
                by_size[image.stat().st_size].append((image, label))
    for size, alike in by_size.items():
        for image, label in alike if size and len({label for _, label in alike}) > 1 else ():
            with suppress(OSError):
                by_content[sha256_of(image)][image] = label
    disputed = [copies for copies in by_content.values() if len(set(copies.values())) > 1]
    for copies in disputed:
        labels = " and ".join(f"'{label}'" for label in dict.fromkeys(copies.values()))
        note(
            f"Skipped {' and '.join(map(str, copies))}: one picture cannot be {labels}. "
            "Delete the wrong copy, and teach again."
        )
    skipped = {image for copies in disputed for image in copies}
    rests = {
        label: [one for one in images if one not in skipped] for label, images in classes.items()
    }
    return {label: rest for label, rest in rests.items() if rest or not classes[label]}


def _report(learned: Learned, noun: str, as_json: bool) -> None:
    duplicates = sum(skipped.duplicate for skipped in learned.skipped)
    for skipped in learned.skipped:
        if not skipped.duplicate:
            note(f"Skipped {skipped.source}: {skipped.reason}")
    for warning in learned.warnings:
        note(f"Warning: {warning}")
    if as_json:
        say_json(asdict(learned))
    else:
        known = f" ({duplicates:,} taught before)" if duplicates else ""
        say(f"Learned {learned.label} from {counted(len(learned.example_ids), noun)}{known}.")
