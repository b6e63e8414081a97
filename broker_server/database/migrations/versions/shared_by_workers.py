"""Let workers share the pace of their broadcasts, the plan, its files and the revocations."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for table in ("announcements", "metrics"):
        for name in ("sent_at", "rest_s"):
            op.add_column(table, sa.Column(name, sa.Double, nullable=False, server_default="0"))
    op.add_column("fleet", sa.Column("plan", sa.LargeBinary))
    op.create_table(
        "files",
        sa.Column("sha256", sa.LargeBinary, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("piece", sa.LargeBinary, nullable=False),
    )
    op.create_table("revocations", sa.Column("name", sa.Text, primary_key=True))
    op.create_index("ix_senders_digest", "senders", ["digest"])
    if op.get_bind().dialect.name == "postgresql":
        # Trying to compress these costs more than it saves.
        op.execute("ALTER TABLE contributions ALTER body SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE files ALTER piece SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE prototypes ALTER total SET STORAGE EXTERNAL")
