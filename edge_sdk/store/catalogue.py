"""What the edits say of each class, kept so that no start has to read them all."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass

from edge_sdk.protocol.merging.catalogue import Entry, Place


@dataclass(eq=False)
class Entries(Mapping[str, Entry]):
    """The catalogue of one moment. Each look-up gives a copy, which the caller may hand on."""

    version: int
    _texts: dict[str, str]

    def __getitem__(self, label: str) -> Entry:
        return Entry(**json.loads(self._texts[label]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


@dataclass(eq=False)
class Catalogue(MutableMapping[str, Entry]):
    _db: sqlite3.Connection

    def __getitem__(self, label: str) -> Entry:
        query = "SELECT entry FROM catalogue WHERE label = ?"
        if row := self._db.execute(query, (label,)).fetchone():
            return Entry(**json.loads(row[0]))
        raise KeyError(label)

    def __setitem__(self, label: str, entry: Entry) -> None:
        text = json.dumps(vars(entry), ensure_ascii=False, sort_keys=True)
        self._db.execute("INSERT OR REPLACE INTO catalogue VALUES (?, ?)", (label, text))

    def __delitem__(self, label: str) -> None:
        self._db.execute("DELETE FROM catalogue WHERE label = ?", (label,))

    def __iter__(self) -> Iterator[str]:
        return iter(self.read())

    def __len__(self) -> int:
        return len(self.read())

    def clear(self) -> None:
        self._db.execute("DELETE FROM catalogue")
        self.reach(Place())

    def read(self, last: Entries | None = None) -> Entries:
        """`last` itself, if nothing has changed since."""
        (version,) = self._db.execute("SELECT catalogue_version FROM state").fetchone()
        if last is not None and last.version == version:
            return last
        return Entries(version, dict(self._db.execute("SELECT label, entry FROM catalogue")))

    def place(self) -> Place | None:
        """That of the last edit that it reflects. None if it must be made anew."""
        row = self._db.execute("SELECT catalogued_renames, catalogued_stamp FROM state").fetchone()
        return None if row[0] is None else Place(*row)

    def reach(self, place: Place) -> None:
        self._db.execute(
            "UPDATE state SET catalogued_renames = ?, catalogued_stamp = ?,"
            " catalogue_version = catalogue_version + 1",
            place,
        )
