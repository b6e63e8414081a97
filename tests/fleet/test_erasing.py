"""What is forgotten is in no file afterwards, and what never left a device never does."""

import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np
import pytest

from edge_sdk import Device
from edge_sdk.protocol.items.edits import Withdrawal
from edge_sdk.protocol.wire import digest
from tests import GOLDEN
from tests.commands import counts, operator, teach
from tests.encoders import picture


def files_with(content, *folders):
    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return [file.name for file in files if content in file.read_bytes()]


def kept_picture(device, example):
    with device._store.reading():
        return device._store.examples.picture(bytes.fromhex(example))[-200:-100]


@pytest.mark.parametrize("how", ["forget", "remove-class", "revoke"])
def test_a_withdrawn_vector_leaves_the_server_and_later_backups(any_site, member, tmp_path, how):
    till = member(any_site, "till")
    (example,) = teach(till, "face", 0, [0]).example_ids
    teach(till, "cat", 1, range(3))
    vector = till.embed(picture(0, 0)).astype("<f2").tobytes()
    till.sync()
    any_site.run("backup", "--output", tmp_path / "before")
    assert files_with(vector, tmp_path / "before")
    if how == "forget":
        till.forget_example(example)
        till.sync()
    else:
        any_site.run(*([how, "till", "--withdraw"] if how == "revoke" else [how, "face"]), "--yes")
    any_site.run("backup", "--output", tmp_path / "after")
    assert files_with(vector, any_site.home, tmp_path / "after") == []


def test_a_withdrawn_vector_is_not_stored_when_a_pack_brings_it_late(site, member, tmp_path):
    till, other = member(site, "till"), member(site, "other")
    teach(till, "face", 0, [0])
    till.pack(tmp_path / "old.pack")
    other.unpack(tmp_path / "old.pack")
    till.forget_class("face")
    till.sync()
    other.sync()
    vector = till.embed(picture(0, 0)).astype("<f2").tobytes()
    assert (counts(other), files_with(vector, site.home)) == ({}, [])


def test_what_the_release_kept_of_withdrawn_examples_is_erased(tmp_path):
    with zipfile.ZipFile(GOLDEN / "homes-v1.zip") as archive:
        archive.extractall(tmp_path)
    with closing(sqlite3.connect(tmp_path / "server" / "merge.db")) as database:
        bodies = [
            body for (body,) in database.execute("SELECT body FROM contributions WHERE NOT counted")
        ]
    means = [msgpack.unpackb(body)["mean"] for body in bodies]
    assert means
    operator("classes", "--home", tmp_path / "server")
    assert not any(files_with(mean, tmp_path / "server") for mean in means)


@pytest.mark.parametrize("how", ["forget", "no pictures", "the operator"])
def test_a_picture_leaves_the_log_while_the_home_is_open(site, member, how):
    till = member(site, "till")
    examples = teach(till, "face", 0, range(3)).example_ids
    teach(till, "cat", 1, range(3))
    till.sync()
    pictures, home = [kept_picture(till, one) for one in examples], till.status().home
    assert any(files_with(one, home) for one in pictures)
    if how == "forget":
        till.forget_class("face")
    elif how == "no pictures":
        till.configure(keep_pictures=False)
    else:
        site.run("remove-class", "face", "--yes")
        till.sync()
    assert [name for one in pictures for name in files_with(one, home)] == []
    assert till.predict(picture(1, 9)).label == "cat"


def test_a_log_that_a_reader_holds_is_erased_by_any_later_commit(open_device, monkeypatch):
    monkeypatch.setattr("edge_sdk.base.sqlite._ERASING_WAIT_S", 0)
    device, other = open_device("till"), open_device("till")
    (example,) = teach(device, "face", 0, [0]).example_ids
    vector, home = device.embed(picture(0, 0)).astype(np.float32).tobytes(), device.status().home
    with other._reader.reading():
        other._reader.examples.total()
        device.forget_example(example)
    assert files_with(vector, home)
    teach(other, "cat", 1, [0])
    assert files_with(vector, home) == []


def test_a_forgotten_vector_leaves_every_open_home(site, member):
    till, other = member(site, "till"), member(site, "other")
    teach(till, "face", 0, [0])
    vector, homes = till.embed(picture(0, 0)).astype("<f2").tobytes(), []
    for device in (till, other):
        device.sync()
        homes.append(device.status().home)
        assert files_with(vector, homes[-1])
    till.forget_class("face")
    till.sync()
    other.sync()
    assert files_with(vector, *homes) == []


@pytest.mark.parametrize("packed", [False, True])
def test_a_label_that_was_forgotten_before_it_left_never_does(
    site, member, open_device, tmp_path, packed
):
    device, other = open_device("till"), member(site, "other")
    teach(device, "secret prototype", 0, range(3))
    teach(device, "secret typo", 1, range(3))
    if packed:
        device.pack(tmp_path / "early.pack")
    device.forget_class("secret prototype")
    teach(device, "cat", 1, range(3))
    device.join(site.enroll("till"))
    device.sync()
    other.sync()
    (tmp_path / "packs").mkdir()
    device.pack(tmp_path / "packs" / "till.pack")
    assert counts(other) == {"cat": 3}
    assert files_with(b"secret ", site.home, other.status().home, tmp_path / "packs") == []


def test_a_label_in_a_released_homes_queue_does_not_leave_either(tmp_path):
    with zipfile.ZipFile(GOLDEN / "homes-v1.zip") as archive:
        archive.extractall(tmp_path)
    body = Withdrawal(b"an unshared one!", "secret prototype", (b"example1",)).encode()
    with closing(sqlite3.connect(tmp_path / "device" / "device.db")) as database, database:
        database.execute(
            "INSERT INTO edits (digest, kind, batch, private, body) VALUES (?, ?, ?, 1, ?)",
            (digest(body), "withdrawal", b"an unshared one!", body),
        )
    with Device.open(tmp_path / "device") as device:
        device.pack(tmp_path / "till.pack")
    packed = (tmp_path / "till.pack").read_bytes()
    assert (b"example1" in packed, b"secret" in packed) == (True, False)
