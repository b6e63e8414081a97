"""Tells a data set's format, and fits its annotations to its pictures."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from edge_sdk.errors import ImageError, InputError, Notice
from edge_sdk.images.boxes import coco, voc, yolo
from edge_sdk.images.boxes.annotations import Annotations
from edge_sdk.images.boxes.boxed import MAX_BOXES, Boxed, DataSet, Place, inside
from edge_sdk.images.boxes.tree import Purpose, Tree, choose
from edge_sdk.images.listing import name_some
from edge_sdk.images.loading import Geometry, read_geometry, skipping
from edge_sdk.images.views import FineBox, Size
from edge_sdk.results import Skipped

_SAME_SHAPE = 0.02


def read_data_set(path: Path, purpose: Purpose) -> DataSet:
    """The split for that purpose, from a folder, a data.yaml or a COCO file; or `InputError`."""
    path = path.resolve() if path.is_file() else path
    tree, data, measured = _tree_of(path), DataSet(), list[tuple[Annotations, Geometry]]()
    for one in _annotations(tree, path, purpose):
        if isinstance(one, Skipped):
            data.skipped.append(one)
            continue
        try:
            measured.append((one, read_geometry(one.picture)))
        except ImageError as error:
            data.skipped.append(skipping(str(one.picture), error))
    resized = _were_resized(measured)
    for annotations, geometry in measured:
        _add_frame(data, annotations, geometry, resized=resized)
    data.warnings += _doubts(tree, measured, data.skipped, resized=resized)
    return data


def holds_boxes(folder: Path) -> bool:
    with suppress(InputError):
        return any(
            isinstance(one, Annotations) for one in _annotations(Tree(folder), folder, "evaluating")
        )
    return False


def _tree_of(path: Path) -> Tree:
    if path.is_dir():
        return Tree(path)
    if not path.exists():
        raise InputError(f"There is no data set {path}.")
    if path.suffix.lower() not in (*yolo.YAML, ".json"):
        raise InputError(f"{path} is not a data set. Give its folder, data.yaml or COCO file.")
    folder = path.parent
    named = yolo.read_settings(path).get("path") if path.suffix.lower() in yolo.YAML else None
    others = [folder / named] if isinstance(named, str) else [folder.parent]
    tree = Tree(folder)
    for other in others if not tree.pictures else ():
        with suppress(InputError, ValueError):
            tree = Tree(other.resolve())
    return tree


def _annotations(tree: Tree, path: Path, purpose: Purpose) -> Iterator[Annotations | Skipped]:
    if not tree.pictures:
        raise InputError(f"There are no pictures in {tree.root}. Give the data set's top folder.")
    if path.is_file():
        if path.suffix.lower() in yolo.YAML:
            return yolo.read_yolo(tree, purpose, path)
        return coco.read_coco(tree, [path])
    if files := list(filter(coco.is_coco, tree.with_suffix(".json"))):
        splits = ((tree.split_of(file, by_name=True), file) for file in files)
        return coco.read_coco(tree, choose(splits, purpose, tree.root))
    labels, xml = yolo.label_files(tree), tree.with_suffix(".xml")
    if xml and len(xml) >= len(labels):
        return voc.read_voc(tree, purpose)
    if labels:
        return yolo.read_yolo(tree, purpose, None)
    raise InputError(
        f"{path} holds no YOLO, VOC or COCO annotations. Give the folder that has both the "
        "pictures and those."
    )


def _add_frame(
    data: DataSet, annotations: Annotations, geometry: Geometry, *, resized: bool
) -> None:
    boxes, name = list[tuple[str, Place]](), str(annotations.picture)
    if len(annotations.boxes) > MAX_BOXES:
        data.skipped.append(Skipped(name, f"it has over {MAX_BOXES:,} boxes."))
        return
    data.skipped += annotations.skipped
    (width, height), turned = geometry.size, _ignores_exif(annotations, geometry)
    across, down = (width, height) if annotations.in_shares else (1.0, 1.0)
    if resized and annotations.stated and _is_in_proportion(annotations.stated, geometry.size):
        across, down = width / annotations.stated[0], height / annotations.stated[1]
    for label, (left, top, right, bottom), where in annotations.boxes:
        bounds = left * across, top * down, right * across, bottom * down
        if place := inside(_place(geometry.upright(bounds) if turned else bounds), geometry.size):
            boxes.append((label, place))
        else:
            data.skipped.append(
                Skipped(where, f"it has no area in the {width} x {height} picture.")
            )
    if boxes or not (annotations.boxes or annotations.skipped):
        data.frames.append(Boxed(annotations.picture, boxes))
    else:  # As background, it would teach the opposite.
        data.skipped.append(Skipped(name, "none of its boxes can be used."))


def _ignores_exif(annotations: Annotations, geometry: Geometry) -> bool:
    """Some tools show the pixels as they are stored, and then state that size."""
    stored = geometry.size[::-1]
    if not (geometry.is_sideways and annotations.stated == stored != geometry.size):
        return False
    return sum(_fits(b, stored) - _fits(b, geometry.size) for _, b, _ in annotations.boxes) >= 0


def _were_resized(measured: Sequence[tuple[Annotations, Geometry]]) -> bool:
    """Whether many boxes lie outside their pictures, and would not at the stated size."""
    outside = [
        not _fits(box, geometry.size) and _fits(box, one.stated)
        for one, geometry in measured
        if one.stated
        and one.stated != geometry.size
        and _is_in_proportion(one.stated, geometry.size)
        for _, box, _ in one.boxes
    ]
    return sum(outside) > max(1, len(outside) / 4)


def _doubts(
    tree: Tree,
    measured: Sequence[tuple[Annotations, Geometry]],
    skipped: Sequence[Skipped],
    *,
    resized: bool,
) -> Iterator[Notice]:
    if other := [
        one.picture
        for one, geometry in measured
        if one.stated not in (None, geometry.size) and not _ignores_exif(one, geometry)
    ]:
        step = "scaled to fit where the shape is the same" if resized else "taken as they are"
        cause = f"The annotations of {name_some(other)} state another size. The boxes were {step}."
        yield Notice("other-picture-size", cause)
    taken = {one.picture for one, _ in measured}
    folders, named = {one.parent for one in taken}, {Path(one.source).stem for one in skipped}
    named |= {file.stem for file in tree.with_suffix(".txt", ".xml")}
    bare = [
        p for p in tree.pictures if p.parent in folders and p not in taken and p.stem not in named
    ]
    if bare and (tree.with_suffix(".xml") or measured[0][0].in_shares):  # COCO lists its own.
        cause = f"Passed over {name_some(bare)}: no annotations."
        yield Notice("no-annotations", cause, "An empty label file marks a frame as background.")


def _fits(box: FineBox, size: Sequence[float]) -> bool:
    """Whether its middle lies within this size."""
    return box[0] + box[2] <= 2 * size[0] and box[1] + box[3] <= 2 * size[1]


def _is_in_proportion(stated: Sequence[float], size: Size) -> bool:
    return abs(stated[0] * size[1] / (stated[1] * size[0]) - 1) < _SAME_SHAPE


def _place(bounds: FineBox) -> Place:
    left, top, right, bottom = bounds
    return left, top, right - left, bottom - top
