"""Which files in a folder are images."""

import errno
import logging
import os
import re
from pathlib import Path

from edge_sdk.errors import InputError
from edge_sdk.images.formats import FORMAT_NAMES, RAW_SUFFIXES, SUFFIXES, identify

logger = logging.getLogger(__name__)

# What archivers, file servers and operating systems leave behind, and names with a dot first.
# A plain "recycle" or "trash" may well be a class.
_LITTER = re.compile(
    r"\..*|__MACOSX|System Volume Information|lost\+found|\$RECYCLE\.BIN|(?-i:RECYCLER)"
    r"|trashbox|[@#~](recycle(\.bin)?|snapshots?|Recently-Snapshot)|@(eaDir|tmp|sharebin|Transcode|Syno\w+|GMT-.+)"
    r"|Network Trash Folder|Temporary Items|TheVolumeSettingsFolder",
    re.IGNORECASE | re.DOTALL,
)
# Pictures to their owner, who should hear that they were left out.
_UNREAD_SUFFIXES = RAW_SUFFIXES | {".dcm", ".exr", ".jp2", ".jxl", ".psd", ".svg", ".tga"}
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".h264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".ogv", ".ts", ".webm", ".wmv", ".y4m"}
    | {".264", ".265", ".3g2", ".asf", ".dav", ".dv", ".f4v", ".ivf", ".m2v", ".mxf", ".vob"}
)
_ENDS_SHOWN = 80


def find_images(folder: Path) -> list[Path]:
    """All images in and below `folder`, sorted. Raises `InputError` if it cannot be listed.

    Links are followed, but no folder is entered twice, nor one that contains `folder`. The
    system's longest path limits the depth; whatever lies below that is left out with a warning.
    """
    files = walk_files(folder)
    if unread := [file for file in files if file.suffix.lower() in _UNREAD_SUFFIXES]:
        logger.warning("Passed over %s: only %s is read.", name_some(unread), FORMAT_NAMES)
    if videos := [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]:
        logger.warning(
            "Passed over %s: `learn` and `watch` take a video by its own name.", name_some(videos)
        )
    return sorted(filter(is_image, files))


def walk_files(folder: Path) -> list[Path]:
    """Every file. Resolving a path costs the square of its depth, so only links are resolved."""
    top = os.path.realpath(folder)
    above = (*Path(top).parents, *map(os.path.realpath, folder.absolute().parents))
    entered = {top, *map(str, above)}
    files, subfolders = list_folder(folder)
    waiting = [(subfolder, top) for subfolder in subfolders]
    while waiting:
        subfolder, parent = waiting.pop()
        real = os.path.join(parent, subfolder.name)  # noqa: PTH118
        if os.name == "nt" or subfolder.is_symlink():  # A junction does not say that it is a link.
            real = os.path.realpath(real)
        if real in entered:
            continue
        entered.add(real)
        try:
            more_files, subfolders = list_folder(subfolder.path)
        except InputError as error:
            logger.warning("%s", error)
        else:
            files += more_files
            waiting += [(inner, real) for inner in subfolders]
    return files


def list_folder(folder: Path | str) -> tuple[list[Path], list[os.DirEntry[str]]]:
    """The files and the subfolders, sorted, without litter."""
    files, subfolders = [], []
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {_brief(folder)}: {_why_unlisted(error)}.") from error
    for entry in entries:
        if not _LITTER.fullmatch(entry.name):
            if _is_folder(entry):
                subfolders.append(entry)
            else:
                files.append(Path(entry.path))
    return files, subfolders


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A bad link is a file that fails to load.
        return False


def _why_unlisted(error: OSError) -> str | None:
    if error.errno == errno.ENAMETOOLONG:
        return "its path is longer than the system allows. Move it nearer to the top"
    return error.strerror


def may_be_video(path: Path) -> bool:
    """Whether it is no picture, so that only a decoder can tell."""
    return not (path.suffix.lower() in _UNREAD_SUFFIXES or is_image(path))


def is_image(path: Path) -> bool:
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


def name_some(paths: list[Path]) -> str:
    return _brief(min(paths)) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


def _brief(path: Path | str) -> str:
    text = str(path)
    return text if len(text) <= 3 * _ENDS_SHOWN else f"{text[:_ENDS_SHOWN]}...{text[-_ENDS_SHOWN:]}"
