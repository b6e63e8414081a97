"""Pascal VOC: an XML file for each picture."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from edge_sdk.base.text.reading import read_bytes
from edge_sdk.errors import InputError
from edge_sdk.images.boxes.annotations import Annotations, numbers, stated_size
from edge_sdk.images.boxes.tree import (
    Purpose,
    Split,
    Tree,
    choose,
    fold,
    listed_splits,
    split_named,
)
from edge_sdk.results import Skipped


def read_voc(tree: Tree, purpose: Purpose) -> Iterator[Annotations | Skipped]:
    listed = listed_splits(_lists(tree))
    splits = ((tree.split_of(f) or listed.get(fold(f.stem)), f) for f in tree.with_suffix(".xml"))
    for file in choose(splits, purpose, tree.root):
        try:
            yield _read(tree, file)
        except InputError as error:
            yield Skipped(str(file), str(error))


def _lists(tree: Tree) -> list[tuple[Split, Path]]:
    """Those in ImageSets. `trainval` comes last, so it stands only for what no other lists."""
    files = [one for one in tree.with_suffix(".txt") if "imagesets" in map(fold, one.parts)]
    named = sorted((split, one) for one in files if (split := split_named(one.stem)))
    rest: list[tuple[Split, Path]] = [("train", f) for f in files if fold(f.stem) == "trainval"]
    return sorted(named, key=lambda one: one[0] != "train") + rest


def _read(tree: Tree, file: Path) -> Annotations:
    try:
        root = fromstring(read_bytes(file).lstrip())
    except DefusedXmlException as error:
        raise InputError("it declares entities, which are not read.") from error
    except (ParseError, ValueError, LookupError) as error:  # The last two are for an encoding.
        raise InputError(f"it is not valid XML: {error}.") from error
    if root.tag != "annotation":
        raise InputError("it is not a VOC annotation. Export as YOLO, Pascal VOC or COCO.")
    # People rename the pair of files, and leave the name inside as it was.
    if not (picture := tree.picture_for(file, file.name, root.findtext("filename", "").strip())):
        raise InputError("there is no picture of that name.")
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    annotations = Annotations(picture, size)
    for number, thing in enumerate(root.iterfind("object"), 1):
        try:
            annotations.add(thing.findtext("name", ""), _points(thing), f"{file}, object {number}")
        except InputError as error:
            annotations.skip(f"{file}, object {number}", error)
    return annotations


def _points(thing: Element) -> list[float]:
    if thing.find("bndbox") is not None:
        return numbers(thing.findtext(f"bndbox/{end}") for end in ("xmin", "ymin", "xmax", "ymax"))
    corners = [part.text for part in thing.iterfind("polygon//*") if part.tag[0] in "xy"]
    if len(corners) < 6:
        raise InputError("It has no box.")
    return numbers(corners)
