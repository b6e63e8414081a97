"""The fleet's prototypes, in the three layers that schema.sql describes."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_sdk.protocol.merge import Key, Prototype

Layer = Literal["merged", "incoming", "spare"]

_ONE = "space = ? AND layer = ? AND label = ? AND variant = ?"


@dataclass
class Prototypes:
    _db: sqlite3.Connection

    def put(self, space: str, layer: Layer, prototype: Prototype, digest: bytes = b"") -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO prototypes VALUES (?, ?, ?, ?, ?, ?, ?)",
            (space, layer, *prototype.key, prototype.count, digest, prototype.mean.tobytes()),
        )

    def get(self, space: str, layer: Layer, key: Key) -> Prototype | None:
        query = f"SELECT count, mean FROM prototypes WHERE {_ONE}"
        row = self._db.execute(query, (space, layer, *key)).fetchone()
        return Prototype(*key, row[0], np.frombuffer(row[1], "<f2")) if row else None

    def delete(self, space: str, layer: Layer, key: Key) -> None:
        self._db.execute(f"DELETE FROM prototypes WHERE {_ONE}", (space, layer, *key))

    def all(self, space: str, layer: Layer) -> list[Prototype]:
        rows = self._db.execute(
            "SELECT label, variant, count, mean FROM prototypes WHERE space = ? AND layer = ?",
            (space, layer),
        )
        return [
            Prototype(label, variant, count, np.frombuffer(mean, "<f2"))
            for label, variant, count, mean in rows
        ]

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
            "INSERT INTO prototypes SELECT space, 'incoming', label, variant, 0, x'', x''"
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

    def delete_spares(self, labels: Iterable[str]) -> None:
        self._db.executemany(
            "DELETE FROM prototypes"
            " WHERE space IN (SELECT id FROM spaces) AND layer = 'spare' AND label = ?",
            ((label,) for label in labels),
        )
