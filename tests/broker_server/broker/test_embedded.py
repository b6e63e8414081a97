"""Each fault of amqtt 0.12.1 that the embedded broker mends or switches off."""

import socket
from contextlib import closing

import pytest
from websockets.sync.client import connect

from broker_server.access import SERVER_USER, Access
from broker_server.broker.embedded import EmbeddedBroker, Listener
from broker_server.home import ANYONE, ServerHome
from edge_sdk import EdgeError
from edge_sdk.mqtt.tls import TlsFiles
from tests.commands import eventually
from tests.site import TOPICS, RawClient

CONNECT = b"\x10\x0f\x00\x04MQTT\x04\x02\x00\x01\x00\x03raw"  # With a keep-alive of one second.


def connect_packet(*login):
    texts = b"".join(len(text).to_bytes(2, "big") + text.encode() for text in ("page", *login))
    body = b"\x00\x04MQTT\x04" + (b"\xc2" if login else b"\x02") + b"\x00\x3c" + texts
    return bytes([0x10, len(body)]) + body


def make_broker(folder, *listeners):
    home = ServerHome.create(folder)
    return EmbeddedBroker(home, list(listeners), TOPICS, TlsFiles(), require_credentials=False)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    listeners = Listener("127.0.0.1", 0), Listener("127.0.0.1", 0, websockets=True)
    folder = tmp_path_factory.mktemp("broker")
    ServerHome(folder).remember(guests=ANYONE)
    with closing(make_broker(folder, *listeners)) as broker:
        broker.login()
        yield broker


@pytest.fixture
def url(broker):
    return str(broker.listeners[0].url(TOPICS))


@pytest.fixture
def server(broker):
    with RawClient(broker.login().url.with_password(), SERVER_USER) as client:
        client.subscribe(TOPICS.up("+"))
        yield client


def raw_socket(broker):
    return socket.create_connection(("127.0.0.1", broker.listeners[0].port), timeout=30)


def is_closed(connection):
    try:
        return connection.recv(100) == b""
    except ConnectionResetError:
        return True


def test_a_burst_arrives_although_its_sender_leaves_at_once(url, server):
    with RawClient(url, "hasty") as client:
        sent = [client.paho.publish(TOPICS.up("hasty"), b"%d" % n, qos=1) for n in range(500)]
        sent[-1].wait_for_publish(60)
    assert sorted(int(server.next_payload()) for _ in sent) == list(range(500))


def test_subscribing_during_a_broadcast_loses_nothing(url, server):
    with RawClient(url, "listener") as listener, RawClient(url, "restless") as restless:
        listener.subscribe(TOPICS.head("+"))
        for round_ in range(10):
            for number in range(10):
                server.paho.publish(TOPICS.head("aaaa"), b"%d" % number, qos=1)
                restless.paho.subscribe(TOPICS.head(f"s{round_}{number}"))
                restless.paho.unsubscribe(TOPICS.head(f"s{round_}{number}"))
            assert sorted(int(listener.next_payload()) for _ in range(10)) == list(range(10))


def test_keep_alive_is_enforced(broker):
    with raw_socket(broker) as connection:
        connection.sendall(CONNECT)
        assert connection.recv(4) == b"\x20\x02\x00\x00"
        assert is_closed(connection)


def test_a_wrong_password_leaves_the_real_device_hearing(broker, url, server):
    secret = Access(broker._home.access).enroll("till")
    with RawClient(url.replace("//", f"//till:{secret}@")) as real:
        real.subscribe(TOPICS.down("till"))
        assert not RawClient.is_admitted(url.replace("//", "//till:wrong@"))
        server.publish(TOPICS.down("till"), b"still there")
        assert real.next_payload() == b"still there"


def test_take_over_closes_the_old_connection(url, server):
    with RawClient(url, "twin") as old, RawClient(url, "twin") as new:
        eventually(lambda: not old.connected)
        new.subscribe(TOPICS.down("twin"))
        server.publish(TOPICS.down("twin"), b"for the new one")
        assert new.next_payload() == b"for the new one"


def test_nothing_is_retained_or_kept_for_a_session(url, server):
    with RawClient(url, "owner", clean_session=False) as owner:
        owner.subscribe(TOPICS.down("owner"))
        server.publish(TOPICS.down("owner"), b"private", retain=True)
        assert owner.next_payload() == b"private"
    server.publish(TOPICS.down("owner"), b"while away")
    for name in ("newcomer", "owner"):
        with RawClient(url, name, clean_session=False) as client:
            client.subscribe(TOPICS.down(name))
            server.publish(TOPICS.down(name), b"first")
            assert client.next_payload() == b"first"


def test_a_will_cannot_get_past_the_access_rules(url, server):
    def leave_a_will(client):
        client.will_set(TOPICS.up("victim"), b"forged", qos=1)

    with RawClient(url, "forger", prepare=leave_a_will) as forger:
        forger.paho.socket().shutdown(socket.SHUT_RDWR)
        eventually(lambda: not forger.connected)
    with RawClient(url, "honest") as honest:
        honest.publish(TOPICS.up("honest"), b"first")
        assert server.next_payload() == b"first"


@pytest.mark.parametrize(
    "opening",
    [
        pytest.param(CONNECT + b"\x30\xff\xff\xff\x7f\x00\x01t", id="a 256 MB packet"),
        pytest.param(CONNECT[:8] + b"\x05" + CONNECT[9:], id="MQTT 5"),
        pytest.param(b"GET / HTTP/1.1\r\n" + b"Header: x\r\n" * 3000, id="not MQTT"),
    ],
)
def test_a_bad_client_is_cut_off_and_others_go_on(broker, url, opening):
    with raw_socket(broker) as connection:
        connection.sendall(opening)
        eventually(lambda: is_closed(connection))
    assert RawClient.is_admitted(url)


def test_a_websocket_that_closes_in_mid_packet_stalls_nobody(broker, url):
    address = f"ws://127.0.0.1:{broker.listeners[1].port}/mqtt"
    with connect(address, subprotocols=["mqtt"], proxy=None) as connection:
        connection.send(connect_packet("page", Access(broker._home.access).enroll("page")))
        assert connection.recv() == b"\x20\x02\x00\x00"
        connection.send(b"\x30\x7f\x00\x01t")
        connection.send(b"x")
    assert RawClient.is_admitted(url)


def test_a_port_in_use_is_explained(broker, tmp_path):
    with pytest.raises(EdgeError, match=r"Cannot listen on .* in use"):
        make_broker(tmp_path, broker.listeners[0]).login()


def test_off_loopback_nobody_is_anonymous(tmp_path):
    local, exposed = Listener("127.0.0.1", 0), Listener("0.0.0.0", 0)
    assert make_broker(tmp_path, local).allows_anonymous
    assert not make_broker(tmp_path, local, exposed).allows_anonymous
