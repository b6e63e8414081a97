"""Data sets on disk: a folder whose subfolders are classes."""

import logging
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from edge_sdk.base.labels import clean_label
from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError, Notice
from edge_sdk.images.listing import find_images, is_image, list_folder, name_some

__all__ = ["class_folders", "find_images"]

LABEL_FILE = ".label"
"""In a class's folder, it holds a label that no folder can be called."""

_SPLIT = re.compile(
    r"(?P<family>\w+[ _-])?((?P<trains>train)|val|dev|eval|test|pred)(ing|id|idation)?"
    r"([ _-]?(set|data|images|\d+))?",
    re.IGNORECASE,
)
_LABEL_LISTS = "_classes.csv", "labels.csv", "metadata.csv", "metadata.jsonl"
_ARCHIVES = ".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar"

logger = logging.getLogger(__name__)


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each subfolder, by the label that its name gives, sorted.

    Loose images and subfolders without images are left out with a warning. Raises `InputError`
    if that leaves no class.
    """
    refuse_other_layouts(folder)
    files, subfolders = list_folder(folder)
    classes: dict[str, list[Path]] = {}
    empty = []
    for subfolder in map(Path, subfolders):
        if folder.resolve().is_relative_to(subfolder.resolve()):
            continue  # A link back up, which would make one class of all the others.
        if images := find_images(subfolder):
            try:
                file = subfolder / LABEL_FILE
                label = read_text(file) if file.is_file() else subfolder.name
                classes.setdefault(clean_label(label), []).extend(images)
            except InputError as error:
                raise InputError(f"{subfolder} cannot name a class. {error}") from error
        else:
            empty.append(subfolder)
    loose = list(filter(is_image, files))
    if not classes:
        found = "images but no subfolder of images" if loose else "no images"
        raise InputError(f"{folder} holds {found}. Each class needs a subfolder named after it.")
    if loose:
        logger.warning("Passed over %s: not in any class's subfolder.", name_some(loose))
    if empty:
        logger.warning("Passed over %s: no images there.", name_some(empty))
    return dict(sorted(classes.items()))


def refuse_other_layouts(path: Path, *, depth: int = 3) -> None:
    """Raise `InputError` for a data set whose subfolders, if any, are not its classes."""
    if path.is_file() and path.name.lower().endswith(_ARCHIVES):
        _refuse(f"{path} is an archive.", "Unpack it, and give the folder that holds the classes.")
    if not (depth and os.access(path, os.R_OK) and path.is_dir()):
        return
    files, subfolders = list_folder(path)
    filled = [Path(one) for one in subfolders if _has_images(one.path)]
    if splits := _splits_among(filled):
        refuse_other_layouts(splits[0], depth=1)
        names = ", ".join(one.name for one in splits)
        cause = f"{path} holds a data set's splits ({names}), not its classes."
        _refuse(cause, f"Give one of them, such as {splits[0]}.")
    if not subfolders and (lists := [one for one in files if one.name.lower() in _LABEL_LISTS]):
        _refuse(
            f"{lists[0]} names the classes of these images, and such a list is not read.",
            "Give a folder with a subfolder for each class, as a 'folder structure' export has.",
        )
    if len(filled) == 1 and _holds_classes(filled[0]):  # As an archive unpacks.
        refuse_other_layouts(filled[0], depth=depth - 1)


def _holds_classes(folder: Path) -> bool:
    files, subfolders = list_folder(folder)
    has_list = any(one.name.lower() in _LABEL_LISTS for one in files)
    return has_list or (bool(subfolders) and not any(map(is_image, files)))


def _splits_among(folders: list[Path]) -> list[Path]:
    """Training's first. "train" may be a class beside "bus", and "flu test" beside "covid test"."""
    families = defaultdict[str, list[tuple[bool, Path]]](list)
    for folder in folders:
        if name := _SPLIT.fullmatch(folder.name):
            families[(name["family"] or "").casefold()].append((not name["trains"], folder))
    for family, members in sorted(families.items()):
        splits = [folder for _, folder in sorted(members)]
        is_pair = {is_other for is_other, _ in members} == {True, False}
        is_alone, is_deep = len(splits) == len(folders), _holds_classes(splits[0])
        if (is_pair and (is_alone or is_deep)) or (is_alone and is_deep and not family):
            return splits
    return []


def _has_images(folder: str, depth: int = 3) -> bool:
    with suppress(InputError):
        files, subfolders = list_folder(folder)
        below = (depth == 0 or _has_images(one.path, depth - 1) for one in subfolders)
        return any(map(is_image, files)) or any(below)
    return False


def _refuse(cause: str, advice: str) -> NoReturn:
    raise InputError(Notice("data-set", cause, advice))
