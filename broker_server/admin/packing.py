"""Puts what the fleet knows into a pack, from the database alone."""

from broker_server.database import Database
from broker_server.database.sketches import Sketches
from edge_sdk.protocol import (
    CONTRIBUTIONS,
    EDITS,
    Pack,
    Ruling,
    Space,
    Spare,
    decode_edit,
    sketch_kinds,
)


def make_pack(database: Database, space: Space) -> tuple[Pack, int]:
    """With the number of its classes."""
    with database.reading() as transaction:
        edits = (body for _, body in transaction.edits_after(0, transaction.fleet.edits))
        items = {
            CONTRIBUTIONS.name: transaction.kept(space.id),
            # Rulings concern this server's devices.
            EDITS.name: [body for body in edits if not isinstance(decode_edit(body), Ruling)],
            **{kind.name: Sketches(transaction).bodies(kind.name) for kind in sketch_kinds()},
        }
        labels = transaction.classes(space.id)
        rows = transaction.spares(space.id, labels)
        spares = [Spare.decode(row.body, normalised=row.normalised) for row in rows]
        published = transaction.metrics().get(space.id)
        metric = transaction.metric(published.sha256) if published else None
        return Pack(space, items, spares, metric or None, transaction.identity.id), len(labels)
