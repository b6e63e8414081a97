"""The statements that say which examples a space holds, and who sent them. They only read."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import select

from broker_server.database import tables as t
from broker_server.database.queries import Transaction
from edge_sdk.protocol import Inventory, lots_of

_c, _s = t.contributions.c, t.senders.c


class Giver(NamedTuple):
    device: str
    taught: bool


def inventory(transaction: Transaction, space: str) -> Inventory:
    """Of the contributions that count, and of what spares add to them."""
    query = select(_c.label, _c.variant, _c.batch, _c.examples).where(_c.counted, _c.space == space)
    lots = [
        lot
        for label, variant, batch, examples in transaction.connection.execute(query)
        for lot in lots_of((label, variant), examples, {batch: examples})
    ]
    for where, term in transaction.spare_terms():
        lots += lots_of(term.key, term.count, term.roster) if where == space else []
    return Inventory.of(lots)


def senders(transaction: Transaction, space: str) -> dict[bytes, set[Giver]]:
    """By batch."""
    query = (
        select(_c.batch, _s.device, _s.taught)
        .join_from(t.senders, t.contributions, _s.digest == _c.digest)
        .where(_c.space == space)
    )
    found = defaultdict[bytes, set[Giver]](set)
    for batch, device, taught in transaction.connection.execute(query):
        found[batch].add(Giver(device, taught))
    return dict(found)
