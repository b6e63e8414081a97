"""Data sets on disk: a folder whose subfolders are classes."""

import logging
import re
from pathlib import Path
from typing import NoReturn

from edge_sdk.base.labels import clean_label
from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError, Notice
from edge_sdk.images.listing import find_images, is_image, list_folder, name_some

__all__ = ["class_folders", "find_images"]

LABEL_FILE = ".label"
"""In a class's folder, it holds a label that no folder can be called."""

_TRAINING = re.compile(r"(\w+[ _-])?train(ing)?([ _-]?(set|data|images|\d+))?", re.IGNORECASE)
_SPLIT = re.compile(
    r"(\w+[ _-])?(train|val|dev|eval|test|pred)(ing|id|idation)?([ _-]?(set|data|images|\d+))?",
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


def refuse_other_layouts(path: Path) -> None:
    """Raise `InputError` for a data set whose subfolders, if any, are not its classes."""
    if path.is_file() and path.name.lower().endswith(_ARCHIVES):
        _refuse(f"{path} is an archive.", "Unpack it, and give the folder that holds the classes.")
    if not path.is_dir():
        return
    files, entries = list_folder(path)
    subfolders = list(map(Path, entries))
    splits = [one for one in subfolders if _SPLIT.fullmatch(one.name)]
    deep = list(filter(_holds_classes, splits))
    # "train" may be a class beside "bus", and "covid test" beside "flu test".
    is_plain = {bool(_TRAINING.fullmatch(one.name)) for one in splits} == {True, False}
    if len(deep) > 1 or (splits == subfolders and (deep or is_plain)):
        _refuse_splits(path, deep or splits)
    if not subfolders and (lists := [one for one in files if one.name.lower() in _LABEL_LISTS]):
        _refuse(
            f"{lists[0]} names the classes of these images, and such a list is not read.",
            "Give a folder with a subfolder for each class, as a 'folder structure' export has.",
        )
    if len(subfolders) == 1 and not any(map(is_image, files)) and not subfolders[0].is_symlink():
        inner = [one for one in list_folder(subfolders[0])[1] if _SPLIT.fullmatch(one.name)]
        if len(inner) > 1:  # As an archive unpacks.
            _refuse_splits(subfolders[0], list(map(Path, inner)))


def _holds_classes(folder: Path) -> bool:
    files, subfolders = list_folder(folder)
    has_list = any(one.name.lower() in _LABEL_LISTS for one in files)
    return has_list or (bool(subfolders) and not any(map(is_image, files)))


def _refuse_splits(folder: Path, splits: list[Path]) -> NoReturn:
    chosen = next((one for one in splits if _TRAINING.fullmatch(one.name)), splits[0])
    refuse_other_layouts(chosen)
    names = ", ".join(one.name for one in splits)
    _refuse(
        f"{folder} holds a data set's splits ({names}), not its classes.",
        f"Give one of them, such as {chosen}.",
    )


def _refuse(cause: str, advice: str) -> NoReturn:
    raise InputError(Notice("data-set", cause, advice))
