"""Refits a space's metric after merges, and publishes it when it has really changed."""

import time
from collections.abc import Collection

from broker_server.database import Database
from broker_server.database.history.past_metrics import PastMetrics
from broker_server.database.rows import MetricRow, Rest
from broker_server.merging.limits import broadcast_s
from edge_sdk.protocol import FileRef, Metric, Space, best_founded
from edge_sdk.recognition import MAX_FIT_CONTRIBUTIONS, fit_metric, group_by_variant

# Fitting, and the downloads that follow, may take this share of the time, after a burst.
_FIT_SHARE = 0.1
_FIT_BURST_S = 2.0
_KEPT_IN_MEMORY = 32


class Metrics:
    def __init__(self, database: Database, broadcast_rate: float) -> None:
        self._database = database
        self._broadcast_rate = broadcast_rate
        self._contents: dict[bytes, bytes] = {}

    def current(self, wanted: Collection[Space]) -> dict[str, FileRef]:
        """The published metric of each space that has one, refitted first if there is time."""
        with self._database.reading() as transaction:
            spaces, rows = transaction.spaces(), transaction.metrics()
        for space in wanted:
            row = rows.get(space.id, MetricRow())
            stale = space.id in spaces and row.revision < spaces[space.id].revision
            if stale and row.rest.left_s(time.time()) <= _FIT_BURST_S / _FIT_SHARE:
                rows = self._refit(space)
        return references(rows)

    def content(self, sha256: bytes) -> bytes | None:
        """A published metric. Those in demand stay, so that a slow link can finish an older one."""
        content = self._contents.pop(sha256, None)
        if content is None:
            with self._database.reading() as transaction:
                content = transaction.metric(sha256)
        if content is not None:
            self._contents = dict([*self._contents.items(), (sha256, content)][-_KEPT_IN_MEMORY:])
        return content

    def _refit(self, space: Space) -> dict[str, MetricRow]:
        started = time.monotonic()
        with self._database.reading() as transaction:
            row, edits = transaction.spaces()[space.id], transaction.fleet.edits
            sample = transaction.sample(space.id, MAX_FIT_CONTRIBUTIONS)
            before = transaction.metrics().get(space.id, MetricRow())
            published = transaction.metric(before.sha256)
            past = PastMetrics(transaction).of(row) if before.edits != edits else None
            devices, spared = transaction.device_count(), space.id in transaction.spared_spaces()
            brought = transaction.spare_metric(space.id) if spared else None
        # After an edit the exact metric goes out, so that nothing withdrawn lingers in it. But if
        # the classes are as they once were, so is the metric: undoing gives the same answers.
        standing = published if before.edits == edits else None
        content = past or _fit(space, sample, standing)
        content = best_founded(brought, content) or b""
        cost_s, now = time.monotonic() - started, time.time()
        if content != published:
            cost_s += broadcast_s(devices, len(content), self._broadcast_rate)
        rest = Rest(now, before.rest.left_s(now) + cost_s / _FIT_SHARE)
        with self._database.writing() as transaction:
            # Unless another worker was quicker.
            if transaction.metrics().get(space.id, MetricRow()) == before:
                transaction.save_metric(space.id, row.revision, edits, content, rest)
                if content and content == standing and transaction.fleet.edits == edits:
                    PastMetrics(transaction).keep(row, content)
            return transaction.metrics()


def references(rows: dict[str, MetricRow]) -> dict[str, FileRef]:
    return {space: FileRef(row.sha256, row.size) for space, row in rows.items() if row.size}


def _fit(space: Space, sample: Collection[tuple[str, bytes]], standing: bytes | None) -> bytes:
    """The metric of these labels and contributions, or the standing one if that is as good."""
    if not sample:
        return b""
    metric = fit_metric(group_by_variant(sample))
    if standing and not metric.differs_from(Metric.decode(standing, dimensions=space.dimensions)):
        return standing
    return metric.encode()
