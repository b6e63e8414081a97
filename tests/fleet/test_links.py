"""Real connections through a bad link. The product's waits are scaled down with the link."""

import getpass
import queue
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import trustme

from benchmarks.services import free_port, start_mosquitto
from benchmarks.throttle import Throttle
from broker_server.access import Access
from broker_server.broker.login import Login
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.server import Server
from broker_server.vitals import Vitals
from broker_server.worker import Worker
from edge_sdk import SyncError
from edge_sdk.camera.publishing import Destination, Publisher
from edge_sdk.mqtt.client import Delivery, Link
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.sync.headway import Headway
from tests.broker_server.requests import sync
from tests.commands import counts, eventually, sdk, teach
from tests.edge_sdk.camera.test_publishing import change
from tests.encoders import write_tiny_encoder
from tests.services import need
from tests.site import TOPICS


@pytest.fixture
def throttle():
    with ExitStack() as links:
        yield lambda url, **shape: links.enter_context(closing(Throttle(url, **shape)))


@pytest.fixture
def broker(tmp_path):
    """A Mosquitto that anybody may use: its plain URL, and one with TLS and WebSockets."""
    need("mosquitto")
    port, secure_port, authority = free_port(), free_port(), trustme.CA()
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "broker.pem")
    (settings := tmp_path / "open.conf").write_text(
        f"user {getpass.getuser()}\nallow_anonymous true\n"
        f"listener {secure_port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n"
        f"certfile {pem}\nkeyfile {pem}\nlistener {port} 127.0.0.1\n"
    )
    process = start_mosquitto(settings, port)
    yield SimpleNamespace(
        mqtt=f"mqtt://127.0.0.1:{port}", wss=f"wss://127.0.0.1:{secure_port}", ca_file=ca_file
    )
    process.kill()
    process.wait()


@pytest.fixture
def serve(tmp_path):
    """Runs a server in a thread, on the broker at a URL."""
    with ExitStack() as held:

        def start(url):
            home, stop, ready = (
                ServerHome.create(tmp_path / "s"),
                *(threading.Event() for _ in "ab"),
            )
            database = held.enter_context(closing(Database.open(home)))
            source = SimpleNamespace(login=lambda: Login(FleetUrl.parse(url), "server"))
            server = Server(Worker(database, Plans(home), Access(home.access)), source, Vitals())
            (thread := threading.Thread(target=server.run, args=(stop, ready.set))).start()
            held.callback(thread.join)
            held.callback(stop.set)
            assert ready.wait(60)
            return server

        yield start


@pytest.fixture
def behind(broker, serve, throttle, open_device):
    """A device and its link, in a running fleet."""
    serve(broker.mqtt)
    device, link = open_device(), throttle(broker.mqtt)
    device.join(link.url)
    return device, link


def open_link(url, tls=None, topics=()):
    inbox = queue.Queue()
    options = {"tls": tls, "subscriptions": topics, "inbox": inbox, "timeout_s": 60}
    return Link.open(FleetUrl.parse(url), client_id=f"c{id(inbox)}", **options), inbox


@pytest.mark.parametrize("in_the_background", [False, True])
def test_messages_that_outlast_every_wait_cross_once(
    broker, serve, throttle, open_device, tmp_path, monkeypatch, in_the_background
):
    """Each way, the largest message takes longer than all retries, and than the patience."""
    serve(broker.mqtt)
    monkeypatch.setattr("edge_sdk.device.PATIENCE_S", 4)
    device = open_device(encoder=write_tiny_encoder(tmp_path / "wide.onnx", dimensions=384))
    for kind in range(6):
        teach(device, f"class {kind}", kind, range(5))
    link = throttle(broker.mqtt, bytes_per_s=5000)
    device.join(link.url)
    greetings = link.connections
    if in_the_background:
        device.start_sync()
    device.sync()
    assert (len(counts(device)), device.status().queued, link.connections - greetings) == (6, 0, 1)
    assert link.bytes_up < 2 * 6 * 4000


@pytest.mark.parametrize("scheme", ["mqtt", "wss"])
def test_a_message_is_seen_while_it_arrives(broker, throttle, scheme):
    slow = throttle(getattr(broker, scheme))
    tls = TlsFiles(broker.ca_file).client_context()
    (reader, inbox), (writer, _) = open_link(slow.url, tls, ["news"]), open_link(broker.mqtt)
    with closing(reader), closing(writer):
        slow.bytes_per_s = 1000
        assert writer.deliver("news", bytes(40_000))
        eventually(lambda: reader.traffic.arriving_s > 0.2)
        slow.bytes_per_s = 1e9
        assert inbox.get(timeout=60).took_s > 0.2
        eventually(lambda: not reader.traffic.arriving_s)


def test_join_outlasts_a_handshake_that_its_first_try_does_not(behind, tmp_path, monkeypatch):
    device, link = behind
    teach(device, "cat", 0, range(3))
    monkeypatch.setattr("edge_sdk.cli.fleet._BRIEF_SYNC_S", 0.1)
    link.delay_s = 0.3
    with pytest.raises(SyncError, match=r"will go on from here\. The link to .* is slow"):
        device.sync(timeout_s=0.1)
    joined = sdk("join", link.url, "--home", tmp_path / "home")
    assert ("knowing 1 class" in joined.stdout, device.status().queued) == (True, 0)


def test_a_link_that_drops_everything_is_named_and_outlived(behind, monkeypatch):
    device, link = behind
    device.start_sync()
    device.sync()
    monkeypatch.setattr("edge_sdk.mqtt.traffic.QUIET_S", 0.5, raising=False)
    monkeypatch.setattr("edge_sdk.sync.connection.CONNECT_TIMEOUT_S", 4)
    link.black_hole = True
    teach(device, "cat", 0, range(1))
    error = eventually(lambda: device.status().last_error)
    assert "has stopped carrying anything" in error
    assert "server" not in error
    eventually(lambda: "drops everything" in device.status().last_error)
    link.black_hole = False
    device.sync()
    assert device.status().queued == 0


def test_repeated_cuts_are_not_blamed_on_a_clone(behind):
    device, link = behind
    device.start_sync()
    for _ in range(3):
        device.sync()
        link.cut()
    warning = eventually(lambda: device.status().warning)
    assert "keeps being cut" in warning
    assert "clone" not in warning


def test_a_link_that_is_busy_in_vain_does_not_keep_a_sync_waiting_for_ever():
    headway = Headway()
    headway.link_was_busy(0, 0.5)
    assert headway.at < 0
    for second in range(0, 1000, 10):
        headway.link_was_busy(second, second + 9)
    assert headway.at == 180
    headway.made(1000)
    headway.server_is_silent()
    headway.link_was_busy(1000, 1010)
    assert headway.at == 1000


@pytest.mark.parametrize("requests", [1, 20], ids=["one reply waits", "the queue is full"])
def test_a_worker_that_is_not_heard_says_so_and_recovers(
    broker, serve, throttle, open_device, monkeypatch, requests
):
    monkeypatch.setattr("edge_sdk.mqtt.client._MAX_UNSENT", 10)
    link, device = throttle(broker.mqtt), open_device()
    server = serve(link.url)
    device.join(broker.mqtt)
    device.sync()
    with monkeypatch.context() as hurried:
        wait = "edge_sdk.mqtt.client._ROOM_TIMEOUT_S", "broker_server.server._GIVE_UP_S"
        hurried.setattr(wait[requests == 1], 0.5, raising=False)
        link.black_hole = True
        for _ in range(requests):
            server._inbox.put(Delivery(TOPICS.up("till"), sync(space=None)))
        eventually(server._vitals.trouble, timeout_s=30)
        link.black_hole = False
        eventually(lambda: link.connections > 1)
    link.cut()  # In case the black hole swallowed that handshake.
    teach(device, "cat", 0, range(3))
    device.sync(timeout_s=60)
    eventually(lambda: server._vitals.trouble() is None)


def test_a_change_that_a_dead_link_swallows_is_published_again(
    broker, throttle, monkeypatch, caplog
):
    monkeypatch.setattr("edge_sdk.mqtt.traffic.QUIET_S", 0.1)
    monkeypatch.setattr("edge_sdk.camera.publishing.MOST_WAITING", 1)
    link, (reader, inbox) = throttle(broker.mqtt), open_link(broker.mqtt, topics=["seen"])
    publisher = Publisher(Destination(FleetUrl.parse(link.url), "seen"), TlsFiles())
    with closing(reader), closing(publisher):
        publisher.start()
        link.black_hole = True
        for label in ("bird", "cat", "dog"):
            publisher.send(change(label))
        eventually(lambda: "did not acknowledge" in caplog.text)
        link.black_hole = False
        assert publisher.flush(60) == 0
        assert b"dog" in inbox.get(timeout=60).payload
    assert caplog.text.count("the oldest are dropped") == 1


def test_a_burst_beyond_the_queue_waits_for_room(broker, monkeypatch):
    monkeypatch.setattr("edge_sdk.mqtt.client._MAX_UNSENT", 2)
    (reader, inbox), (writer, _) = open_link(broker.mqtt, topics=["news"]), open_link(broker.mqtt)
    with closing(reader), closing(writer):
        for number in range(50):
            writer.publish("news", bytes([number]))
        assert [inbox.get(timeout=30).payload[0] for _ in range(50)] == list(range(50))


def test_a_worker_is_unhealthy_until_it_is_acknowledged_again(broker, throttle, monkeypatch):
    monkeypatch.setattr("broker_server.vitals.MUTE_S", 0.1)
    vitals, link = Vitals(), throttle(broker.mqtt)
    (mute, _), (fresh, _) = open_link(link.url), open_link(broker.mqtt)
    with closing(mute), closing(fresh):
        vitals.turn()
        link.black_hole = True
        mute.publish("news", b"")
        eventually(lambda: vitals.watch(mute.traffic) or vitals.trouble())
        vitals.watch(fresh.traffic)
        assert "does not acknowledge" in vitals.trouble()
        assert fresh.deliver("news", b"")
        vitals.watch(fresh.traffic)
        assert vitals.trouble() is None
