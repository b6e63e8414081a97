"""`watch --publish`, against Mosquitto."""

import getpass
import json
import queue
import subprocess
from contextlib import closing
from datetime import datetime, timezone
from itertools import takewhile

import pytest
import trustme

from benchmarks.services import find_program, free_port, is_listening
from edge_sdk import Candidate, Detection, InputError
from edge_sdk.camera import Change, Count, publishing
from edge_sdk.camera.events import Event
from edge_sdk.camera.messages import Destination, encode
from edge_sdk.camera.publishing import Publisher
from edge_sdk.mqtt.client import Link
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from tests import GOLDEN
from tests.commands import eventually, records, sdk, spawn
from tests.edge_sdk.camera.hub_messages import HOSTILE, states_after, stories
from tests.services import need
from tests.site import RawClient

GOLDEN_FILE = GOLDEN / "change-v1.json"
TOPIC = "line 3/seen"


class Hub:
    """Somebody's own broker, with one user."""

    def __init__(self, folder):
        need("mosquitto")
        self.port, self.tls_port, self._process = free_port(), free_port(), None
        self.ca_file, self._settings = folder / "ca.pem", folder / "hub.conf"
        self.url = f"mqtt://hub:hunter2@127.0.0.1:{self.port}/line%203/seen"
        self.inbox = queue.Queue()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            pem := folder / "hub.pem"
        )
        passwd = [find_program("mosquitto_passwd"), "-b", "-c", folder / "users", "hub", "hunter2"]
        subprocess.run(passwd, check=True)
        self._settings.write_text(
            f"user {getpass.getuser()}\npassword_file {folder / 'users'}\n"
            f"listener {self.port} 127.0.0.1\n"
            f"listener {self.tls_port} 127.0.0.1\ncertfile {pem}\nkeyfile {pem}\n"
        )

    def start(self):
        command = [find_program("mosquitto"), "-c", self._settings]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))
        url = FleetUrl("mqtt", "127.0.0.1", self.port, "hub", "hunter2")
        self._reader = Link.open(
            url, client_id="reader", tls=None, subscriptions=[TOPIC], inbox=self.inbox, timeout_s=30
        )

    def close(self):
        if self._process:
            self._reader.close()
            self._process.kill()
            self._process.wait()
            self._process = None

    def heard(self, count):
        deliveries = filter(None, iter(lambda: self.inbox.get(timeout=30), ""))
        return [json.loads(next(deliveries).payload) for _ in range(count)]


@pytest.fixture
def hub(tmp_path):
    with closing(Hub(tmp_path)) as broker:
        broker.start()
        yield broker


def change(label):
    moment = datetime(2026, 3, 1, 12, 30, 5, 250_000, timezone.utc)
    return Event(Change(label, 0.875, (Candidate(label, 0.75, 0.5),), 12.3, moment), "till", "door")


def test_the_message_has_all_that_version_1_has():
    sent, golden = json.loads(encode(change("cat"))), json.loads(GOLDEN_FILE.read_bytes())
    assert sent.pop("candidates")[0].items() >= golden.pop("candidates")[0].items()
    assert sent.items() >= golden.items()


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_what_is_printed_has_been_published_when_watch_ends(hub, home, clip, tls):
    url = hub.url.replace("mqtt:", "mqtts:").replace(str(hub.port), str(hub.tls_port))
    options = [url, "--ca-file", hub.ca_file] if tls else [hub.url]
    printed = records(sdk("watch", clip, "--home", home, "--publish", *options))
    assert hub.heard(5) == [{"v": 1, **record} for record in printed]


def test_the_latest_changes_outlast_an_outage_in_order(hub, caplog, monkeypatch):
    monkeypatch.setattr(publishing, "MOST_WAITING", 3)
    with closing(Publisher(Destination.parse(hub.url), TlsFiles())) as publisher:
        publisher.start()
        hub.close()
        for label in "abcde":
            publisher.send(change(label))
        eventually(lambda: "Changes wait for it" in caplog.text)
        assert publisher.flush(0) == 3
        with publisher._news:  # Or it might publish before the reader has subscribed.
            eventually(lambda: publisher._link is None)
            hub.start()
        assert publisher.flush(60) == 0
    assert [record["label"] for record in hub.heard(3)] == ["c", "d", "e"]
    assert "hunter2" not in caplog.text


def test_changes_that_never_arrive_are_a_failure(home, clip, monkeypatch):
    monkeypatch.setattr("edge_sdk.cli.watch._FLUSH_S", 0.1)
    url = f"mqtt://127.0.0.1:{free_port()}/seen"
    result = sdk("watch", clip, "--home", home, "--publish", url, expect=1)
    assert len(records(result)) == 5
    assert "5 changes did not reach" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hub:", "stranger:", "Check the user and the password"),
        ("/line%203/seen", "", "/some/topic"),
        ("mqtt:", "http:", "/some/topic"),
        ("hunter2", "12/hunter2", "%2F"),
        ("hunter2", "x#hunter2", "%23"),
        ("seen", "+", "no + or #"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(hub, home, clip, old, new, message):
    result = sdk("watch", clip, "--home", home, "--publish", hub.url.replace(old, new), expect=1)
    assert message in result.stderr
    assert "hunter2" not in result.output


def retained(hub):
    """What a subscriber that comes now is told."""
    with RawClient(hub.url.partition("/line")[0], "late") as late:
        late.subscribe("#")
        late.publish("end", b"")
        heard = iter(lambda: late.messages.get(timeout=30), None)
        return {one.topic: one.payload for one in takewhile(lambda m: m.topic != "end", heard)}


def test_a_retained_state_stands_for_each_zone_and_a_stop_says_offline(hub, home, clip):
    zones = "--zone", "a/b=0,0,64,64", "--zone", "c=0,0,8,8"
    sdk("watch", clip, "--home", home, "--publish", f"{hub.url}?retain=1", *zones)
    kept = retained(hub)
    assert kept.pop(f"{TOPIC}/availability") == b"offline"
    assert set(kept) == {f"{TOPIC}/zones/a%2Fb", f"{TOPIC}/zones/c"}
    assert (
        json.loads(kept[f"{TOPIC}/zones/a%2Fb"]).items() >= {"label": None, "stopped": True}.items()
    )


def test_availability_follows_the_camera_the_broker_and_a_kill(hub, home, stream):
    def stands(word):
        return eventually(lambda: retained(hub).get(f"{TOPIC}/availability") == word)

    url = f"{hub.url}?discovery=1"
    words = "watch", stream.url, "--home", home, "--publish", url
    with spawn("edge_sdk", *words, stdout=subprocess.DEVNULL) as watching:
        try:
            stands(b"online")
            pixels, stream.pixels = stream.pixels, None
            stands(b"offline")
            stream.pixels = pixels
            stands(b"online")
            hub.close()
            hub.start()  # It has forgotten everything, and the scene does not change.
            stands(b"online")
            assert states_after(retained(hub).items()) == {"Answer": "cat"}
        finally:
            watching.kill()
    stands(b"offline")


def test_home_assistant_gets_an_entity_for_each_zone_count_and_verdict():
    assert {name: states_after(story) for name, story in stories().items()} == {
        "zones": {"left": HOSTILE, "right": "unsure"},
        "counts": {"Objects": "3", "nut": "0", HOSTILE: "2", "bolt": "1"},
        "verdicts": {"Verdict": "fail"},
    }


def test_a_count_of_very_many_objects_is_published(hub):
    many = (Detection((0, 0, 9, 9), "nut", 0.9, 0.9),) * 1000
    with closing(Publisher(Destination.parse(hub.url), TlsFiles())) as publisher:
        publisher.start()
        publisher.send(Event(Count(many, {"nut": 1000}, 0, datetime.now(timezone.utc)), "a", "b"))
        assert publisher.flush(30) == 0


@pytest.mark.parametrize("query", ["retained=1", "retain=perhaps"])
def test_a_wrong_option_is_answered_with_the_right_ones(query):
    with pytest.raises(InputError, match=r"Its options are \?retain=1"):
        Destination.parse(f"mqtt://hub/seen?{query}")
