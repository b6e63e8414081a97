"""Teaches several classes in one go, such as the subfolders of a data set."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from edge_sdk.base.files import sha256_of
from edge_sdk.base.progress import Progress
from edge_sdk.device import Device
from edge_sdk.errors import ImageError, InputError, Notice
from edge_sdk.folders import class_folders, refuse_other_layouts
from edge_sdk.home.teaching import LEARNING
from edge_sdk.images.listing import list_folder
from edge_sdk.images.loading import ImageInput, Region
from edge_sdk.results import Learned

_STRUCTURE = re.compile(
    r"(jpeg)?images?|imgs?|labels?|annotations?|imagesets|segmentation.*|data|export|voc.*|xmls?"
    r"|default|(obj_)?(train|val|test)(ing|id|idation)?(_data|\d*)",
    re.IGNORECASE,
)


class Lesson(NamedTuple):
    label: str
    images: Sequence[ImageInput]
    region: Region | None = None


def by_subfolder(
    folders: Sequence[str], region: Region | None
) -> tuple[list[Lesson], list[Notice]]:
    """A lesson for each name of a subfolder, and why any pictures were left out."""
    classes: dict[str, list[Path]] = {}
    for path in map(Path, folders):
        refuse_boxes(path)
        refuse_other_layouts(path)  # Naming one class would not help there.
        try:
            if path.is_file():
                raise InputError(f"{path} is a file, not a folder of classes.")
            for label, images in class_folders(path).items():
                classes.setdefault(label, []).extend(images)
        except InputError as error:
            advice = "To teach one class, name it."
            raise InputError(Notice("no-classes", f"{error}\n", advice)) from error
    disputes = _disputes(classes)
    disputed = {image for copies in disputes for image in copies}
    lessons = [
        Lesson(label, rest, region)
        for label, images in classes.items()
        if (rest := [one for one in images if one not in disputed])
    ]
    return lessons, list(map(_describe, disputes))


def refuse_boxes(path: Path) -> None:
    """Raise `InputError` for a data set with boxes, whose subfolders are no classes."""
    if path.is_dir():
        if not all(_STRUCTURE.fullmatch(one.name) for one in list_folder(path)[1]):
            return
        from edge_sdk.images.boxes.data_sets import holds_boxes  # YAML and XML are slow to import.

        if not holds_boxes(path):
            return
    elif not (path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file()):
        return
    cause = f"{path} is a data set with boxes, not a folder of classes."
    raise InputError(Notice("has-boxes", cause, "`learn_boxes` takes it."))


def learn_each(
    device: Device, lessons: Sequence[Lesson], progress: Progress, **options: Any
) -> Iterator[tuple[Lesson, Learned | ImageError]]:
    """Each lesson with its result or its error. Raises `ImageError` if none can be learned.

    The options are those of `Device.learn`.
    """
    total, before, taught = sum(len(lesson.images) for lesson in lessons), 0, 0
    is_one_class = len({lesson.label for lesson in lessons}) == 1

    def overall(task: str, done: int, of: int) -> None:
        if task == LEARNING and not is_one_class:
            done, of = before + done, total
        progress(task, done, of)

    for lesson in lessons:
        label, images, region = lesson
        try:
            outcome: Learned | ImageError = device.learn(
                label, images, region=region, progress=overall, **options
            )
            taught += 1
        except ImageError as error:
            if len(lessons) == 1:
                raise
            outcome = error
        yield lesson, outcome
        before += len(images)
    if not taught:
        raise ImageError("No class had a usable image.")


def _disputes(classes: Mapping[str, Sequence[Path]]) -> list[dict[Path, str]]:
    """For each picture that stands in more than one class, its copies with their labels."""
    by_size, by_content = defaultdict(list), defaultdict[str, dict[Path, str]](dict)
    for label, images in classes.items():
        for image in images:
            with suppress(OSError):  # Learning says what is wrong with it.
                by_size[image.stat().st_size].append((image, label))
    for size, alike in by_size.items():
        for image, label in alike if size and len({label for _, label in alike}) > 1 else ():
            with suppress(OSError):
                by_content[sha256_of(image)][image] = label
    return [copies for copies in by_content.values() if len(set(copies.values())) > 1]


def _describe(copies: Mapping[Path, str]) -> Notice:
    labels = " and ".join(f"'{label}'" for label in dict.fromkeys(copies.values()))
    cause = f"Skipped {' and '.join(map(str, copies))}: one picture cannot be {labels}."
    return Notice("disputed-picture", cause, "Delete the wrong copy, and teach again.")
