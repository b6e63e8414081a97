"""A restart that leaves out an option opens no door."""

import json

import pytest
import trustme

from broker_server.home import ServerHome
from edge_sdk import SyncError
from tests.commands import operator, teach
from tests.site import RawClient


def restart(site, *options):
    site.kill_server()
    site.options = [*site.options[:2], *options]
    site.start_server()


def admitted(site, *names):
    return [name for name in names if RawClient.is_admitted(site.server.url, name)]


def guest(site, open_device, name):
    device = open_device(name)
    device.join(site.server.url, name=name)
    device.sync()
    return device


def test_demanding_credentials_and_a_quota_are_remembered(make_site, member):
    site = make_site("embedded", running=["--require-credentials", "--quota-mb", "0.0001"]).start()
    restart(site)
    assert admitted(site, "stranger") == []
    device = member(site, "till")
    for kind in range(3):
        teach(device, f"class {kind}", kind, range(2))
    with pytest.raises(SyncError, match="quota"):
        device.sync()
    restart(site, "--allow-anonymous")
    assert admitted(site, "stranger") == ["stranger"]


def test_a_home_whose_broker_wanted_credentials_does_not_start_an_open_one(make_site):
    site = make_site("mosquitto").start()
    site.kill_server()
    site.options = ["--listen", "127.0.0.1:0"]
    site.start_server()
    assert admitted(site, "stranger") == []


def test_a_home_that_remembers_nothing_keeps_only_the_guests_it_knows(site, open_device):
    guest(site, open_device, "known")
    site.kill_server()
    site.enroll("till")
    (site.home / "server.json").write_text(json.dumps({"v": 1, "url": site.server.url}))
    site.start_server()
    assert admitted(site, "known", "till", "stranger") == ["known"]


@pytest.mark.parametrize("first", ["gone", "rogue"])
def test_a_new_home_stays_open_until_a_device_is_revoked(make_site, open_device, caplog, first):
    site = make_site("embedded")
    site.enroll("rogue")
    honest, _ = guest(site.start(), open_device, "honest"), guest(site, open_device, "gone")
    assert admitted(site, "honest", "alias") == ["honest", "alias"]
    site.run("revoke", first, "--yes")
    assert "a new device needs credentials" in caplog.text
    assert admitted(site, "honest", first, "alias") == ["honest"]
    site.run("revoke", "rogue" if first == "gone" else "gone", "--yes")
    assert admitted(site, "honest", "gone", "rogue", "alias") == ["honest"]
    site.lose_database()
    restart(site)
    assert admitted(site, "honest", "gone", "rogue", "alias") == ["honest"]
    teach(honest, "cat", 0, range(2))
    honest.sync()
    assert site.counts() == {"cat": 2}


def test_losing_the_settings_opens_nothing(site):
    site.enroll("till")
    assert admitted(site, "stranger") == ["stranger"]
    ServerHome(site.home).settings_file.unlink()
    assert admitted(site, "stranger") == []


@pytest.mark.parametrize("other", [["--require-credentials"], ["--broker", "mqtt://127.0.0.1:1"]])
def test_allowing_the_anonymous_contradicts_other_options(make_site, other):
    site = make_site("embedded")
    site.run("run", "--allow-anonymous", *other, expect=2)
    assert not (site.home / "server.json").exists()


def test_mosquittos_files_are_replaced_by_their_own_fleet_only(make_site, tmp_path):
    site = make_site("mosquitto")
    folder = site.configuration.parent
    site.run("enroll", "till")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    refused = operator("mosquitto", "--output", folder, "--home", tmp_path / "other", expect=1)
    assert "this home did not write" in refused.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    ServerHome(site.home).remember(mosquitto_folder="")  # As in a backup.
    site.run("mosquitto", "--output", folder)
    assert "till:" in (folder / "passwords").read_text()


def test_mosquitto_does_not_stop_demanding_client_certificates_unasked(make_site, tmp_path):
    authority, pem = trustme.CA(), tmp_path / "broker.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    site = make_site("mosquitto", listening=["--cert-file", pem, "--ca-file", pem])
    before = site.configuration.read_text()
    again = ("mosquitto", "--output", site.configuration.parent, "--cert-file", pem)
    assert "Give --ca-file again" in site.run(*again, expect=1).stderr
    assert site.configuration.read_text() == before
    site.configuration.unlink()
    site.run(*again)
    assert "require_certificate" not in site.configuration.read_text()
