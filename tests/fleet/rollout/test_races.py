"""One command arrives at the worst moment of another."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext

import pytest

from broker_server.access import Access
from broker_server.admin import backup, edits, moving
from broker_server.broker import mosquitto
from broker_server.cli import classes, devices, main
from broker_server.plan.plans import Plans
from edge_sdk import EncoderError
from edge_sdk.base import files
from edge_sdk.device.readiness import Readiness
from edge_sdk.encoder.default import making
from edge_sdk.encoder.metadata import read_info
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.mqtt.tls import TlsFiles
from edge_sdk.sync import membership
from tests.broker_server.requests import ask, seal, sync
from tests.commands import counts, operator, records, teach
from tests.encoders import picture, write_tiny_encoder
from tests.fleet.rollout.parts import Following, files_in


@pytest.fixture(autouse=True)
def no_waiting_for_locks(monkeypatch):
    monkeypatch.setattr(files, "LOCK_TIMEOUT_S", 0, raising=False)


@pytest.fixture
def cut_in(monkeypatch):
    """Run `second`, in a thread, just after the first call of a function. Gives its future."""

    @contextmanager
    def after(owner, name, second):
        real, futures = getattr(owner, name), []

        def interrupted(*args, **options):
            monkeypatch.setattr(owner, name, real)
            result = real(*args, **options)
            futures.append(pool.submit(second))
            wait(futures, timeout=20)
            return result

        with ThreadPoolExecutor(1) as pool:
            monkeypatch.setattr(owner, name, interrupted)
            yield futures

    return after


@pytest.fixture
def server(office):
    server = office()
    ask(server.worker, sync(seal()))
    return server


def is_busy(futures):
    return "Another command is" in str(futures[0].exception())


def test_a_second_switch_cannot_delete_the_encoder_of_the_first(
    device, open_device, cut_in, other_encoder, large_encoder
):
    twin = open_device()
    with cut_in(device._encoders, "install", lambda: twin.switch_encoder(large_encoder)) as second:
        device.switch_encoder(other_encoder)
    assert (open_device(encoder=None).status().encoder, is_busy(second)) == ("tiny-2", True)
    twin.switch_encoder(large_encoder)
    assert (device.status().encoder, device.predict(picture(0, 9)).label) == ("tiny-1", "cat")


def test_the_sync_keeps_its_hands_off_an_encoder_that_is_being_installed(
    device, open_device, office, cut_in, tiny_encoder, other_encoder
):
    server = office()
    server.run("rollout", "stage", tiny_encoder)
    following = Following(open_device(), server.home)
    following.settle()
    following.restart()
    with cut_in(device._encoders, "install", following.rollout.step):
        device.switch_encoder(other_encoder)
    assert device.status().encoder == "tiny-2"


def test_a_pack_that_arrives_during_a_switch_is_not_lost_to_it(
    device, open_device, cut_in, other_encoder, tmp_path
):
    teacher, twin = open_device("teacher"), open_device()
    teach(teacher, "dog", 1, range(2))
    teacher.pack(tmp_path / "dog.pack")
    with (
        cut_in(device._encoders, "install", lambda: twin.unpack(tmp_path / "dog.pack")),
        pytest.raises(EncoderError, match="no pictures of dog"),
    ):
        device.switch_encoder(other_encoder)
    assert counts(device) == {"cat": 3, "dog": 2}
    assert len(files_in(tmp_path / "home" / "encoders")) == 1


def test_two_first_encoders_do_not_both_succeed(open_device, cut_in, other_encoder):
    with cut_in(InstalledEncoders, "load", lambda: open_device(encoder=other_encoder)) as second:
        first = open_device()
    assert (first.status().encoder, is_busy(second)) == ("tiny-0", True)


def test_the_default_encoder_is_made_once_for_two_first_images(open_device, monkeypatch):
    made, both_lack_one = [], threading.Barrier(2)

    def make(_checkpoint, output, *_):
        made.append(write_tiny_encoder(output))

    def first_image(device):
        return device.embed(picture(0, 0)).shape

    monkeypatch.setattr(making, "checkpoint_file", lambda *_: nullcontext())
    monkeypatch.setattr(making, "write_default", make)
    monkeypatch.setattr(Readiness, "joined", lambda _: both_lack_one.wait(60) < 0)
    open_device(encoder=None).configure(precision="int8")
    with ThreadPoolExecutor(2) as pool:
        shapes = list(pool.map(first_image, [open_device(encoder=None) for _ in "ab"]))
    assert (shapes, len(made)) == ([(32,)] * 2, 1)


def test_leaving_cannot_take_the_certificates_from_under_a_join(
    device, open_device, cut_in, tmp_path, monkeypatch
):
    (tmp_path / "ca.pem").write_text("a certificate")
    monkeypatch.setattr(TlsFiles, "client_context", lambda _: None)
    with cut_in(membership, "write_file", open_device().leave) as second:
        device.join("mqtts://127.0.0.1:1", ca_file=tmp_path / "ca.pem")
    assert membership.Membership.load(device._home).tls.ca_file.read_text() == "a certificate"
    assert is_busy(second)


def test_a_second_backup_cannot_empty_the_first(server, cut_in, tmp_path):
    output = tmp_path / "backups" / "monday"
    with cut_in(
        backup, "copy_database", lambda: backup.back_up(server.home, server.database, output)
    ) as second:
        assert "with 1 class" in server.run("backup", "--output", output).stdout
    assert [row["label"] for row in records(operator("classes", "--json", "--home", output))] == [
        "cat"
    ]
    assert (is_busy(second), list(output.parent.iterdir())) == (True, [output])


def test_a_backup_counts_what_it_holds(server, cut_in, tmp_path):
    with cut_in(backup, "copy_database", lambda: ask(server.worker, sync(seal("dog")))):
        assert "with 1 class" in server.run("backup", "--output", tmp_path / "backup").stdout


def test_two_enrolments_of_a_new_name_do_not_both_print_a_url(server, cut_in):
    access = Access(server.home.access)
    with cut_in(devices, "remember_public_url", lambda: access.enroll("till")) as second:
        refusal = server.run("enroll", "drill", "till", expect=1)
    assert ("has just enrolled till" in refusal.stderr, refusal.stdout) == (True, "")
    assert [one.accepts(second[0].result()) for one in access.all()] == [True]


def test_two_configurations_of_mosquitto_are_not_mixed(server, cut_in, tmp_path):
    def configure(fleet):
        words = ["mosquitto", "-o", tmp_path / "mosquitto", "--fleet", fleet]
        main([*map(str, words), "--home", str(server.home.path)], standalone_mode=False)

    with cut_in(mosquitto, "write_file", lambda: configure("second")) as second:
        configure("first")
    assert is_busy(second)


def test_two_homes_that_stage_at_once_do_not_both_say_so(
    office, postgres, cut_in, tiny_encoder, other_encoder, large_encoder
):
    url = postgres.new_database()
    first, second = office("first", url), office("second", url)
    first.run("rollout", "stage", tiny_encoder)
    words = ["rollout", "stage", str(large_encoder), "--home", str(second.home.path)]
    with cut_in(Plans, "stage", lambda: main(words, standalone_mode=False)):
        refusal = first.run("rollout", "stage", other_encoder, expect=1)
    assert "another home at the same moment" in refusal.stderr
    for home in (first.home, second.home):
        assert Plans(home).current().staged.id == read_info(large_encoder).space
        assert len(files_in(home.encoders)) == 2


def test_a_database_is_not_moved_from_under_a_command(server, cut_in, tmp_path):
    url = f"sqlite:///{tmp_path / 'moved.db'}"
    with cut_in(classes, "confirm", lambda: moving.move_database(server.home, url)) as second:
        server.run("rename-class", "cat", "lion", "--yes")
    assert ("lion" in server.run("classes").stdout, is_busy(second)) == (True, True)


@pytest.mark.parametrize("words", ["rename-class cat tiger", "remove-class cat"])
def test_an_edit_of_a_class_that_has_just_gone_is_refused(server, cut_in, words):
    with cut_in(classes, "confirm", lambda: edits.rename_class(server.database, "cat", "lion")):
        assert "no class 'cat'" in server.run(*words.split(), "--yes", expect=1).stderr


def test_a_rename_does_not_become_a_merge_unasked(server, cut_in):
    with cut_in(classes, "confirm", lambda: ask(server.worker, sync(seal("lion")))):
        server.run("rename-class", "cat", "lion", "--yes", expect=1)
    assert len(records(server.run("classes", "--json"))) == 2
