"""Files that are damaged and then repaired, on the server and on a device."""

import json
import shutil
import time

import pytest

from broker_server.access import Access
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk import Device, EncoderError, SyncError
from edge_sdk.base.files import sha256_of
from edge_sdk.encoder.metadata import read_info
from edge_sdk.protocol.messages import FetchRequest, Refusal
from edge_sdk.protocol.plan import Plan, Space
from tests.broker_server.requests import ask, seal, sync
from tests.commands import eventually, records, teach
from tests.encoders import picture
from tests.fleet.rollout.parts import Following, files_in, spoil_weights

STRANGER = Space("bbbb", 4, True)


def space_of(encoder):
    info = read_info(encoder)
    return Space(info.space, info.dimensions, info.normalised)


def kept(home, encoder):
    return home / "encoders" / f"{sha256_of(encoder)}.onnx"


def fetch(server, encoder, offset=0):
    request = FetchRequest(bytes(8), bytes.fromhex(sha256_of(encoder)), offset)
    return ask(server.worker, request.encode())


@pytest.fixture
def server(office, tiny_encoder, large_encoder):
    """The tiny encoder is active, with a class, and the large one is staged."""
    server, space = office(), space_of(tiny_encoder)
    ask(server.worker, sync(seal(space=space), space=space))
    server.run("rollout", "stage", large_encoder)
    return server


def lose_the_spares(server):
    """As in a home that was damaged before it had any."""
    shutil.rmtree(server.home.path / "spare", ignore_errors=True)


# Encoders


@pytest.mark.parametrize("repair", ["copied over", "staged again"])
def test_the_server_withholds_a_damaged_encoder_until_it_is_repaired(
    server, large_encoder, caplog, repair
):
    file, content = kept(server.home.path, large_encoder), large_encoder.read_bytes()
    assert fetch(server, large_encoder).data == content[: 47 * 1024]
    spoil_weights(file)
    assert isinstance(fetch(server, large_encoder), Refusal)
    assert isinstance(fetch(server, large_encoder, 1_000_000), Refusal)
    assert caplog.text.count("is damaged") == 1
    assert f"{file} is damaged" in server.run("rollout", "status").stdout
    assert records(server.run("rollout", "status", "--json"))[0]["damaged_files"] == [str(file)]
    assert "is damaged" in server.run("rollout", "activate", expect=1).stderr

    if repair == "copied over":
        file.unlink()
        shutil.copyfile(large_encoder, file)
    else:
        server.run("rollout", "stage", large_encoder)
    for offset in (0, 65_530, len(content) - 7):
        assert fetch(server, large_encoder, offset).data == content[offset : offset + 47 * 1024]
    assert "damaged" not in server.run("rollout", "status").stdout


def test_repairing_the_previous_encoder_does_not_stage_it(server, tiny_encoder):
    server.run("rollout", "stage", tiny_encoder)
    server.run("rollout", "activate", "--force")
    spoil_weights(kept(server.home.path, tiny_encoder))
    assert "Repaired" in server.run("rollout", "stage", tiny_encoder).stdout
    plan = Plans(server.home).current()
    assert (plan.staged, plan.previous.id) == (None, read_info(tiny_encoder).space)


def test_a_shared_database_and_a_home_repair_each_others_encoder(office, postgres, large_encoder):
    url = postgres.new_database()
    first, second = office("first", url), office("second", url)
    first.run("rollout", "stage", large_encoder)
    spoil_weights(kept(first.home.path, large_encoder))
    assert isinstance(fetch(first, large_encoder), Refusal)
    assert fetch(first, large_encoder).data == large_encoder.read_bytes()[: 47 * 1024]

    sha256 = bytes.fromhex(sha256_of(large_encoder))
    with first.database.writing() as transaction:
        transaction.add_file(sha256, [b"worn out"])
    assert isinstance(fetch(second, large_encoder), Refusal)
    first.run("rollout", "stage", large_encoder)
    assert fetch(second, large_encoder).data == large_encoder.read_bytes()[: 47 * 1024]


def test_a_running_device_gets_an_encoder_once_the_server_has_it_whole(site, member, large_encoder):
    device = member(site, "till")
    teach(device, "cat", 0, range(3))
    device.sync()
    site.run("rollout", "stage", large_encoder)
    spoil_weights(kept(site.home, large_encoder))
    device.start_sync()
    with pytest.raises(SyncError, match="refused"):
        device.sync()
    assert device.status().bytes_received < 100_000
    site.run("rollout", "stage", large_encoder)
    device.sync()
    eventually(lambda: "1 of 1" in site.run("rollout", "status").stdout)


def test_a_download_that_keeps_arriving_damaged_waits_ever_longer(
    server, open_device, large_encoder, monkeypatch
):
    following, size = Following(open_device(), server.home), large_encoder.stat().st_size
    now = time.time()

    def downloads_after(minutes):
        monkeypatch.setattr(time, "time", lambda: now + 60 * minutes)
        following.restart()
        assert "keeps arriving damaged" in following.settle(lambda data: data[::-1]).trouble
        return following.bytes_fetched // size

    assert [downloads_after(minutes) for minutes in (0, 1, 9, 11, 50, 52)] == [2, 2, 2, 3, 3, 4]
    server.run("rollout", "stage", large_encoder)
    assert following.settle().ready


@pytest.mark.parametrize("damage", [spoil_weights, lambda file: file.write_bytes(b"")])
def test_a_staged_file_that_is_damaged_on_the_device_is_fetched_again(
    server, open_device, large_encoder, tmp_path, damage
):
    device = open_device()
    teach(device, "cat", 0, range(3))
    following = Following(device, server.home)
    assert following.settle().ready
    damage(kept(tmp_path / "home", large_encoder))
    teach(device, "dog", 1, range(3))
    assert following.settle().ready
    assert kept(tmp_path / "home", large_encoder).read_bytes() == large_encoder.read_bytes()


def test_damaged_weights_are_named_and_then_replaced_by_the_fleet_or_the_app(
    server, open_device, tiny_encoder, tmp_path
):
    with open_device() as first:
        teach(first, "cat", 0, range(3))
    file = kept(tmp_path / "home", tiny_encoder)
    spoil_weights(file)
    device = open_device(encoder=None)
    with pytest.raises(EncoderError, match=r"is damaged\. Open the home with that file again"):
        device.predict(picture(0, 9))
    assert "damaged" in device.status().warning
    server.run("rollout", "stage", tiny_encoder)
    Following(device, server.home).settle()
    assert device.predict(picture(0, 9)).label == "cat"

    spoil_weights(file)
    for _ in range(2):
        with Device.open(tmp_path / "home", encoder=tiny_encoder) as app:
            assert app.predict(picture(0, 9)).label == "cat"
    assert file.read_bytes() == tiny_encoder.read_bytes()


# The plan

DAMAGES = {
    "garbage": lambda file: file.write_bytes(b"\xc1 garbage"),
    "empty": lambda file: file.write_bytes(b""),
    "deleted": lambda file: file.unlink(),
}


def change_the_space(file):
    space = Plan.decode(file.read_bytes()).active.id.encode()
    file.write_bytes(file.read_bytes().replace(space, space[::-1]))


@pytest.mark.parametrize("damage", [*DAMAGES.values(), change_the_space], ids=[*DAMAGES, "subtle"])
def test_a_damaged_plan_is_put_back_from_its_spare(server, caplog, damage):
    body = server.home.plan.read_bytes()
    damage(server.home.plan)
    assert ask(server.worker, sync(space=STRANGER), "stranger").plan == body
    assert server.home.plan.read_bytes() == body
    assert "put back" in caplog.text


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_plan_without_a_spare_is_made_again_from_the_present_encoder(
    server, tiny_encoder, large_encoder, caplog, damage
):
    before = Plans(server.home).current()
    lose_the_spares(server)
    damage(server.home.plan)
    worker = Worker(
        server.database, Plans(server.home, server.database), Access(server.home.access)
    )
    assert ask(worker, sync(space=STRANGER), "stranger").retry_after_s
    assert "rollout stage FILE" in caplog.text
    refusal = server.run("rollout", "stage", large_encoder, expect=1).stderr
    assert f"last worked in: {before.active.id} (1)" in refusal

    server.run("rollout", "stage", tiny_encoder)
    after = Plan.decode(ask(worker, sync(space=space_of(tiny_encoder))).plan)
    assert (after.active.id, after.staged) == (before.active.id, before.staged)
    assert records(server.run("classes", "--json"))[0]["count"] == 3


def test_a_plan_that_is_made_again_can_still_be_rolled_back(server, tiny_encoder, large_encoder):
    server.run("rollout", "stage", tiny_encoder)
    server.run("rollout", "activate", "--force")
    ask(server.worker, sync(space=space_of(large_encoder)))
    lose_the_spares(server)
    server.home.plan.write_bytes(b"")
    server.run("rollout", "stage", large_encoder)
    assert read_info(tiny_encoder).space in server.run("rollout", "rollback").stdout


def test_commands_name_a_damaged_plan_and_its_backup_mends_it(server, tmp_path):
    server.run("backup", "--output", tmp_path / "before")
    lose_the_spares(server)
    server.home.plan.write_bytes(b"")
    for words in (["classes"], ["rollout", "rollback"], ["backup", "-o", tmp_path / "after"]):
        assert f"{server.home.plan} is damaged" in server.run(*words, expect=1).stderr
    assert not (tmp_path / "after").exists()
    shutil.copyfile(tmp_path / "before" / "plan.msgpack", server.home.plan)
    assert "cat" in server.run("classes").stdout


def test_a_shared_database_gives_a_lost_plan_back(office, postgres, tiny_encoder):
    server = office(url=postgres.new_database())
    server.run("rollout", "stage", tiny_encoder)
    body = server.home.plan.read_bytes()
    lose_the_spares(server)
    server.home.plan.write_bytes(b"\xc1 garbage")
    assert ask(server.worker, sync(space=STRANGER)).plan == body


# The home's other files


@pytest.mark.parametrize("content", [b"", b'{"v": 1, "database": "sqlite:///'])
def test_damaged_settings_are_put_back_and_never_lead_to_an_empty_database(
    office, tmp_path, content
):
    server = office(url=f"sqlite:///{tmp_path / 'elsewhere.db'}")
    ask(server.worker, sync(seal()))
    server.home.settings_file.write_bytes(content)
    assert "cat" in server.run("classes").stdout
    assert (server.home.path / "server.damaged").read_bytes() == content

    lose_the_spares(server)
    server.home.settings_file.write_bytes(content)
    assert "delete it and then give" in server.run("classes", expect=1).stderr
    assert not server.home.database.exists()


def test_a_damaged_hash_stays_out_of_mosquittos_passwords(office, tmp_path):
    server = office()
    server.run("enroll", "till")
    file = server.home.access / "till.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "secret_hash": "$7$worn"}))
    server.run("mosquitto", "--output", tmp_path / "mosquitto")
    assert b"till" not in files_in(tmp_path / "mosquitto")["passwords"]


def test_a_damaged_training_run_says_how_to_go_on(office):
    server = office()
    server.run("rounds", "start")
    file = server.home.path / "rounds" / "run.msgpack"
    file.write_bytes(b"")
    assert f"{file} is damaged" in server.run("rounds", "start", expect=1).stderr
    file.unlink()
    server.run("rounds", "start")
