"""The fleet's prototypes: those of the last finished sync, and those that have come since."""

import sqlite3
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

import msgpack
import numpy as np

from edge_sdk.protocol.merging.prototype import (
    Key,
    Prototype,
    decode_roster,
    encode_roster,
    teachers_of,
)

Layer = Literal["merged", "incoming"]

COLUMNS = "label, variant, count, mean, roster"
_OF_LAYER = f"SELECT {COLUMNS} FROM prototypes WHERE space = ? AND layer = ?"


def prototype_of(row: Sequence[Any]) -> Prototype:
    label, variant, count, mean, roster = row
    return Prototype(label, variant, count, np.frombuffer(mean, "<f2"), decode_roster(roster))


def row_of(one: Prototype) -> tuple[str, str, int, bytes, bytes]:
    return *one.key, one.count, one.mean.tobytes(), encode_roster(one.roster)


@dataclass
class Prototypes:
    _db: sqlite3.Connection

    def expect(self, space: str, prototype: Prototype, digest: bytes) -> None:
        """Put it in the incoming layer."""
        self._db.execute(
            f"INSERT OR REPLACE INTO prototypes (space, layer, digest, teachers, {COLUMNS})"
            " VALUES (?, 'incoming', ?, ?, ?, ?, ?, ?, ?)",
            (space, digest, msgpack.packb(prototype.places()), *row_of(prototype)),
        )

    def merged(self, space: str, label: str) -> list[Prototype]:
        rows = self._db.execute(f"{_OF_LAYER} AND label = ?", (space, "merged", label))
        return list(map(prototype_of, rows))

    def teachers(self, space: str, label: str) -> dict[bytes, str]:
        """Of a class's merged batches."""
        rows = self._db.execute(
            "SELECT roster, teachers FROM prototypes"
            " WHERE space = ? AND layer = 'merged' AND label = ? AND teachers NOT NULL",
            (space, label),
        )
        some = (teachers_of(decode_roster(one), msgpack.unpackb(places)) for one, places in rows)
        return {batch: name for teachers in some for batch, name in teachers.items()}

    def all(self, space: str, layer: Layer) -> Iterator[Prototype]:
        return map(prototype_of, self._db.execute(_OF_LAYER, (space, layer)).fetchall())

    def merged_labels(self) -> set[str]:
        query = "SELECT label FROM prototypes WHERE layer = 'merged'"
        return {label for (label,) in self._db.execute(query)}

    def labels_listing(self, batches: Set[bytes]) -> set[str]:
        """The classes in which a merged prototype or a spare lists one of these batches."""
        query = "SELECT label, roster FROM prototypes UNION ALL SELECT label, roster FROM spares"
        rows = self._db.execute(query) if batches else ()
        return {label for label, roster in rows if not batches.isdisjoint(decode_roster(roster))}

    def delete_merged(self, space: str, label: str) -> None:
        self._db.execute(
            "DELETE FROM prototypes WHERE space = ? AND layer = 'merged' AND label = ?",
            (space, label),
        )

    def digests(self, space: str) -> dict[Key, bytes]:
        """The digests of the merged layer, as it will be once the incoming one is laid over it."""
        digests = {}
        for layer in ("merged", "incoming"):
            for label, variant, count, digest in self._db.execute(
                "SELECT label, variant, count, digest FROM prototypes"
                " WHERE space = ? AND layer = ?",
                (space, layer),
            ):
                digests[label, variant] = digest if count else b""
        return {key: digest for key, digest in digests.items() if digest}

    def expect_everything(self, space: str) -> None:
        """Make the incoming layer delete all that a download from the start does not bring."""
        self._db.execute("DELETE FROM prototypes WHERE space = ? AND layer = 'incoming'", (space,))
        self._db.execute(
            f"INSERT INTO prototypes (space, layer, digest, {COLUMNS})"
            " SELECT space, 'incoming', x'', label, variant, 0, x'', x''"
            " FROM prototypes WHERE space = ? AND layer = 'merged'",
            (space,),
        )

    def adopt_incoming(self, space: str) -> None:
        for statement in (
            "DELETE FROM prototypes WHERE space = :space AND layer = 'merged'"
            " AND (label, variant) IN (SELECT label, variant FROM prototypes"
            " WHERE space = :space AND layer = 'incoming')",
            "DELETE FROM prototypes WHERE space = :space AND layer = 'incoming' AND count = 0",
            "UPDATE prototypes SET layer = 'merged' WHERE space = :space AND layer = 'incoming'",
        ):
            self._db.execute(statement, {"space": space})
