"""The statements on metrics that may have to be published again, after a suspension."""

from sqlalchemy import bindparam, delete, select

from broker_server.database import tables as t
from broker_server.database.queries import Transaction
from broker_server.database.rows import SpaceRow
from edge_sdk.protocol import FileRef

MOST_KEPT = 256

_p = t.past_metrics.c
_HASH = select(_p.sha256).where(_p.space == bindparam("at"), _p.fingerprints == bindparam("key"))
_whole = _p.space == bindparam("at"), _p.content.is_not(None)
_HAS = select(_p.revision).where(*_whole, _p.sha256 == bindparam("key"))
_CONTENT = select(_p.content).where(*_whole, _p.sha256 == bindparam("key"))
_OLDEST = select(_p.revision).where(*_whole).order_by(_p.revision.desc()).offset(MOST_KEPT - 1)
_PRUNE = delete(t.past_metrics).where(_p.space == bindparam("at"), _p.revision < bindparam("key"))


class PastMetrics:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._execute = transaction.connection.execute

    def of(self, space: SpaceRow) -> bytes | None:
        """The one that stood when the space last had these classes."""
        sha256 = self._execute(_HASH, {"at": space.id, "key": space.fingerprints}).scalar()
        return sha256 and self._execute(_CONTENT, {"at": space.id, "key": sha256}).scalar()

    def keep(self, space: SpaceRow, content: bytes) -> None:
        if self._transaction.all(_HASH, at=space.id, key=space.fingerprints):
            return
        sha256 = FileRef.of(content).sha256
        is_new = not self._transaction.all(_HAS, at=space.id, key=sha256)
        row = {"space": space.id, "fingerprints": space.fingerprints, "revision": space.revision}
        row |= {"sha256": sha256, "content": content if is_new else None}
        self._transaction.save(t.past_metrics, [row])
        if is_new and (oldest := self._transaction.all(_OLDEST, at=space.id)):
            self._execute(_PRUNE, {"at": space.id, "key": oldest[0].revision})

    def erase(self) -> None:
        self._execute(delete(t.past_metrics))
