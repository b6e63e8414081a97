"""Which metric a device goes by: its fleet's, or one that it fits to its own contributions."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgpack

from edge_sdk.base.files import write_file
from edge_sdk.errors import FormatError
from edge_sdk.home.answering.recalling import Recall
from edge_sdk.protocol.metric import Metric, best_founded
from edge_sdk.recognition.fitting import fit_metric, group_by_variant
from edge_sdk.store import Store

LEAST_TO_KEEP = 256
"""With fewer contributions, fitting costs less than writing the result to the disk."""
_HASH_BYTES = 32
_FIT = 2
"""Rises when the fit changes, so that no kept metric outlives it."""

Sample = Sequence[tuple[str, bytes]]
"""Encoded contributions, each after its class."""


@dataclass(frozen=True)
class Evidence:
    """What a metric is made from, read in one transaction so that the fit need not hold it."""

    sample: Sample
    """Empty if the fleet's metric will do."""
    published: Metric | None

    @classmethod
    def read(cls, store: Store, recall: Recall, limit: int) -> "Evidence":
        row = store.spaces.get(recall.space)
        content = best_founded(row.spare_metric, row.metric)
        own = content is None or recall.mostly_local
        return cls(
            store.contributions.sample(recall.space, limit) if own else [],
            Metric.decode(content, dimensions=row.space.dimensions) if content else None,
        )


class LocalMetric:
    """Fitted anew only when the sample has changed, since the last start too."""

    def __init__(self, cache: Path) -> None:
        self._file = cache / "metric"
        self._last: tuple[bytes, Metric] | None = None

    def get(self, evidence: Evidence, dimensions: int) -> Metric | None:
        if not evidence.sample:
            return evidence.published
        key = hashlib.sha256(msgpack.packb([_FIT, evidence.sample])).digest()
        if not (last := self._last) or last[0] != key:
            last = key, self._kept(key, dimensions) or self._fit(key, evidence.sample)
            self._last = last
        return last[1]

    def _kept(self, key: bytes, dimensions: int) -> Metric | None:
        with suppress(OSError, FormatError):
            content = self._file.read_bytes()
            if content[:_HASH_BYTES] == _seal(key, content[_HASH_BYTES:]):
                return Metric.decode(content[_HASH_BYTES:], dimensions=dimensions)
        return None

    def _fit(self, key: bytes, sample: Sample) -> Metric:
        metric = fit_metric(group_by_variant(sample))
        with suppress(OSError):  # A full or read-only home predicts all the same.
            if len(sample) >= LEAST_TO_KEEP:
                write_file(self._file, _seal(key, body := metric.encode()) + body)
            else:
                self._file.unlink()
        return metric


def _seal(key: bytes, body: bytes) -> bytes:
    return hashlib.sha256(key + body).digest()
