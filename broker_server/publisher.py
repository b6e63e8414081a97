"""What the server says unasked: the fleet's metric, and announcements of the merged set."""

import time
from collections.abc import Collection
from dataclasses import replace

from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.rows import MetricRow, SpaceRow
from broker_server.exchange import PAGE_ITEMS
from broker_server.limits import Allowance
from edge_sdk.metric import MAX_FIT_CONTRIBUTIONS, Metric, fit_metric
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.contribution import Contribution
from edge_sdk.protocol.merge import Key, combine_hashes
from edge_sdk.protocol.messages import Head, Page
from edge_sdk.protocol.plan import Plan, Space, plan_hash
from edge_sdk.protocol.wire import digest

# Fitting may take this share of the server's time, after a burst of so many seconds.
_FIT_SHARE = 0.1
_FIT_BURST_S = 2.0
# Devices that an announcement leaves behind spread their requests to about this rate.
_ASKS_PER_S = 200
_LEAST_JITTER_S = 0.2


class Metrics:
    """Refits a space's metric after merges, and publishes it when it has really changed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._allowance = Allowance(_FIT_SHARE, _FIT_BURST_S)

    def current(self, wanted: Collection[Space]) -> dict[str, FileRef]:
        """The published metric of each space that has one, refitted first if there is time."""
        with self._database.reading() as transaction:
            spaces, rows = transaction.spaces(), transaction.metrics()
        for space in wanted:
            fitted = rows[space.id].revision if space.id in rows else 0
            stale = space.id in spaces and fitted < spaces[space.id].revision
            if stale and not self._allowance.wait_s(started := time.monotonic()):
                rows = self._refit(space)
                self._allowance.spend(time.monotonic() - started, started)
        return references(rows)

    def _refit(self, space: Space) -> dict[str, MetricRow]:
        with self._database.reading() as transaction:
            revision, edits = transaction.spaces()[space.id].revision, transaction.fleet.edits
            sample = transaction.sample(space.id, MAX_FIT_CONTRIBUTIONS)
            before = transaction.metrics().get(space.id)
            published = transaction.metric(before.sha256) if before else None
        groups: dict[Key, list[Contribution]] = {}
        for label, body in sample:
            part = Contribution.decode(body)
            groups.setdefault((label, part.batch.variant), []).append(part)
        content = b""
        if groups:
            metric = fit_metric(groups)
            content = metric.encode()
            # After an edit the exact metric goes out, so that nothing withdrawn lingers in it.
            if published and before and before.edits == edits:
                standing = Metric.decode(published, dimensions=space.dimensions)
                content = content if metric.differs_from(standing) else published
        with self._database.writing() as transaction:
            if transaction.metrics().get(space.id) == before:  # Or another worker was quicker.
                transaction.save_metric(space.id, revision, edits, content)
            return transaction.metrics()


def references(rows: dict[str, MetricRow]) -> dict[str, FileRef]:
    return {space: FileRef(row.sha256, row.size) for space, row in rows.items() if row.size}


def announce(database: Database, plan: bytes, *, everything: bool = False) -> list[Head]:
    """A head for each space that has changed since any worker, or none, last announced it."""
    if not everything:
        with database.reading() as transaction:
            if not _unannounced(transaction, plan, everything):
                return []
    with database.writing() as transaction:
        jitter_s = max(_LEAST_JITTER_S, transaction.device_count() / _ASKS_PER_S)
        heads = []
        for head, since in _unannounced(transaction, plan, everything):
            transaction.save_announcement(head.space, head.cursor, digest(head.encode()))
            head = replace(head, jitter_s=jitter_s)
            page = Page(head.encode())
            changed = page.take(transaction.prototypes_after(head.space, since, PAGE_ITEMS))
            # Part of the changes would lead nobody to the hash.
            whole = max(changed, default=since) == head.cursor
            heads.append(replace(head, prototypes=list(changed.values())) if whole else head)
    return heads


def _unannounced(transaction: Transaction, plan: bytes, everything: bool) -> list[tuple[Head, int]]:
    """Bare heads, each with the revision that was last announced."""
    spaces, announced = transaction.spaces(), transaction.announcements()
    metrics, found = references(transaction.metrics()), []
    # Devices in a space that the plan has dropped must hear of that too.
    for id_ in {**Plan.decode(plan).spaces, **announced}:
        space = spaces.get(id_) or SpaceRow(id_)
        merged = combine_hashes([transaction.fleet.edits_hash, space.prototypes_hash])
        head = Head(id_, merged, space.revision, plan_hash(plan), metric=metrics.get(id_))
        since, said = announced.get(id_, (0, b""))
        if everything or said != digest(head.encode()):
            found.append((head, since))
    return found
