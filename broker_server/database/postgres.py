"""The merge database on a PostgreSQL server, which several workers can share."""

from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa

from broker_server.database.postgres_tls import tls_options
from edge_sdk import StorageError
from edge_sdk.base import require_extra

# So that a server which vanishes is an error within half a minute. The URL may say otherwise.
_CONNECTING = {
    "application_name": "edge-fewshot",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
    "target_session_attrs": "read-write",  # Of several hosts, the first may be a standby.
}
# A worker that freezes, or loses power, while it holds the fleet's lock is thrown out after this.
_FROZEN_S = 30
_BINARY = 1
_IDLE = 0
_MIGRATION_LOCK = int.from_bytes(b"fewshot", "big")


class Postgres:
    SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
    shared = True

    def __init__(self, url: sa.URL) -> None:
        require_extra("postgres", "psycopg")
        self.url = url.render_as_string(hide_password=False)
        where = {key: value for key, value in url.query.items() if key in ("host", "port")}
        self.name = url._replace(password=None).set(query=where).render_as_string()
        url = url.set(host=url.host and unquote(url.host))  # A socket's folder.
        # A writer first locks the fleet's row, and must then see what the last one committed.
        self.writer = sa.create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CONNECTING, **url.query}),
            isolation_level="READ COMMITTED",
            hide_parameters=True,
        )
        self._tls = tls_options(self.writer.dialect.create_connect_args(self.writer.url)[1])
        sa.event.listen(self.writer, "do_connect", self._connect)
        sa.event.listen(self.writer, "connect", _on_connect)
        sa.event.listen(self.writer, "before_cursor_execute", _ask_for_binary)
        self.reader: sa.Engine = self.writer.execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        )

    def before_migrating(self, connection: sa.Connection) -> None:
        encoding = connection.scalar(sa.text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StorageError(
                f"{self.name} stores text as {encoding}, which cannot hold every label. "
                "Make it with: createdb --encoding UTF8 --template template0"
            )
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def after_migrating(self) -> None:
        """Autovacuum reclaims the rows that were replaced."""

    def after_writing(self, *, erased: bool) -> None:
        """PostgreSQL looks after its own log."""

    def is_idle(self, driver: Any) -> bool:
        return bool(driver.info.transaction_status == _IDLE)

    def was_replaced(self) -> bool:
        """Never unnoticed: PostgreSQL ends the connections to a database that it drops."""
        return False

    def _connect(self, dialect: Any, _record: object, arguments: Any, options: Any) -> Any:
        try:
            return dialect.connect(*arguments, **{**options, **self._tls})
        except dialect.loaded_dbapi.OperationalError as error:
            if "sslmode" not in self._tls or "does not support SSL" not in str(error):
                raise
            raise dialect.loaded_dbapi.OperationalError(
                "it offers no TLS, and may be on another machine. Switch `ssl` on in PostgreSQL "
                "or, on a network that you trust, add ?sslmode=disable to the URL"
            ) from error


def _on_connect(connection: Any, _record: object) -> None:
    connection.execute(f"SET idle_in_transaction_session_timeout = '{_FROZEN_S}s'")
    connection.execute(f"SET lock_timeout = '{2 * _FROZEN_S}s'")
    # An acknowledgement promises that a power cut loses nothing. Stricter settings stay.
    if connection.execute("SHOW synchronous_commit").fetchone() == ("off",):
        connection.execute("SET synchronous_commit = on")
    connection.commit()


def _ask_for_binary(
    _: object, cursor: Any, _sql: str, _values: object, context: Any, *__: object
) -> None:
    """Bytes would otherwise come in hexadecimal. SQLAlchemy's own statements need it so."""
    if context.execution_options.get("reads_bytes"):
        cursor.format = _BINARY
