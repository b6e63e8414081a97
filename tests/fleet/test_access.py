import stat
from dataclasses import replace

import numpy as np
import pytest
import trustme

from benchmarks.services import free_port
from broker_server.access import Access
from edge_sdk import InputError, SyncError
from edge_sdk.cli.console.advice import with_flags
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.items.contribution import Batch, Contribution
from edge_sdk.protocol.messages import SyncRequest
from edge_sdk.protocol.plan import Space
from tests.commands import counts, eventually, operator, sdk, teach
from tests.encoders import write_tiny_encoder
from tests.site import TOPICS, RawClient


def altered(url, **changes):
    return replace(FleetUrl.parse(url), **changes).with_password()


def request_that_teaches(space, label):
    vector = np.eye(1, 32, dtype=np.float32)
    part = Contribution.seal(Batch(bytes(16), label), space, [bytes(8)], vector, share_spread=False)
    request = SyncRequest(
        bytes(8), bytes(8), space=Space(space, 32, True), items={"contributions": [part.encode()]}
    )
    return request.encode()


@pytest.fixture(params=["embedded", "mosquitto"])
def closed_site(request, make_site):
    running = ["--require-credentials"] if request.param == "embedded" else []
    return make_site(request.param, running=running).start()


def test_only_a_devices_own_current_secret_gets_in(closed_site, member):
    victim = member(closed_site, "victim")
    victim.start_sync()
    victim.sync()
    link = victim._sync_service._loop._connection._link
    own, revoked, replaced = map(closed_site.enroll, ("own", "revoked", "replaced"))
    closed_site.run("revoke", "revoked", "--yes")
    closed_site.enroll("replaced")
    strangers = [
        altered(own, username=None, password=None),
        altered(own, password=None),
        altered(own, password="wrong"),
        altered(own, username="victim"),
        altered(own, username="_server"),
        altered(own, username="_server-0"),
        altered(own, username="../access/own"),
        revoked,
        replaced,
    ]
    assert not [url for url in strangers if RawClient.is_admitted(url, "victim")]
    assert RawClient.is_admitted(own, "victim")  # As itself, whatever client id it claims.
    victim.sync()
    assert victim._sync_service._loop._connection._link is link


def test_a_device_reads_and_writes_only_what_is_its_own(closed_site, member):
    victim, url = member(closed_site, "victim"), closed_site.enroll("nosy")
    space = victim.status().space
    with RawClient(url) as nosy, RawClient(closed_site.enroll("witness")) as witness:
        for topic in ("#", TOPICS.up("+"), TOPICS.down("+"), TOPICS.up("victim"), "$SYS/#"):
            nosy.subscribe(topic)
        for client, name in ((nosy, "victim"), (nosy, "nosy"), (witness, "witness")):
            client.subscribe(TOPICS.down(name))
        witness.subscribe(TOPICS.head("+"))
        for topic in (TOPICS.up("victim"), TOPICS.down("witness"), TOPICS.head("forged")):
            nosy.publish(topic, request_that_teaches(space, "forged"))
        teach(victim, "cat", 0, range(2))
        victim.sync()
        nosy.publish(TOPICS.up("nosy"), request_that_teaches(space, "own"))
        eventually(lambda: closed_site.counts() == {"cat": 2, "own": 1})
        eventually(lambda: nosy.messages.qsize() and witness.messages.qsize())
        assert nosy.topics_heard() <= {TOPICS.down("nosy"), TOPICS.head(space)}
        assert witness.topics_heard() == {TOPICS.head(space)}


def test_revoking_cuts_a_live_connection(any_site, member):
    device = member(any_site, "till")
    device.start_sync()
    device.sync()
    with RawClient(any_site.enroll("raw")) as raw:
        any_site.run("revoke", "raw", "--yes")
        eventually(lambda: not raw.connected)
    any_site.run("revoke", "till", "--yes")
    eventually(lambda: "revoked" in (device.status().last_error or ""))


def test_an_anonymous_client_cannot_take_an_enrolled_or_revoked_name(site):
    site.enroll("till")
    Access(site.home / "access").revoke("gone")
    names = ("till", "gone", "_server", "a/b", "+", "free")
    assert [name for name in names if RawClient.is_admitted(site.server.url, name)] == ["free"]


def test_secrets_are_hashed_on_the_server_and_private_on_the_device(site, open_device, tmp_path):
    url, device = site.enroll("till"), open_device()
    secret = FleetUrl.parse(url).password
    said = sdk("join", url, "--home", tmp_path / "home").output
    said += sdk("status", "--json", "--home", tmp_path / "home").output + repr(device.status())
    assert secret not in said
    on_server = [file for file in (*site.home.rglob("*"), site.server.log) if file.is_file()]
    assert not [file for file in on_server if secret.encode() in file.read_bytes()]
    assert stat.S_IMODE((tmp_path / "home" / "fleet.json").stat().st_mode) == 0o600


def test_enroll_prints_only_the_public_url(tmp_path):
    home = ("--home", tmp_path)
    first = operator("enroll", "a", "--public-url", "mqtts://fleet.example:8883", *home).stdout
    second = operator("enroll", "b", *home).stdout
    for name, printed in (("a", first), ("b", second)):
        (line,) = printed.splitlines()
        assert str(FleetUrl.parse(line)) == f"mqtts://{name}@fleet.example:8883"
    for name in ("../x", "a/b", "+", "_server", "", "x" * 65):
        assert "cannot be a device's name" in operator("enroll", *home, "--", name, expect=1).stderr


@pytest.mark.parametrize("command", [["run"], ["mosquitto", "--output", "unused"]])
def test_off_loopback_needs_tls_or_a_plain_waiver(tmp_path, command):
    refusal = operator(*command, "--listen", "0.0.0.0:1883", "--home", tmp_path, expect=1)
    assert "--allow-plaintext" in refusal.stderr


@pytest.fixture
def certificates(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.pem")
    for name, subject in (("broker", "127.0.0.1"), ("client", "till.example")):
        issued = authority.issue_cert(subject)
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    return tmp_path


def presenting(folder, name):
    return ["--cert-file", folder / f"{name}.pem", "--key-file", folder / f"{name}.key"]


@pytest.mark.parametrize("broker", ["embedded", "mosquitto"])
def test_tls_and_secure_websockets_with_a_private_ca(make_site, open_device, certificates, broker):
    port, ca_file = free_port(), certificates / "ca.pem"
    site = make_site(
        broker,
        listening=[*presenting(certificates, "broker"), "--listen-websockets", f"127.0.0.1:{port}"],
        running=["--ca-file", ca_file] if broker == "mosquitto" else [],
    )
    site.run("enroll", "teacher", "--public-url", f"mqtts://127.0.0.1:{site.port}")
    urls = {name: site.enroll(name) for name in ("teacher", "pupil")}
    site.start()
    teacher, pupil = open_device("teacher"), open_device("pupil")
    for untrusting in (None, certificates / "other-ca.pem"):
        with pytest.raises(SyncError, match="unknown CA") as refusal:
            teacher.join(urls["teacher"], ca_file=untrusting)
        assert "--ca-file" in with_flags(refusal.value)
    teacher.join(altered(urls["teacher"], scheme="mqtt"))
    with pytest.raises(SyncError, match="wants TLS"):
        teacher.sync(timeout_s=2)

    teacher.join(urls["teacher"], ca_file=ca_file)
    pupil.join(altered(urls["pupil"], scheme="wss", port=port), ca_file=ca_file)
    ca_file.unlink()  # The home has its own copy, which outlasts a new secret.
    teacher.join(urls["teacher"])
    teach(teacher, "cat", 0, range(3))
    teacher.sync()
    pupil.sync()
    assert counts(pupil) == {"cat": 3}


def test_plain_websockets(make_site, open_device):
    site = make_site("embedded", listening=["--listen-websockets", "127.0.0.1:0"]).start()
    device = open_device()
    with pytest.raises(SyncError, match="credentials"):
        device.join(site.server.urls[1])
    device.join(site.run("enroll", "till", "--public-url", site.server.urls[1]).stdout.strip())
    teach(device, "cat", 0, range(3))
    device.sync()
    assert (site.server.urls[1][:5], site.counts()) == ("ws://", {"cat": 3})


def test_a_broker_that_wants_client_certificates(make_site, open_device, certificates):
    trusting = ["--ca-file", certificates / "ca.pem"]
    site = make_site(
        "mosquitto",
        listening=[*presenting(certificates, "broker"), *trusting],
        running=[*presenting(certificates, "client"), *trusting],
    )
    url, device = site.enroll("till"), open_device()
    site.start()
    teach(device, "cat", 0, range(3))
    device.join(url, ca_file=certificates / "ca.pem")
    with pytest.raises(SyncError, match="client certificate"):
        device.sync(timeout_s=2)
    with pytest.raises(InputError, match="not a PEM certificate"):
        device.join(
            url, cert_file=certificates / "client.pem", key_file=certificates / "broker.key"
        )
    sdk(
        "join", url, *trusting, *presenting(certificates, "client"), "--home", certificates / "home"
    )
    device.sync()
    assert site.counts() == {"cat": 3}


def test_a_wrong_password_is_named(any_site, open_device):
    with pytest.raises(SyncError, match="password is wrong") as refusal:
        open_device().join(altered(any_site.enroll("till"), password="hunter2"))
    assert "hunter2" not in str(refusal.value)


def test_a_broker_with_no_server_behind_it_is_named(make_site, member):
    site = make_site("mosquitto")
    site.start_mosquitto()
    with pytest.raises(SyncError, match="no server is behind it"):
        member(site, "till").sync(timeout_s=1)


@pytest.mark.parametrize(
    ("rule", "message"),
    [("pattern write", "ACL.* silently discard"), ("pattern read", "ACL.* keep till from reading")],
)
def test_a_silent_acl_is_named(make_site, member, rule, message):
    site = make_site("mosquitto")
    acl = site.configuration.with_name("acl")
    acl.write_text(acl.read_text().replace(rule, f"# {rule}"))
    with pytest.raises(SyncError, match=message):
        member(site.start(), "till").sync(timeout_s=1)


def test_a_wrong_fleet_name_is_named(site, open_device):
    with pytest.raises(SyncError, match="Check the fleet's name"):
        open_device().join(site.server.url + "/elsewhere")


def test_a_fleet_in_another_space_is_named_and_nothing_is_lost(site, member, tmp_path):
    first = member(site, "first")
    first.sync()
    other = member(site, "other", encoder=write_tiny_encoder(tmp_path / "other.onnx", seed=1))
    teach(other, "cat", 0, range(3))
    with pytest.raises(SyncError, match=f"{first.status().space}.*{other.status().space}"):
        other.sync()
    assert (site.counts(), counts(other), other.status().queued) == ({}, {"cat": 3}, 1)
    other.switch_encoder(first._encoders.path(first._encoders.name_for(first.status().space)))
    other.sync()
    assert site.counts() == {"cat": 3}


def test_a_public_url_shuts_the_anonymous_out_at_once(site):
    with RawClient(site.server.url) as anonymous:
        assert anonymous.connected
        site.run("enroll", "till", "--public-url", "mqtts://fleet.example")
        eventually(lambda: not anonymous.connected)
    assert not RawClient.is_admitted(site.server.url)


def test_the_server_joins_mosquitto_under_the_fleets_name(make_site, member):
    site = make_site("mosquitto", listening=["--fleet", "shop"]).start()
    device = member(site, "till")
    device.sync()
    assert device.status().fleet.endswith("/shop")
