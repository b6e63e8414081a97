"""Networks, brokers and databases as other people set them up."""

import asyncio
import os
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import pytest

from benchmarks.services import free_port
from broker_server.broker import child
from broker_server.database import Database
from broker_server.home import ServerHome
from edge_sdk import StorageError
from edge_sdk.base.text import addresses
from edge_sdk.mqtt.dialling import dial
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from tests.commands import eventually, operator, teach
from tests.fleet.test_access import certificates, presenting
from tests.site import RawClient

__all__ = ["certificates"]


@contextmanager
def relay(greet, on_request=lambda data: data):
    """`greet` takes a new connection, and gives the port to pass it on to."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            with suppress(OSError), socket.create_connection(("127.0.0.1", greet(client))) as far:
                while True:
                    one = select.select([client, far], [], [])[0][0]
                    data = one.recv(2**16)
                    if not (data := on_request(data) if one is client else data):
                        return
                    (far if one is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_second_address_gets_its_turn_if_the_first_drops_packets(site, monkeypatch):
    look_up = socket.getaddrinfo

    def both(host, *rest, **options):
        hosts = ["127.0.0.2", "127.0.0.1"] if host == "broker.test" else [host]
        return [found for one in hosts for found in look_up(one, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", both)
    with (
        socket.create_server(("127.0.0.2", site.port), backlog=0),
        socket.create_connection(("127.0.0.2", site.port)),  # Which fills the backlog.
        dial(FleetUrl("mqtt", "broker.test", site.port), 2) as connection,
    ):
        assert connection.getpeername() == ("127.0.0.1", site.port)


def test_secure_websockets_pass_through_the_proxy_unless_the_broker_is_near(
    make_site, open_device, certificates, monkeypatch
):
    port, asked = free_port(), []
    listening = [*presenting(certificates, "broker"), "--listen-websockets", f"127.0.0.1:{port}"]
    site = make_site("embedded", listening=listening)
    login = FleetUrl.parse(site.enroll("till"))
    site.start()

    def greet(client):
        asked.append(client.recv(4096))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        return port

    with relay(greet) as proxy:
        for name, value in (("https_proxy", f"me:a[b@127.0.0.1:{proxy}"), ("no_proxy", "")):
            monkeypatch.setenv(name, value)
        url, device = f"wss://till:{login.password}@127.0.0.1:{port}", open_device()
        device.join(url, ca_file=certificates / "ca.pem")
        device.sync()
        assert asked == []
        monkeypatch.setattr(addresses, "_is_private", lambda host: False)
        teach(device, "cat", 0, range(3))
        device.sync()
    assert site.counts() == {"cat": 3}
    assert asked[0].startswith(b"CONNECT 127.0.0.1:%d " % port)
    assert b"Basic bWU6YVti" in asked[0]


def test_every_ipv6_address_includes_ipv4s(tmp_path, monkeypatch):
    """Nothing is bound, since a test listens only on loopback."""
    words = "--listen", "[::]:1883", "--allow-plaintext", "--output", tmp_path / "out"
    operator("mosquitto", *words, "--home", tmp_path / "home")
    assert "listener 1883\n" in (tmp_path / "out" / "mosquitto.conf").read_text()
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: True)
    monkeypatch.setattr(socket, "create_server", create := Mock(side_effect=OSError()))
    with pytest.raises(OSError, match="Cannot listen"):
        asyncio.run(child._listen(None, {"host": "::", "port": 1883}, None))
    assert create.call_args.kwargs["dualstack_ipv6"]


def test_a_ca_without_the_strict_extensions_is_trusted_when_it_is_named(certificates, monkeypatch):
    make = ssl.create_default_context

    def as_python_313(**options):
        (context := make(**options)).verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_python_313)
    named, usual = (TlsFiles(one).client_context() for one in (certificates / "ca.pem", None))
    assert (named.verify_mode, named.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert [bool(one.verify_flags & ssl.VERIFY_X509_STRICT) for one in (named, usual)] == [0, 1]


def test_a_worker_does_without_shared_subscriptions(make_site, postgres, member):
    site = make_site("mosquitto", postgres=postgres)
    with relay(lambda _: site.port, lambda data: b"" if b"$share/" in data else data) as port:
        site.options[1] = f"mqtt://127.0.0.1:{port}"
        teach(device := member(site.start(), "till"), "cat", 0, range(3))
        device.sync()
        assert site.counts() == {"cat": 3}


def test_of_several_database_hosts_one_that_only_reads_is_passed_over(postgres, tmp_path):
    url = postgres.new_database()
    postgres.run(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    with pytest.raises(StorageError, match="session is read-only"):
        Database.open(ServerHome.create(tmp_path), url)


@pytest.mark.parametrize("may_write", [True, False])
def test_revoking_with_a_password_file_of_another_owner(make_site, monkeypatch, may_write):
    site = make_site("mosquitto").start()
    url = site.enroll("till")

    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "chown", refuse)
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda *a: may_write if "passwords" in str(a[0]) else access(*a)
    )
    said = site.run("revoke", "till", "--yes", expect=0 if may_write else 1)
    if may_write:
        eventually(lambda: not RawClient.is_admitted(url))
    else:
        assert "Mosquitto still goes by the old passwords" in said.stderr
        assert "revoked" in site.run("devices").stdout
