"""Create the tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]


def upgrade() -> None:
    big, blob, text = sa.BigInteger, sa.LargeBinary, sa.Text
    fleet = op.create_table(
        "fleet", _key("id", sa.Integer), *_required(edits=big, edits_hash=blob, renames=big)
    )
    op.bulk_insert(fleet, [{"id": 1, "edits": 0, "edits_hash": bytes(16), "renames": 0}])
    op.create_table("spaces", _key("id", text), *_required(revision=big, prototypes_hash=blob))
    op.create_table("announcements", _key("space", text), *_required(revision=big, digest=blob))
    op.create_table(
        "metrics",
        _key("space", text),
        *_required(revision=big, edits=big, sha256=blob, size=sa.Integer, content=blob),
    )
    op.create_table(
        "contributions",
        _key("digest", blob),
        *_required(batch=blob, space=text, label=text, examples=sa.Integer),
        *_required(counted=sa.Boolean, body=blob),
    )
    op.create_table("senders", _key("device", text), _key("digest", blob))
    op.create_table(
        "edits",
        _key("number", big),
        sa.Column("digest", blob, nullable=False, unique=True),
        *_optional(batch=blob),
        *_required(is_rename=sa.Boolean, body=blob),
    )
    op.create_table(
        "prototypes",
        *(_key(name, text) for name in ("space", "label", "variant")),
        *_required(revision=big, examples=big, body=blob, total=blob),
    )
    op.create_table(
        "devices",
        _key("name", text),
        *_required(last_seen=sa.Double),
        *_optional(space=text, ready=text, trouble=text),
        *_required(stored_bytes=big, receipts=blob),
        *_optional(run=blob, earlier_run=blob, twin_at=sa.Double),
    )
    op.create_index("ix_contributions_batch", "contributions", ["batch"])
    op.create_index("ix_contributions_label", "contributions", ["label"])
    op.create_index("ix_edits_batch", "edits", ["batch"])
    op.create_index("ix_edits_is_rename", "edits", ["is_rename"])
    op.create_index("ix_prototypes_revision", "prototypes", ["space", "revision"])
