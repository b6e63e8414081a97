"""The files of a data set: which picture an annotation is about, and which split it is in.

Paths inside annotations are often another machine's, so pictures are found by their names.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Literal, TypeVar
from urllib.parse import unquote

from edge_sdk.base.text.reading import read_text
from edge_sdk.errors import InputError
from edge_sdk.images.formats import SUFFIXES
from edge_sdk.images.listing import walk_files

"""Of one picture's annotations, a list of classes or a data.yaml."""
MAX_LARGE_BYTES = 10**9
"""Of a COCO file, or a list of a split's pictures."""

Split = Literal["train", "val", "test"]
Purpose = Literal["teaching", "evaluating"]
_WORDS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_ORDER: dict[Purpose, tuple[Split | None, ...]] = {
    "teaching": ("train", None),
    "evaluating": ("val", "test", None, "train"),
}
# What tools put around a split's name, as in obj_train_data and instances_val2017.
_FILLERS = {"obj", "data", "instances", "annotations", "images", "labels", "set", "coco", "json"}

_KINDS_OF_FILE = {"images", "jpegimages", "labels", "annotations"}

_T = TypeVar("_T")


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = sorted(walk_files(root))
        self.pictures = self.with_suffix(*SUFFIXES)
        self._by_stem = defaultdict[str, list[Path]](list)
        self._by_place = defaultdict[tuple[str, ...], list[Path]](list)
        for picture in self.pictures:
            self._by_stem[fold(picture.stem)].append(picture)
            self._by_place[_place(picture.relative_to(root).parent, picture.stem)].append(picture)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def picture_for(self, annotation: Path, *names: str) -> Path | None:
        """The first of these file names that a picture has, whatever its extension.

        Of namesakes, it is the one whose folders are most like the annotation's and the name's.
        """
        for name in (form for one in names for form in (one, unquote(one))):
            path = PureWindowsPath(name)
            folder = annotation.relative_to(self.root).parent
            found = (  # By place first, since each of many folders may have its own 1.jpg.
                self._by_place.get(_place(folder.joinpath(*path.parent.parts), path.stem))
                or self._by_stem.get(fold(path.stem))
                or self._by_stem.get(fold(path.name))
            )
            if found:
                return max(found, key=lambda one: self._likeness(one, annotation, path))
        return None

    def split_of(self, file: Path, *, by_name: bool = False) -> Split | None:
        """By its folders within the data set, and perhaps by its own name."""
        *folders, name = file.relative_to(self.root).parts
        return next(filter(None, map(split_named, [name] * by_name + folders[::-1])), None)

    def _likeness(self, picture: Path, annotation: Path, name: PureWindowsPath) -> tuple[int, ...]:
        folders = set(picture.relative_to(self.root).parent.parts)
        return (
            len(folders.intersection(name.parent.parts)),
            self.split_of(picture) == self.split_of(annotation, by_name=True),
            len(folders.intersection(annotation.parent.parts)),
            picture.name == name.name,
            picture.stem == name.stem,
            -len(folders),
        )


def _place(folder: Path, stem: str) -> tuple[str, ...]:
    """The same for a picture and its annotations, in the layouts that tools make."""
    return (*(part for part in map(fold, folder.parts) if part not in _KINDS_OF_FILE), fold(stem))


def split_named(name: str) -> Split | None:
    words = set(re.findall(r"[^\W\d_]+", name.lower())) - _FILLERS
    return _WORDS.get(words.pop()) if len(words) == 1 else None


def choose(items: Iterable[tuple[Split | None, _T]], purpose: Purpose, root: Path) -> list[_T]:
    """Those of the split that serves the purpose."""
    by_split = defaultdict[Split | None, list[_T]](list)
    for split, item in items:
        by_split[split].append(item)
    if by_split and not by_split.keys() & _ORDER[purpose]:
        raise InputError(
            f"{root} has no training split, only {' and '.join(sorted(map(str, by_split)))}. "
            "To teach that, give its own folder or file."
        )
    return next((by_split[split] for split in _ORDER[purpose] if split in by_split), [])


def listed_splits(lists: Sequence[tuple[Split, Path]]) -> dict[str, Split]:
    """By folded stem, from files that name a picture on each line. The earlier file wins."""
    splits: dict[str, Split] = {}
    for split, file in lists:
        for line in filter(None, map(str.strip, read_text(file, MAX_LARGE_BYTES).splitlines())):
            path = PureWindowsPath(line)
            name = path.stem if path.suffix.lower() in SUFFIXES else path.name
            splits.setdefault(fold(name), split)
    return splits


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
