"""List the lessons, with what is known of them, and make room for suspensions and history."""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgpack
import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

_ROWS_AT_ONCE = 1000
_ENTRY_BYTES, _BATCH_BYTES = 18, 16


def upgrade() -> None:
    for table, name in (("fleet", "configuration"), ("spaces", "fingerprints")):
        op.add_column(table, sa.Column(name, sa.LargeBinary))
    op.add_column(
        "fleet", sa.Column("described", sa.BigInteger, nullable=False, server_default="0")
    )
    op.add_column("devices", sa.Column("drift", sa.LargeBinary))
    op.add_column("sketches", sa.Column("cause", sa.LargeBinary, index=True))
    op.add_column(
        "contributions", sa.Column("keeps_look", sa.Boolean, nullable=False, server_default="0")
    )
    _create_tables()
    connection = op.get_bind()
    _list_batches(connection)
    _list_spared_batches(connection)
    _find_configuration(connection)
    for (space,) in connection.execute(sa.text("SELECT id FROM spaces")).all():
        _revise(connection, space)


def _create_tables() -> None:
    op.create_table(
        "batches",
        sa.Column("id", sa.LargeBinary, primary_key=True),
        sa.Column("lesson", sa.LargeBinary, nullable=False, index=True),
        sa.Column("of_frames", sa.Boolean, nullable=False),
        sa.Column("device", sa.Text),
        sa.Column("taught_at", sa.BigInteger, index=True),
        sa.Column("clock", sa.Text),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sa.Column("taught_by", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("sender", sa.Text),
        sa.Column("received_at", sa.BigInteger),
        sa.Index("ix_batches_device", "device", "taught_at"),
    )
    op.create_table(
        "suspended",
        sa.Column("batch", sa.LargeBinary, primary_key=True),
        sa.Column("is_waiting", sa.Boolean, nullable=False),
    )
    op.create_table(
        "spared_batches",
        sa.Column("space", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, primary_key=True),
        sa.Column("batch", sa.LargeBinary, primary_key=True, index=True),
    )
    op.create_table(
        "countings",
        sa.Column("space", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("batch", sa.LargeBinary, primary_key=True),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("examples", sa.Integer, nullable=False),
        sa.Column("classes_id", sa.LargeBinary, index=True),
    )
    op.create_table(
        "past_metrics",
        sa.Column("space", sa.Text, primary_key=True),
        sa.Column("fingerprints", sa.LargeBinary, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("sha256", sa.LargeBinary, nullable=False, index=True),
        sa.Column("content", sa.LargeBinary),
    )
    op.create_table(
        "actions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("line", sa.LargeBinary, nullable=False),
    )


def _list_batches(connection: sa.Connection) -> None:
    for table, of_frames, chosen in (
        ("contributions", "false", "true"),
        ("sketches", "true", "kind = 'finders' AND batch NOT IN (SELECT id FROM batches)"),
    ):
        connection.execute(
            sa.text(
                "INSERT INTO batches (id, lesson, of_frames, device, stamp, taught_by, note)"
                f" SELECT batch, substr(batch, 1, 8), {of_frames}, min(device), 0, '', ''"
                f" FROM {table} i LEFT JOIN senders s ON s.digest = i.digest AND s.taught"
                f" WHERE {chosen} GROUP BY batch"
            )
        )


def _list_spared_batches(connection: sa.Connection) -> None:
    spares = connection.execute(sa.text("SELECT space, label, counted FROM spares"))
    listed = {(space, label, b) for space, label, body in spares for b in _batches(body)}
    if rows := [{"space": space, "label": label, "batch": b} for space, label, b in listed]:
        query = sa.text("INSERT INTO spared_batches VALUES (:space, :label, :batch)")
        connection.execute(query, rows)


def _batches(prototype: bytes) -> list[bytes]:
    roster = msgpack.unpackb(prototype).get("roster") or b""
    return [roster[at : at + _BATCH_BYTES] for at in range(0, len(roster), _ENTRY_BYTES)]


def _find_configuration(connection: sa.Connection) -> None:
    edits = connection.execute(sa.text("SELECT body FROM edits WHERE batch IS NULL")).scalars()
    said = ((msgpack.unpackb(body), body) for body in edits)
    if found := [(edit["stamp"], body) for edit, body in said if edit["type"] == "configure"]:
        query = sa.text("UPDATE fleet SET configuration = :body")
        connection.execute(query, {"body": max(found)[1]})


def _revise(connection: sa.Connection, space: str) -> None:
    """Name the prototypes' teachers, each in a new revision, and begin the countings."""
    read = sa.text("SELECT revision, prototypes_hash FROM spaces WHERE id = :space")
    write = sa.text(
        "UPDATE prototypes SET body = :body, revision = :n"
        " WHERE space = :space AND label = :label AND variant = :variant"
    )
    latest, hash_ = connection.execute(read, {"space": space}).one()
    combined, fingerprints = int.from_bytes(hash_, "big"), 0
    for label, variant, old in _prototypes(connection, space, latest):
        fields = msgpack.unpackb(old)
        fingerprints ^= _digest(msgpack.packb([label, variant, fields["count"], fields["mean"]]))
        if teachers := _teachers(connection, _batches(old)):
            body, latest = msgpack.packb({**fields, "teachers": teachers}), latest + 1
            combined ^= _digest(old) ^ _digest(body)
            key = {"space": space, "label": label, "variant": variant}
            connection.execute(write, {**key, "body": body, "n": latest})
    joined = fingerprints.to_bytes(16, "big")
    values = {"space": space, "n": latest, "hash": combined.to_bytes(16, "big"), "prints": joined}
    values |= {"none": b"", "id": hashlib.sha256(joined + space.encode()).digest()[:5]}
    for statement in (
        "UPDATE spaces SET revision = :n, prototypes_hash = :hash, fingerprints = :prints"
        " WHERE id = :space",
        "INSERT INTO countings (space, revision, batch, label, examples)"
        " SELECT space, :n, batch, label, examples FROM contributions"
        " WHERE counted AND space = :space",
        "INSERT INTO countings VALUES (:space, :n, :none, '', 0, :id)",
    ):
        connection.execute(sa.text(statement), values)


def _prototypes(connection: sa.Connection, space: str, last: int) -> Iterator[Any]:
    query = sa.text(
        "SELECT revision, label, variant, body FROM prototypes WHERE space = :space"
        " AND examples > 0 AND revision > :after AND revision <= :last ORDER BY 1 LIMIT :n"
    )
    values = {"space": space, "after": 0, "last": last, "n": _ROWS_AT_ONCE}
    while rows := connection.execute(query, values).all():
        yield from (row[1:] for row in rows)
        values["after"] = rows[-1].revision


def _teachers(connection: sa.Connection, batches: list[bytes]) -> dict[str, bytes]:
    query = sa.text("SELECT id, device FROM batches WHERE id IN :ids AND device IS NOT NULL")
    query, places = query.bindparams(sa.bindparam("ids", expanding=True)), dict[str, bytes]()
    for batch, name in sorted(connection.execute(query, {"ids": batches}).all() if batches else ()):
        places[name] = places.get(name, b"") + bytes([batches.index(batch)])
    return places


def _digest(body: bytes) -> int:
    return int.from_bytes(hashlib.sha256(body).digest()[:16], "big")
