"""The stored gauges of the running figures, and their report. Call these inside a transaction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from edge_sdk.protocol.drift_report import MOST_LABELS, OUTCOMES, DriftReport
from edge_sdk.recognition.drift import EVERY_CLASS, RECENT, Gauge, Level, drifting
from edge_sdk.store import Store


def gauges_of(rows: Mapping[str, dict[str, Any]]) -> dict[str, Gauge]:
    gauges = defaultdict[str, Gauge](Gauge.new)
    for label, row in rows.items():
        gauges[label] = Gauge(Level(**row.pop("usual")), Level(**row.pop("doubted")), **row)
    return gauges


def save(store: Store, gauges: Mapping[str, Gauge], changed: Iterable[str]) -> None:
    """`gauges` holds at least the recent ones."""
    store.figures.save({label: asdict(gauges[label]) for label in changed})
    store.state.set(drift=_report(gauges).encode() or None)


def follow_class(store: Store, label: str, to: str | None) -> None:
    """After a rename, or with None a removal."""
    was_low = label in drifting(gauges_of(store.figures.recent(RECENT)))
    if to is None:
        store.figures.delete(label)
    else:
        store.figures.rename(label, to)
    if was_low:
        gauges = gauges_of(store.figures.recent(RECENT))
        if to not in drifting(gauges):  # Or else the alarm of all would blame another class.
            gauges[EVERY_CLASS].end_alarm(gauges[EVERY_CLASS].seen_at)
        save(store, gauges, [EVERY_CLASS])


def _report(gauges: Mapping[str, Gauge]) -> DriftReport:
    low, overall = drifting(gauges), gauges[EVERY_CLASS]
    counts = overall.answers - overall.unsure - overall.unknown, overall.unsure, overall.unknown
    answers = dict(zip(OUTCOMES, counts, strict=True))
    return DriftReport(tuple(low[:MOST_LABELS]), len(low[MOST_LABELS:]), answers)
