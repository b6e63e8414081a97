"""Merges each kind's sketches into the file that devices download, outside the fleet's lock."""

import time

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.sketches import Sketches
from edge_sdk.protocol import FileRef, sketch_kinds

# Merging may take this share of a worker's time, after a burst of so many seconds.
_SHARE, _BURST_S = 0.25, 5.0


class Results:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rested_at = 0.0

    def current(self) -> dict[str, FileRef]:
        """Each kind's, merged anew if its sketches have changed and there is time for that."""
        files = {}
        for kind in sketch_kinds():
            started = time.monotonic()
            with self._database.reading() as transaction:
                sketches = Sketches(transaction)
                if (row := sketches.results().get(kind.name)) is None:
                    continue
                due = row.merged < row.revision and self._rested_at - started < _BURST_S / _SHARE
                bodies = sketches.bodies(kind.name) if due else None
            if bodies is not None:
                content = kind.merge(list(map(kind.decode, bodies)))
                with self._database.writing() as transaction:
                    sketches = Sketches(transaction)
                    sketches.save_result(kind.name, row.revision, content)
                    row = sketches.results()[kind.name]
                took_s = time.monotonic() - started
                self._rested_at = max(self._rested_at, started) + took_s / _SHARE
            if row.merged:
                files[kind.name] = row.file
        return files

    def content(self, sha256: bytes) -> bytes | None:
        with self._database.reading() as transaction:
            return Sketches(transaction).result(sha256)


def published_results(transaction: Transaction) -> dict[str, FileRef]:
    return {kind: row.file for kind, row in Sketches(transaction).results().items() if row.merged}
