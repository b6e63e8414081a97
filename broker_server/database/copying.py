"""Copies one merge database into another, of either kind."""

import sqlalchemy as sa

from broker_server.database import Database, tables
from edge_sdk import InputError
from edge_sdk.base import Progress, no_progress

_ROWS_AT_ONCE = 500
# A home's files are the originals of these, and of the plan. See mirror.py.
_MIRRORED = (tables.files, tables.revocations)


def copy_database(source: Database, target: Database, progress: Progress = no_progress) -> None:
    """Copy one moment of `source`, whole or not at all. `target` must have learned nothing.

    The plan and the revocations are left out: `mirror.gather` brings them into the home.
    """
    with source.reading() as reading, target.writing() as writing:
        if not writing.is_blank():
            raise InputError(f"{target.name} holds a fleet already. Use an empty database.")
        for table in tables.metadata.sorted_tables:
            if table is not tables.revocations:  # Another home may have been here first.
                writing.connection.execute(table.delete())
            if table in _MIRRORED:
                continue
            total = reading.connection.scalar(sa.select(sa.func.count()).select_from(table)) or 0
            query, done = table.select().execution_options(yield_per=_ROWS_AT_ONCE), 0
            for rows in reading.connection.execute(query).mappings().partitions():
                writing.connection.execute(table.insert(), [dict(row) for row in rows])
                done += len(rows)
                progress(f"Copying {table.name}", done, total)
        writing.connection.execute(tables.fleet.update().values(plan=None))
    target.keep_identity()
