"""Which files in a folder are images, and which subfolders are classes."""

import logging
import os
from pathlib import Path

from edge_sdk.errors import InputError
from edge_sdk.image_formats import FORMAT_NAMES, SUFFIXES, identify
from edge_sdk.labels import clean_label

logger = logging.getLogger(__name__)

# What archivers, file servers and operating systems leave behind, besides names with a dot first.
_LITTER = frozenset(
    {"__MACOSX", "@eaDir", "#recycle", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
)
# Pictures to their owner, who should hear that they were left out.
_UNREAD_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".raw", ".rw2"}
    | {".dcm", ".exr", ".jp2", ".jxl", ".psd", ".svg", ".tga"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".ogv", ".ts", ".webm", ".wmv", ".y4m"}
)


def find_images(folder: Path) -> list[Path]:
    """All images in and below `folder`, sorted. Raises `InputError` if it cannot be listed.

    Links are followed, but no folder is entered twice, nor one that contains `folder`.
    """
    files, waiting = _list(folder)
    real = Path(os.path.realpath(folder))
    entered = {real, *real.parents, *map(Path.resolve, folder.absolute().parents)}
    while waiting:
        subfolder = waiting.pop()
        if (real := subfolder.resolve()) in entered:
            continue
        entered.add(real)
        try:
            more_files, more_folders = _list(subfolder)
        except InputError as error:
            logger.warning("%s", error)
        else:
            files += more_files
            waiting += more_folders
    if unread := [file for file in files if file.suffix.lower() in _UNREAD_SUFFIXES]:
        logger.warning("Passed over %s: only %s is read.", _some(unread), FORMAT_NAMES)
    if videos := [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]:
        logger.warning(
            "Passed over %s: `learn` and `watch` take a video by its own name.", _some(videos)
        )
    return sorted(filter(_is_image, files))


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each subfolder, by the label that its name gives, sorted.

    Loose images and subfolders without images are left out with a warning. Raises `InputError`
    if that leaves no class.
    """
    files, subfolders = _list(folder)
    classes: dict[str, list[Path]] = {}
    empty = []
    for subfolder in subfolders:
        if folder.resolve().is_relative_to(subfolder.resolve()):
            continue  # A link back up, which would make one class of all the others.
        if images := find_images(subfolder):
            try:
                classes.setdefault(clean_label(subfolder.name), []).extend(images)
            except InputError as error:
                raise InputError(f"{subfolder} cannot name a class. {error}") from error
        else:
            empty.append(subfolder)
    loose = list(filter(_is_image, files))
    if not classes:
        found = "images but no subfolder of images" if loose else "no images"
        raise InputError(f"{folder} holds {found}. Each class needs a subfolder named after it.")
    if loose:
        logger.warning("Passed over %s: not in any class's subfolder.", _some(loose))
    if empty:
        logger.warning("Passed over %s: no images there.", _some(empty))
    return dict(sorted(classes.items()))


def _list(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the subfolders, sorted, without litter."""
    files: list[Path] = []
    subfolders: list[Path] = []
    try:
        names = sorted(path.name for path in folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    for name in names:
        if not name.startswith(".") and name not in _LITTER:
            # Unlike Path.is_dir, this never raises: a bad link is a file that fails to load.
            is_folder = os.path.isdir(folder / name)  # noqa: PTH112
            (subfolders if is_folder else files).append(folder / name)
    return files, subfolders


def _is_image(path: Path) -> bool:
    """By the extension, so that a broken image is reported; lacking one, by the first bytes."""
    if path.suffix.lower() in SUFFIXES:
        return True
    extension = path.suffix[1:]
    if extension.isalnum() and not extension.isdigit():
        return False
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            # BMP and PNM announce themselves in two letters, with which a note can begin too.
            return identify(file) not in (None, "BMP", "PPM")
    except OSError:
        return False


def _some(paths: list[Path]) -> str:
    return str(min(paths)) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
