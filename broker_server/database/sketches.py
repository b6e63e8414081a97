"""The statements on sketches, and on the results that they are merged into."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, exists, insert, select, update

from broker_server.database import tables as t
from broker_server.database.queries import Transaction
from edge_sdk.protocol import Basis, Edit, FileRef, digest, part_name, sketch_kinds

_s, _r = t.sketches.c, t.results.c
_OF_BATCHES = select(_s.digest, _s.kind, _s.batch, _s.ids).where(
    _s.batch.in_(bindparam("keys", expanding=True))
)
_CAUSED = select(_s.kind).where(_s.cause.in_(bindparam("keys", expanding=True)))
_counts = ~exists().where(t.suspended.c.batch.in_([_s.batch, _s.cause]))
_HAS = select(_s.digest).where(_s.digest == bindparam("key"))
_BODIES = select(_s.body).where(_s.kind == bindparam("key")).order_by(_s.digest)
_COUNTING = _BODIES.where(_counts)
_DELETE = delete(t.sketches).where(_s.digest == bindparam("key"))
_TAUGHT = (
    select(t.senders.c.device, _s.batch, _s.ids)
    .join_from(t.senders, t.sketches, t.senders.c.digest == _s.digest)
    .where(t.senders.c.taught, _s.kind.in_(bindparam("keys", expanding=True)))
    .distinct()
)
_WITH_LABELS = (
    select(_s.digest, t.contributions.c.label)
    .join_from(t.sketches, t.contributions, t.contributions.c.batch == _s.batch)
    .where(_s.kind == bindparam("key"), _counts)
    .order_by(t.contributions.c.counted, t.contributions.c.digest)
)
_THESE = select(_s.digest, _s.body).where(_s.digest.in_(bindparam("keys", expanding=True)))
_RESULTS = select(_r.kind, _r.revision, _r.merged, _r.sha256, _r.size).where(
    _r.kind.in_(bindparam("keys", expanding=True))
)
_PARTS = select(_r.kind, _r.sha256, _r.size).where(_r.kind.like(bindparam("key")))
_DELETE_PART = delete(t.results).where(_r.kind == bindparam("key"))
_CONTENT = select(_r.content).where(_r.sha256 == bindparam("key"))
_OUTDATE = update(t.results).where(_r.kind == bindparam("key")).values(revision=_r.revision + 1)
_SAVE = update(t.results).where(_r.kind == bindparam("key"), _r.merged < bindparam("as_of"))


class ResultRow(NamedTuple):
    revision: int
    merged: int
    file: FileRef


class Sketches:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._execute = transaction.connection.execute

    def has(self, body: bytes) -> bool:
        return bool(self._transaction.all(_HAS, key=digest(body)))

    def bodies(self, kind: str) -> list[bytes]:
        return [body for (body,) in self._transaction.all(_BODIES, key=kind)]

    def counting(self, kind: str) -> list[bytes]:
        """The bodies of those that are not suspended."""
        return [body for (body,) in self._transaction.all(_COUNTING, key=kind)]

    def ids(self, batches: Collection[bytes]) -> dict[bytes, set[bytes]]:
        """Of all that these batches' sketches were made from."""
        found: dict[bytes, set[bytes]] = {}
        for row in self._transaction.among(_OF_BATCHES, batches):
            found.setdefault(row.batch, set()).update(Basis.of(row.batch, row.ids).ids)
        return found

    def by_class(self, kind: str) -> dict[str, list[bytes]]:
        """Their digests, in order. A batch is of the class in which it counts."""
        labels = {row.digest: row.label for row in self._transaction.all(_WITH_LABELS, key=kind)}
        groups: dict[str, list[bytes]] = {}
        for item in sorted(labels):
            groups.setdefault(labels[item], []).append(item)
        return groups

    def these(self, items: Collection[bytes]) -> list[bytes]:
        """The bodies of those that are still here, in the order of their digests."""
        return [body for _, body in sorted(self._transaction.among(_THESE, items))]

    def add(self, kind: str, body: bytes, basis: Basis, cause: bytes | None = None) -> None:
        row = {"digest": digest(body), "kind": kind, "batch": basis.batch, "body": body}
        self._execute(insert(t.sketches), {**row, "ids": b"".join(basis.ids), "cause": cause})
        self._outdate(kind)

    def drop_withdrawn(self, edits: Mapping[bytes, Sequence[Edit]]) -> None:
        """`edits` holds those of some batches."""
        for item, kind, batch, ids in self._transaction.among(_OF_BATCHES, edits):
            if Basis.of(batch, ids).is_withdrawn(edits[batch]):
                self._execute(_DELETE, {"key": item})
                self._outdate(kind)
                self._transaction.has_erased = True

    def note_moved(self, batches: Collection[bytes]) -> None:
        """These batches may count for another class now."""
        kinds = {row.kind for row in self._transaction.among(_OF_BATCHES, batches)}
        for kind in sketch_kinds():
            if kind.by_class and kind.name in kinds:
                self._outdate(kind.name)

    def note_suspensions(self, batches: Collection[bytes]) -> None:
        rows = (row for q in (_OF_BATCHES, _CAUSED) for row in self._transaction.among(q, batches))
        for kind in sorted({row.kind for row in rows}):
            self._outdate(kind)

    def taught_frames(self) -> dict[str, dict[bytes, set[bytes]]]:
        """The ids of the frames that count, by their teacher and their batch."""
        kinds = [kind.name for kind in sketch_kinds() if kind.of_frames]
        taught: dict[str, dict[bytes, set[bytes]]] = {}
        for device, batch, ids in self._transaction.among(_TAUGHT, kinds):
            taught.setdefault(device, {}).setdefault(batch, set()).update(Basis.of(batch, ids).ids)
        return taught

    def frame_counts(self) -> Counter[str]:
        """By teacher."""
        taught = self.taught_frames().items()
        return Counter({device: sum(map(len, ids.values())) for device, ids in taught})

    def results(self) -> dict[str, ResultRow]:
        kinds = [kind.name for kind in sketch_kinds()]
        return {
            kind: ResultRow(revision, merged, FileRef(*file))
            for kind, revision, merged, *file in self._transaction.among(_RESULTS, kinds)
        }

    def result(self, sha256: bytes) -> bytes | None:
        return self._execute(_CONTENT, {"key": sha256}).scalar()

    def save_result(self, kind: str, revision: int, content: bytes) -> None:
        """Unless another worker has merged as much already."""
        row = {"merged": revision, "content": content, **FileRef.of(content).fields()}
        self._execute(_SAVE, {"key": kind, "as_of": revision, **row})
        self._transaction.has_erased = True  # The last one may hold what is withdrawn.

    def parts(self, kind: str) -> dict[str, FileRef]:
        """The results of single classes, by their names."""
        rows = self._transaction.all(_PARTS, key=part_name(kind, "%"))
        return {name: FileRef(*file) for name, *file in rows}

    def save_part(self, name: str, content: bytes) -> None:
        self.delete_parts([name])
        row = {"kind": name, "revision": 1, "merged": 1, "content": content}
        self._execute(insert(t.results), {**row, **FileRef.of(content).fields()})

    def delete_parts(self, names: Iterable[str]) -> None:
        for name in names:
            self._execute(_DELETE_PART, {"key": name})

    def _outdate(self, kind: str) -> None:
        if not self._execute(_OUTDATE, {"key": kind}).rowcount:
            blank = {"merged": 0, "sha256": b"", "size": 0, "content": b""}
            self._execute(insert(t.results), {"kind": kind, "revision": 1, **blank})
