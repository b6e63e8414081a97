"""Revoking takes only what that device alone taught, and holds through a restore."""

import shutil

import pytest

from edge_sdk import SyncError
from tests.commands import counts, eventually, teach
from tests.site import RawClient


@pytest.fixture
def clone_of(open_device, tmp_path):
    def clone(device):
        shutil.copytree(device.status().home, tmp_path / "clone")
        return open_device("clone")

    return clone


@pytest.mark.parametrize("cloned", ["after a sync", "with a queue", "before joining"])
def test_revoking_a_clone_leaves_the_original_its_examples(site, open_device, clone_of, cloned):
    original, url = open_device("original"), site.enroll("original")
    if cloned != "before joining":
        original.join(url)
    teach(original, "cat", 0, range(3))
    if cloned == "after a sync":
        original.sync()
    clone, pictures = clone_of(original), original.status().picture_bytes
    clone.join(site.enroll("clone"))
    teach(clone, "junk", 1, range(2))
    clone.sync()
    site.run("revoke", "clone", "--withdraw", "--yes")
    original.join(url)
    original.sync()
    assert site.counts() == counts(original) == {"cat": 3}
    assert (len(original.examples()), original.status().picture_bytes) == (3, pictures)
    original.forget_class("cat")
    original.sync()
    assert site.counts() == {}


def test_revoking_an_unpacker_leaves_the_pack_and_revoking_its_teacher_does_not(
    any_site, member, tmp_path
):
    teacher, carrier = member(any_site, "teacher"), member(any_site, "carrier")
    teach(teacher, "cat", 0, range(3))
    teacher.pack(tmp_path / "cats.pack")
    carrier.unpack(tmp_path / "cats.pack")
    teach(carrier, "junk", 1, range(2))
    carrier.sync()
    revoked = any_site.run("revoke", "carrier", "--withdraw", "--yes")
    assert "withdrew 2 examples" in revoked.stdout
    assert "broker-server withdraw " in revoked.stderr
    teacher.sync()
    assert (any_site.counts(), len(teacher.examples())) == ({"cat": 3}, 3)
    any_site.run("revoke", "teacher", "--withdraw", "--yes")
    assert any_site.counts() == {}
    teacher.join(any_site.enroll("renamed"))
    teacher.sync()
    assert (any_site.counts(), teacher.examples()) == ({}, [])


def test_what_two_clones_both_brought_goes_with_the_second(site, open_device, clone_of):
    teach(first := open_device("first"), "cat", 0, range(3))
    for name, device in {"first": first, "second": clone_of(first)}.items():
        device.join(site.enroll(name))
        device.sync()
    site.run("revoke", "first", "--withdraw", "--yes")
    assert site.counts() == {"cat": 3}
    site.run("revoke", "second", "--withdraw", "--yes")
    assert site.counts() == {}


def test_a_device_that_came_and_was_revoked_after_a_backup_gets_no_other_name(
    site, member, open_device, tmp_path
):
    site.run("backup", "--output", tmp_path / "backup")
    member(site, "stolen").sync()
    site.run("revoke", "stolen", "--yes")
    site.kill_server()
    site.home = tmp_path / "backup"
    site.start_server()
    with pytest.raises(SyncError, match="credentials"):
        open_device("alias").join(site.server.url)


@pytest.mark.parametrize("action", ["revoke", "enroll"])
@pytest.mark.parametrize("witness", ["a device", "the old home"])
def test_a_dead_secret_stays_dead_when_an_older_backup_is_restored(
    site, member, open_device, tmp_path, action, witness
):
    till, stolen, url = member(site, "till"), open_device("stolen"), site.enroll("stolen")
    stolen.join(url)
    site.run("backup", "--output", tmp_path / "backup")
    site.run(action, "stolen", "--yes")
    till.sync()
    site.kill_server()
    if witness == "a device":
        shutil.rmtree(site.home)
    site.home = tmp_path / "backup"
    site.start_server()
    if witness == "a device":
        till.sync()
    teach(stolen, "junk", 1, range(2))
    with pytest.raises(SyncError, match="revoked"):
        stolen.sync()
    eventually(lambda: not RawClient.is_admitted(url))
    assert site.counts() == {}

    stolen.join(site.enroll("stolen"))
    stolen.sync()
    site.lose_database()
    till.sync()
    stolen.sync()
    assert site.counts() == {"junk": 2}
