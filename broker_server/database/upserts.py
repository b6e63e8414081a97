"""Writes many rows at once, new or changed, in the way that is quickest on each database."""

from collections.abc import Mapping, Sequence
from functools import cache

from sqlalchemy import Connection, Dialect, Executable, Table
from sqlalchemy.dialects import postgresql, sqlite


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
    """Each row has every column, and a key of its own."""
    if connection.dialect.name == "postgresql" and len(rows) > 1:
        columns = tuple([row[column.name] for row in rows] for column in table.columns)
        connection.exec_driver_sql(_by_column(table), columns)
    elif rows:
        connection.execute(_by_row(connection.dialect.name, table), rows)


@cache
def _by_row(dialect: str, table: Table) -> Executable:
    insert = (sqlite if dialect == "sqlite" else postgresql).insert(table)
    others = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    statement: Executable = (
        insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
        if others
        else insert.on_conflict_do_nothing()
    )
    return statement


@cache
def _by_column(table: Table) -> str:
    """One binary array a column: psycopg sends rows one at a time, each a statement."""
    dialect: Dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    names = ", ".join(f'"{c.name}"' for c in table.columns)
    arrays = ", ".join(f"%b::{c.type.compile(dialect)}[]" for c in table.columns)
    keys = ", ".join(f'"{c.name}"' for c in table.primary_key)
    others = ", ".join(
        f'"{c.name}" = excluded."{c.name}"' for c in table.columns if not c.primary_key
    )
    return (
        f"INSERT INTO {table.name} ({names}) SELECT * FROM unnest({arrays}) "
        f"ON CONFLICT ({keys}) DO {f'UPDATE SET {others}' if others else 'NOTHING'}"
    )
