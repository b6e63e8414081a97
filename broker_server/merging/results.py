"""Merges each kind's sketches into the file that devices download, outside the fleet's lock."""

import time
from collections.abc import Mapping
from typing import Any

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.sketches import ResultRow, Sketches
from edge_sdk.protocol import FileRef, SketchKind, digest, encode_index, part_name, sketch_kinds

# Merging may take this share of a worker's time, after a burst of so many seconds.
_SHARE, _BURST_S = 0.25, 5.0


class Results:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rested_at = 0.0

    def current(self) -> dict[str, FileRef]:
        """Each kind's, merged anew if its sketches have changed and there is time for that."""
        with self._database.reading() as transaction:
            rows = Sketches(transaction).results()
        for kind in sketch_kinds():
            row, started = rows.get(kind.name), time.monotonic()
            if row and row.merged < row.revision and self._rested_at - started < _BURST_S / _SHARE:
                (self._merge_classes if kind.by_class else self._merge)(kind, row.revision)
                took_s = time.monotonic() - started
                self._rested_at = max(self._rested_at, started) + took_s / _SHARE
                with self._database.reading() as transaction:
                    rows = Sketches(transaction).results()
        return _published(rows)

    def content(self, sha256: bytes) -> bytes | None:
        with self._database.reading() as transaction:
            return Sketches(transaction).result(sha256)

    def _merge(self, kind: SketchKind[Any], revision: int) -> None:
        with self._database.reading() as transaction:
            bodies = Sketches(transaction).counting(kind.name)
        content = kind.merge(list(map(kind.decode, bodies)))
        with self._database.writing() as transaction:
            Sketches(transaction).save_result(kind.name, revision, content)

    def _merge_classes(self, kind: SketchKind[Any], revision: int) -> None:
        """A class's result is named after its sketches, so only those that changed are merged.

        The index follows once all are there, which may take several calls.
        """
        until = time.monotonic() + _BURST_S
        with self._database.reading() as transaction:
            sketches = Sketches(transaction)
            groups, held = sketches.by_class(kind.name), sketches.parts(kind.name)
        names = {k: part_name(kind.name, digest(b"".join(v)).hex()) for k, v in groups.items()}
        for label in (label for label in groups if names[label] not in held):
            with self._database.reading() as transaction:
                bodies = Sketches(transaction).these(groups[label])
            if len(bodies) < len(groups[label]):
                return
            content = kind.merge(list(map(kind.decode, bodies)))
            with self._database.writing() as transaction:
                Sketches(transaction).save_part(names[label], content)
            if time.monotonic() > until:
                return
        with self._database.writing() as transaction:
            sketches = Sketches(transaction)
            held, is_newest = (
                sketches.parts(kind.name),
                sketches.results()[kind.name].merged < revision,
            )
            if is_newest and held.keys() >= {
                *names.values()
            }:  # Another worker may have deleted one.
                index = encode_index({label: held[name] for label, name in names.items()})
                sketches.save_result(kind.name, revision, index)
                sketches.delete_parts(held.keys() - names.values())


def published_results(transaction: Transaction) -> dict[str, FileRef]:
    return _published(Sketches(transaction).results())


def _published(rows: Mapping[str, ResultRow]) -> dict[str, FileRef]:
    return {kind: row.file for kind, row in rows.items() if row.merged}
