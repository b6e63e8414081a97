"""YOLO: a text file for each picture, and the classes' names in a data.yaml or a list."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError
from edge_sdk.images.boxes.annotations import Annotations, numbers
from edge_sdk.images.boxes.tree import (
    Purpose,
    Split,
    Tree,
    choose,
    fold,
    listed_splits,
    split_named,
)
from edge_sdk.images.listing import list_folder
from edge_sdk.results import Skipped

YAML = ".yaml", ".yml"
_NAME_LISTS = re.compile(r"(_?classes|labels)\.txt|.*\.(names|labels)", re.IGNORECASE)
_FOLDERS_ABOVE = 2
_MOST_YAML_BYTES = 10**6
# A box may overhang, but a number beyond this is in pixels.
_MOST_SHARE = 2.0


def label_files(tree: Tree) -> dict[Path, Path]:
    """Each with its picture."""
    files = (one for one in tree.with_suffix(".txt") if not _NAME_LISTS.fullmatch(one.name))
    pairs = ((file, tree.picture_for(file, file.name)) for file in files)
    return {file: picture for file, picture in pairs if picture}


def read_yolo(
    tree: Tree, purpose: Purpose, settings_file: Path | None
) -> Iterator[Annotations | Skipped]:
    labels = label_files(tree)
    settings, names = _settings(tree, settings_file)
    folders, listed = _splits(tree, settings)

    def split_of(picture: Path) -> Split | None:
        named = next((folders[one] for one in picture.parents if one in folders), None)
        return named or tree.split_of(picture) or listed.get(fold(picture.stem))

    chosen = choose(((split_of(labels[file]), file) for file in labels), purpose, tree.root)
    for file in chosen:
        try:
            yield _read_labels(file, labels[file], names, has_keypoints="kpt_shape" in settings)
        except InputError as error:
            yield Skipped(str(labels[file]), str(error))
    used = {file.parent for file in chosen}
    for file in tree.with_suffix(".txt"):
        if file.parent in used and file not in labels and _looks_like_labels(file):
            yield Skipped(str(file), "there is no picture of that name.")


def read_settings(file: Path) -> dict[str, Any]:
    """Every value stays text, so that a class may be called "no" or "007"."""
    try:
        settings = yaml.load(read_text(file, _MOST_YAML_BYTES), yaml.BaseLoader)
    except RecursionError as error:
        raise InputError(f"{file} is nested too deeply.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _read_labels(
    file: Path, picture: Path, names: dict[int, str], *, has_keypoints: bool
) -> Annotations:
    annotations = Annotations(picture, in_shares=True)
    for number, line in enumerate(read_text(file).splitlines(), 1):
        words = [word.rstrip(",") for word in line.partition("#")[0].split()]
        try:
            if words:
                index, *values = numbers(words[0].split(",") if len(words) == 1 else words)
                points = _points(values[:4] if has_keypoints else values)
                if index not in names:
                    raise InputError(f"The list of classes has no number {index:g}.")
                annotations.add(names[int(index)], points, f"{file}, line {number}")
        except InputError as error:
            annotations.skip(f"{file}, line {number}", error)
    return annotations


def _points(values: list[float]) -> list[float]:
    if len(values) < 4:
        raise InputError(f"It has {len(values) + 1} numbers, where a box has 5.")
    # An odd one at the end is a confidence, or the number of a track.
    if max(map(abs, values := values[: len(values) // 2 * 2])) > _MOST_SHARE:
        raise InputError("Its numbers are not shares of the picture's sides, from 0 to 1.")
    if len(values) > 4:
        return values
    x, y, width, height = values
    if min(width, height) < 0:
        raise InputError("Its width or its height is negative.")
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _looks_like_labels(file: Path) -> bool:
    with suppress(InputError):
        return len(numbers(read_text(file).split()[:5])) == 5
    return False


def _settings(tree: Tree, given: Path | None) -> tuple[dict[str, Any], dict[int, str]]:
    """From the nearest file that names classes. A split's own folder has it above."""
    nearby = [given] if given else sorted(tree.files, key=lambda one: len(one.parts))
    for folder in tree.root.resolve().parents[: 0 if given else _FOLDERS_ABOVE]:
        with suppress(InputError):
            nearby += list_folder(folder)[0]
    inside = set(tree.files)
    for file in sorted(nearby, key=lambda one: (one not in inside, one.suffix.lower() not in YAML)):
        if file.suffix.lower() in YAML:
            if "names" in (settings := read_settings(file)):
                return settings, _names(file, settings["names"])
        elif _NAME_LISTS.fullmatch(file.name):
            # A blank line may or may not have a number of its own.
            lines = read_text(file).rstrip().splitlines()
            if not all(map(str.strip, lines)):
                raise InputError(f"{file} has a blank line, so its classes' numbers are in doubt.")
            return {}, dict(enumerate(lines))
    raise InputError(
        f"{given or tree.root} does not name its classes. It needs a data.yaml with `names`, or a "
        "classes.txt with a name on each line."
    )


def _names(file: Path, names: object) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (
        isinstance(names, dict)
        and all(re.fullmatch("[0-9]{1,9}", key) and isinstance(names[key], str) for key in names)
    ):
        raise InputError(f"In {file}, `names` is neither a list of names nor a map from numbers.")
    return {int(key): name for key, name in names.items()}


def _splits(tree: Tree, settings: dict[str, Any]) -> tuple[dict[Path, Split], dict[str, Split]]:
    """The folders that a data.yaml names, and the pictures that lists do."""
    known = {*tree.files, *(folder for file in tree.pictures for folder in file.parents)}
    places: dict[Path, Split] = {}
    for key, value in sorted(settings.items(), key=lambda item: split_named(item[0]) != "train"):
        for entry in value if isinstance(value, list) else [value]:
            if (split := split_named(key)) and isinstance(entry, str):
                parts = [part for part in PureWindowsPath(entry).parts if part != ".."]
                # Its longest tail that exists here, since the head may be another machine's.
                tails = (tree.root.joinpath(*parts[at:]) for at in range(len(parts)))
                if place := next((tail for tail in tails if tail in known), None):
                    places.setdefault(place, split)
    lists = [(split, place) for place, split in places.items() if place.suffix.lower() == ".txt"]
    for file in tree.with_suffix(".txt") if not lists else ():
        if file.parent == tree.root and (split := split_named(file.stem)):
            lists.append((split, file))
    # A folder that holds splits of its own, as "images" may, is not one.
    holders = {above for one in tree.pictures if tree.split_of(one) for above in one.parents[1:]}
    folders = {one: split for one, split in places.items() if one not in holders}
    return folders, listed_splits(sorted(lists))
