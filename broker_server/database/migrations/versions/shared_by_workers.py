"""Let workers share the pace of their broadcasts, and find a contribution's senders."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for table in ("announcements", "metrics"):
        for name in ("sent_at", "rest_s"):
            op.add_column(table, sa.Column(name, sa.Double, nullable=False, server_default="0"))
    op.add_column("fleet", sa.Column("home", sa.Text))
    op.create_index("ix_senders_digest", "senders", ["digest"])
    if op.get_bind().dialect.name == "postgresql":
        # Trying to compress these costs more than it saves.
        op.execute("ALTER TABLE contributions ALTER body SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE prototypes ALTER total SET STORAGE EXTERNAL")
