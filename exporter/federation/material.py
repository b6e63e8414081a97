"""The images that a participant trains on: a folder's, or the pictures that its device kept."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from edge_sdk.folders import class_folders
from edge_sdk.store import Store

Classes = Mapping[str, Sequence[Path | bytes]]
Material = Callable[[], Classes]
"""Lists the images as they are now. Listings are equal as long as nothing has changed."""


def in_folder(folder: Path) -> Material:
    classes = class_folders(folder)
    return lambda: classes


def kept_in(store: Store) -> Material:
    """An example that is taught or forgotten counts from the next round on."""

    def listing() -> Classes:
        with store.reading():
            examples = store.examples.listing(None)
            # No example has a vector in the space "", so this gives all that have a picture.
            pictured = {id_ for batch in store.examples.awaiting("") for id_ in batch}
        classes: dict[str, list[bytes]] = {}
        for example in examples:
            if (id_ := bytes.fromhex(example.id)) in pictured:
                classes.setdefault(example.label, []).append(id_)
        return {label: _Pictures(store, ids) for label, ids in classes.items()}

    return listing


class _Pictures(Sequence[bytes]):
    """Read one at a time, since they may not fit in memory together."""

    def __init__(self, store: Store, ids: list[bytes]) -> None:
        self._store = store
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: Any) -> Any:
        with self._store.reading():
            return self._store.examples.picture(self._ids[index]) or b""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Pictures) and other._ids == self._ids
