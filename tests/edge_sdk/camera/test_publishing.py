"""`watch --publish`, against Mosquitto."""

import getpass
import json
import queue
import subprocess
from contextlib import closing
from datetime import datetime, timezone

import pytest
import trustme

from benchmarks.services import find_program, free_port, is_listening
from edge_sdk import Candidate
from edge_sdk.camera import Change, publishing
from edge_sdk.camera.publishing import Destination, Publisher, encode
from edge_sdk.mqtt.client import Link
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.mqtt.url import FleetUrl
from tests import GOLDEN
from tests.commands import eventually, records, sdk
from tests.services import need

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
    return Change(label, 0.875, (Candidate(label, 0.75, 0.5),), 12.3, moment)


def test_the_message_has_all_that_version_1_has():
    sent, golden = json.loads(encode(change("cat"))), json.loads(GOLDEN_FILE.read_bytes())
    assert sent.pop("candidates")[0].items() >= golden.pop("candidates")[0].items()
    assert sent.items() >= golden.items()


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_what_is_printed_has_been_published_when_watch_ends(hub, home, clip, tls):
    url = hub.url.replace("mqtt:", "mqtts:").replace(str(hub.port), str(hub.tls_port))
    options = [url, "--ca-file", hub.ca_file] if tls else [hub.url]
    printed = records(sdk("watch", clip, "--home", home, "--publish", *options))
    assert hub.heard(4) == [{"v": 1, **record} for record in printed]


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
    assert len(records(result)) == 4
    assert "4 changes did not reach" in result.stderr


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
