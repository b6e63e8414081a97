"""Announces the merged set to all devices, no oftener than the broker can bear."""

from dataclasses import replace

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.rows import AnnouncementRow, Rest, SpaceRow
from broker_server.merging.exchange import PAGE_ITEMS
from broker_server.merging.fitting import references
from broker_server.merging.limits import broadcast_s
from broker_server.merging.results import published_results
from edge_sdk.protocol import (
    MAX_MESSAGE_BYTES,
    MAX_WAIT_S,
    Head,
    Page,
    Plan,
    combine_hashes,
    digest,
    plan_hash,
)

# A little under the time between a worker's looks, so that it does not skip every other one.
_LEAST_REST_S = 0.15
_LEAST_JITTER_S = 0.2


def announce(
    database: Database, plan: bytes, now: float, rate: float, *, everything: bool = False
) -> list[Head]:
    """A head for each space that has changed, and has rested since any worker last announced it.

    The first change after a quiet time goes out at once. `now` is the wall clock's time.
    """
    if not everything:
        with database.reading() as transaction:
            if not _due(transaction, plan, now, everything):
                return []
    with database.writing() as transaction:
        devices, heads = transaction.device_count(), []
        asking_s = min(broadcast_s(devices, MAX_MESSAGE_BYTES, rate), MAX_WAIT_S)
        for bare, last in _due(transaction, plan, now, everything):
            head = replace(bare, jitter_s=max(_LEAST_JITTER_S, asking_s))
            rows = transaction.prototypes_after(head.space, last.revision, PAGE_ITEMS)
            changed = Page(head.encode()).take(rows)
            # Part of the changes would lead nobody to the hash, so all must then ask.
            if max(changed, default=last.revision) == head.cursor:
                head = replace(head, prototypes=list(changed.values()))
                cost_s = broadcast_s(devices, len(head.encode()), rate)
            else:
                cost_s = asking_s
            rest = Rest(now, max(_LEAST_REST_S, cost_s))
            said = AnnouncementRow(head.cursor, digest(bare.encode()), rest)
            transaction.save_announcement(head.space, said)
            heads.append(head)
    return heads


def _due(
    transaction: Transaction, plan: bytes, now: float, everything: bool
) -> list[tuple[Head, AnnouncementRow]]:
    """Bare heads, each with the announcement that it follows."""
    spaces, announced = transaction.spaces(), transaction.announcements()
    metrics, found = references(transaction.metrics()), []
    results = published_results(transaction)
    # Devices in a space that the plan has dropped must hear of that too.
    for id_ in {**Plan.decode(plan).spaces, **announced}:
        space = spaces.get(id_) or SpaceRow(id_)
        merged = combine_hashes([transaction.fleet.edits_hash, space.prototypes_hash])
        head = Head(
            id_, merged, space.revision, plan_hash(plan), metric=metrics.get(id_), results=results
        )
        last = announced.get(id_, AnnouncementRow())
        if everything or (last.digest != digest(head.encode()) and not last.rest.left_s(now)):
            found.append((head, last))
    return found
