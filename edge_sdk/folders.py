"""Data sets on disk: a folder whose subfolders are classes."""

import logging
from pathlib import Path

from edge_sdk.base.labels import clean_label
from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError
from edge_sdk.images.listing import find_images, is_image, list_folder, name_some

__all__ = ["class_folders", "find_images"]

LABEL_FILE = ".label"
"""In a class's folder, it holds a label that no folder can be called."""

logger = logging.getLogger(__name__)


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images of each subfolder, by the label that its name gives, sorted.

    Loose images and subfolders without images are left out with a warning. Raises `InputError`
    if that leaves no class.
    """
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
