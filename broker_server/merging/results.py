"""Merges each kind's sketches into the file that devices download, outside the fleet's lock."""

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.sketches import Sketches
from edge_sdk.protocol import FileRef, sketch_kinds


def current_results(database: Database) -> dict[str, FileRef]:
    """Each kind's, merged anew if its sketches have changed."""
    files = {}
    for kind in sketch_kinds():
        with database.reading() as transaction:
            sketches = Sketches(transaction)
            if (row := sketches.results().get(kind.name)) is None:
                continue
            bodies = sketches.bodies(kind.name) if row.merged < row.revision else None
        if bodies is not None:
            content = kind.merge(list(map(kind.decode, bodies)))
            with database.writing() as transaction:
                sketches = Sketches(transaction)
                sketches.save_result(kind.name, row.revision, content)
                row = sketches.results()[kind.name]
        files[kind.name] = row.file
    return files


def published_results(transaction: Transaction) -> dict[str, FileRef]:
    return {kind: row.file for kind, row in Sketches(transaction).results().items() if row.merged}


def result_content(database: Database, sha256: bytes) -> bytes | None:
    with database.reading() as transaction:
        return Sketches(transaction).result(sha256)
