"""A database on another machine is reached with TLS, unless its URL says otherwise.

`host` gives it the name of another machine, while `hostaddr` leads to loopback.
"""

import os
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
import trustme

from benchmarks.services import Postgres
from broker_server.database import Database
from edge_sdk.errors import StorageError
from tests.services import need

AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def with_tls():
    need("initdb")
    with closing(Postgres()) as server:
        with psycopg.connect(server.url("postgres")) as connection:
            folder = Path(connection.execute("SHOW data_directory").fetchone()[0])
        issued = AUTHORITY.issue_cert("db.example")
        for name in ("server.crt", "server.key"):
            issued.private_key_and_cert_chain_pem.write_to_path(folder / name)
            os.chown(folder / name, folder.stat().st_uid, -1)
            (folder / name).chmod(0o600)
        server.run("ALTER SYSTEM SET ssl = on")
        server.crash()
        server.start()
        yield server


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)


def elsewhere(url):
    return url.replace("127.0.0.1", "db.example") + "?hostaddr=127.0.0.1"


def without_host(url):
    login, _, rest = url.partition("127.0.0.1:")
    port, _, name = rest.partition("/")
    return f"{login}/{name}?port={port}&hostaddr=127.0.0.1"


def is_encrypted(home, url):
    with closing(Database.open(home, url)) as database, database.reading() as transaction:
        query = sa.text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
        return transaction.connection.scalar(query)


@pytest.mark.parametrize("mode", [None, "prefer", "disable"])
def test_only_the_url_allows_plaintext_to_another_machine(home, postgres, monkeypatch, mode):
    if mode:
        monkeypatch.setenv("PGSSLMODE", mode)
    url = postgres.new_database()
    assert not is_encrypted(home, url)
    with pytest.raises(StorageError, match=r"offers no TLS.*\?sslmode=disable") as refusal:
        is_encrypted(home, elsewhere(url))
    assert postgres.password not in str(refusal.value)
    assert not is_encrypted(home, elsewhere(url) + "&sslmode=disable")


def test_a_host_counts_wherever_it_is_named(home, postgres, tmp_path, monkeypatch):
    url = without_host(postgres.new_database())
    (tmp_path / ".pg_service.conf").write_text("[far]\nhost=db.example\n")
    port = postgres.port
    several = f"{url.partition('?')[0]}?host=db.example:{port}&host=localhost:{port}"
    for one in (f"{url}&service=far", f"{several}&hostaddr=127.0.0.1,127.0.0.1"):
        with pytest.raises(StorageError, match="offers no TLS"):
            is_encrypted(home, one)
    assert not is_encrypted(home, url)
    monkeypatch.setenv("PGHOST", "db.example")
    with pytest.raises(StorageError, match="offers no TLS"):
        is_encrypted(home, url)


def test_tls_works_though_the_users_home_is_hidden(home, with_tls, tmp_path):
    # A mode would not keep root out. libpq takes any error but "no such file" alike.
    (tmp_path / ".postgresql").symlink_to(".postgresql")
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    url = with_tls.new_database()
    verified = f"{elsewhere(url)}&sslmode=verify-full&sslrootcert={tmp_path}/ca.pem"
    assert [is_encrypted(home, one) for one in (url, elsewhere(url), verified)] == [True] * 3


def test_a_stricter_mode_from_elsewhere_is_not_weakened(home, with_tls, tmp_path, monkeypatch):
    url = elsewhere(with_tls.new_database())
    (tmp_path / ".pg_service.conf").write_text("[strict]\nsslmode=verify-full\n")
    for option in ("service=strict", "sslrootcert=system"):
        with pytest.raises(StorageError, match="certificate"):
            is_encrypted(home, f"{url}&{option}")
    monkeypatch.setenv("PGSSLMODE", "verify-full")
    with pytest.raises(StorageError, match="certificate"):
        is_encrypted(home, url)
