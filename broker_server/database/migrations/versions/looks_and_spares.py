"""Add rosters, spares, sketches and an identity, order revocations, and erase what is withdrawn."""

import hashlib

import msgpack
import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_ROWS_AT_ONCE = 1000
_MAX_ROSTER = 128


def upgrade() -> None:
    op.add_column("contributions", sa.Column("variant", sa.Text, nullable=False, server_default=""))
    op.add_column(
        "prototypes", sa.Column("terms", sa.BigInteger, nullable=False, server_default="0")
    )
    for name, kind, default in (("stamp", sa.BigInteger, "0"), ("revoked", sa.Boolean, "1")):
        op.add_column("revocations", sa.Column(name, kind, nullable=False, server_default=default))
    op.add_column("devices", sa.Column("outlook", sa.LargeBinary))
    op.add_column("devices", sa.Column("turns", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "spares",
        sa.Column("space", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("normalised", sa.Boolean, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("counted", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "spare_metrics",
        sa.Column("space", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.add_column("senders", sa.Column("taught", sa.Boolean, nullable=False, server_default="1"))
    for name in ("keys", "forebears"):
        op.add_column("fleet", sa.Column(name, sa.LargeBinary))
    op.create_table("vouched", sa.Column("digest", sa.LargeBinary, primary_key=True))
    op.create_table(
        "sketches",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False, index=True),
        sa.Column("batch", sa.LargeBinary, nullable=False, index=True),
        sa.Column("ids", sa.LargeBinary, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("merged", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    _erase_withdrawn(op.get_bind())
    _fill_in_variants(op.get_bind())
    _add_rosters(op.get_bind())


def _erase_withdrawn(connection: sa.Connection) -> None:
    batches = sa.text("SELECT DISTINCT batch FROM edits WHERE batch IS NOT NULL")
    edits = sa.text("SELECT body FROM edits WHERE batch = :batch")
    parts = sa.text("SELECT digest, body FROM contributions WHERE batch = :batch AND NOT counted")
    write = sa.text("UPDATE contributions SET body = :body, examples = 0 WHERE digest = :digest")
    for key in map(dict, connection.execute(batches).mappings().all()):
        withdrawn = {id_ for (body,) in connection.execute(edits, key) for id_ in _ids(body)}
        for digest, body in connection.execute(parts, key).all():
            if withdrawn & _ids(body):
                bare = {"mean": bytes(2), "variance": None, "directions": None}
                erased = msgpack.packb({**msgpack.unpackb(body), **bare})
                connection.execute(write, {"digest": digest, "body": erased})


def _ids(body: bytes) -> set[bytes]:
    joined = msgpack.unpackb(body)["ids"]
    return {joined[at : at + 8] for at in range(0, len(joined), 8)}


def _fill_in_variants(connection: sa.Connection) -> None:
    read = sa.text(
        "SELECT digest, body FROM contributions WHERE digest > :last ORDER BY 1 LIMIT :n"
    )
    write = sa.text("UPDATE contributions SET variant = :variant WHERE digest = :digest")
    last = b""
    while rows := connection.execute(read, {"last": last, "n": _ROWS_AT_ONCE}).all():
        named = [
            {"digest": digest, "variant": variant}
            for digest, body in rows
            if (variant := msgpack.unpackb(body).get("variant"))
        ]
        if named:
            connection.execute(write, named)
        last = rows[-1].digest


def _add_rosters(connection: sa.Connection) -> None:
    """Each prototype that gets one is a new revision, so that devices download it."""
    one = "space = :space AND label = :label AND variant = :variant"
    read = sa.text(f"SELECT body, revision FROM prototypes WHERE {one}")
    parts = sa.text(f"SELECT batch, examples FROM contributions WHERE {one} AND counted")
    write = sa.text(
        f"UPDATE prototypes SET body = :body, revision = :n, terms = :terms WHERE {one}"
    )
    keys = sa.text(
        "SELECT space, label, variant FROM prototypes WHERE space = :id AND examples > 0"
    )
    spaces = connection.execute(sa.text("SELECT id, revision, prototypes_hash FROM spaces")).all()
    for space, latest, hash_ in spaces:
        combined = int.from_bytes(hash_, "big")
        for key in map(dict, connection.execute(keys, {"id": space}).mappings().all()):
            body, number = connection.execute(read, key).one()
            roster = sorted(connection.execute(parts, key).all())
            if len(roster) <= _MAX_ROSTER:
                entries = b"".join(batch + count.to_bytes(2, "big") for batch, count in roster)
                old, body = body, msgpack.packb({**msgpack.unpackb(body), "roster": entries})
                combined ^= _digest(old) ^ _digest(body)
                number = latest = latest + 1
            connection.execute(write, {**key, "body": body, "n": number, "terms": len(roster)})
        connection.execute(
            sa.text("UPDATE spaces SET revision = :n, prototypes_hash = :hash WHERE id = :id"),
            {"n": latest, "hash": combined.to_bytes(16, "big"), "id": space},
        )


def _digest(body: bytes) -> int:
    return int.from_bytes(hashlib.sha256(body).digest()[:16], "big")
