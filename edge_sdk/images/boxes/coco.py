"""COCO: one JSON file for all pictures of a split."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError
from edge_sdk.images.boxes.annotations import Annotations, numbers, stated_size
from edge_sdk.images.boxes.tree import MAX_LARGE_BYTES, Tree
from edge_sdk.results import Skipped

_PARTS = "images", "annotations", "categories"


def is_coco(file: Path) -> bool:
    """Without parsing it, so that one which is cut short is reported, and not passed over."""
    try:
        text = read_text(file, MAX_LARGE_BYTES)
    except InputError:
        return False
    return '"file_name"' in text and not file.name.lower().startswith("captions")


def read_coco(tree: Tree, files: Sequence[Path]) -> Iterator[Annotations | Skipped]:
    seen = set[Path]()
    # Where several files describe one picture, that of its instances has all the boxes.
    for file in sorted(files, key=lambda one: not one.name.lower().startswith("instances")):
        found = list(_read(tree, file))
        yield from (one for one in found if isinstance(one, Skipped) or one.picture not in seen)
        seen.update(one.picture for one in found if isinstance(one, Annotations))


def _read(tree: Tree, file: Path) -> Iterator[Annotations | Skipped]:
    images, marks, categories = _parts(file)
    names = {_id(one.get("id")): one.get("name") for one in categories}
    by_id: dict[str, Annotations | Skipped] = {}
    for image in images:
        name, size = image.get("file_name"), stated_size(image.get("width"), image.get("height"))
        if (id_ := _id(image.get("id"))) in by_id:
            raise InputError(f"In {file}, two images have the id {id_}, so its boxes are in doubt.")
        picture = tree.picture_for(file, name) if isinstance(name, str) else None
        missing = Skipped(str(file), f"there is no picture named {_id(name)!r}.")
        by_id[id_] = Annotations(picture, size) if picture else missing
    for number, mark in enumerate(marks, 1):
        where, annotations = f"{file}, annotation {number}", by_id.get(_id(mark.get("image_id")))
        if annotations is None:
            yield Skipped(where, "its image is not listed.")
        elif isinstance(annotations, Annotations):
            try:
                name = names.get(_id(mark.get("category_id")))
                if not isinstance(name, str | int):
                    raise InputError("Its category is not listed.")
                annotations.add(str(name), _points(mark), where)
            except InputError as error:
                annotations.skip(where, error)
    yield from by_id.values()


def _parts(file: Path) -> list[list[dict[str, Any]]]:
    text = read_text(file, MAX_LARGE_BYTES)
    try:
        content = json.loads(text)
    except RecursionError as error:
        raise InputError(f"{file} is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON: {error}.") from error
    parts = [content.get(name) if isinstance(content, dict) else None for name in _PARTS]
    lists = [p for p in parts if isinstance(p, list) and all(isinstance(one, dict) for one in p)]
    if len(lists) < len(_PARTS):
        raise InputError(f"{file} is not a COCO file, which lists {', '.join(_PARTS)}.")
    return lists


def _points(mark: dict[str, Any]) -> list[float]:
    if mark.get("iscrowd") in (1, "1"):
        raise InputError("It marks a crowd, not one object.")
    box, polygons = mark.get("bbox"), mark.get("segmentation")
    if isinstance(box, list) and len(box) == 4:
        x, y, width, height = numbers(box)
        if width or height or not polygons:
            return [x, y, x + width, y + height]
    if isinstance(polygons, list):
        lists = polygons if all(isinstance(one, list) for one in polygons) else [polygons]
        if len(points := numbers(value for one in lists for value in one)) >= 6:
            return points
    raise InputError("It has no box.")


def _id(value: object) -> str:
    """Tools mix 1, 1.0 and "1"."""
    return str(value).removesuffix(".0")[:200] if isinstance(value, str | int | float) else ""
