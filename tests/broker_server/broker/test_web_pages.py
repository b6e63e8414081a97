"""A web page in a browser on the server's machine connects from loopback, but is a stranger."""

import socket
from contextlib import closing, suppress

import pytest
from websockets import ConnectionClosed
from websockets.sync.client import connect

from benchmarks.services import free_port, is_listening
from broker_server.access import Access
from broker_server.broker.embedded import Listener
from broker_server.home import ServerHome
from tests.broker_server.broker.test_embedded import connect_packet, make_broker
from tests.commands import eventually

ACCEPTED = b"\x20\x02\x00\x00"


def gets_in(port, host, origin, *login):
    """Always to loopback, whichever name the handshake gives."""
    with (
        socket.create_connection(("127.0.0.1", port)) as plain,
        connect(f"ws://{host}:{port}/mqtt", sock=plain, origin=origin, subprotocols=["mqtt"]) as ws,
        suppress(ConnectionClosed),
    ):
        ws.send(connect_packet(*login))
        return ws.recv(30) == ACCEPTED
    return False


def answer_to_post(port):
    body = connect_packet() * 4000
    request = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", port), 30) as plain, suppress(ConnectionError):
        plain.sendall(request + body)
        with suppress(OSError):  # The broker has hung up already.
            plain.shutdown(socket.SHUT_WR)
        return plain.recv(64)
    return b""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return ServerHome.create(tmp_path_factory.mktemp("broker"))


@pytest.fixture(scope="module")
def ports(home):
    listeners = Listener("127.0.0.1", 0), Listener("127.0.0.1", 0, websockets=True)
    with closing(make_broker(home.path, *listeners)) as broker:
        broker.login()
        yield [listener.port for listener in broker.listeners]


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        pytest.param("127.0.0.1", "https://foreign.example", id="foreign page"),
        pytest.param("127.0.0.1", "null", id="sandboxed page"),
        pytest.param("foreign.example", "http://foreign.example:{}", id="rebinding"),
        pytest.param("127.0.0.1", None, id="a program behind a proxy"),
    ],
)
def test_a_websocket_needs_credentials(home, ports, host, origin):
    port, access = ports[1], Access(home.access)
    origin = origin and origin.format(port)
    assert not gets_in(port, host, origin)
    assert gets_in(port, host, origin, "till", access.enroll("till"))
    (home.access / "till.json").unlink()


def test_a_form_posted_at_the_plain_port_gets_nowhere(ports):
    assert answer_to_post(ports[0]) == b""


def test_our_mosquitto_lets_no_page_in_either(make_site):
    port = free_port()
    site = make_site("mosquitto", listening=["--listen-websockets", f"127.0.0.1:{port}"])
    secret = Access(site.home / "access").enroll("till")
    site.run("enroll", "other")
    site.start_mosquitto()
    eventually(lambda: is_listening(port))
    listening = [one for one in site.mosquitto.net_connections() if one.status == "LISTEN"]
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}
    assert not gets_in(port, "127.0.0.1", "https://foreign.example")
    assert not gets_in(port, "foreign.example", f"http://foreign.example:{port}")
    assert gets_in(port, "127.0.0.1", f"http://127.0.0.1:{port}", "till", secret)
    assert answer_to_post(site.port) == b""
