"""A kind of item that only this module knows, and that syncs, packs and is withdrawn."""

import os
from collections import Counter

import msgpack
import pytest

from edge_sdk import SyncError
from edge_sdk.protocol.items import kinds, registry
from edge_sdk.protocol.pack import read_pack
from edge_sdk.protocol.wire import Fields, encode
from tests import ROOT
from tests.commands import eventually, teach
from tests.fleets import sync

# Each note says a word about some examples, and the fleet's result counts the words.


def decode_note(body):
    fields = Fields.decode(body, "note")
    basis = kinds.Basis(fields.token("batch", 16), fields.tokens("ids", 8))
    return basis, fields.label("word")


NOTES = kinds.SketchKind(
    name="notes",
    decode=decode_note,
    basis=lambda note: note[0],
    merge=lambda notes: encode(words=Counter(word for _, word in notes)),
)


@pytest.fixture(autouse=True)
def _registered(tmp_path, monkeypatch):
    """In this process, and in the servers that it starts."""
    hook = f"import {__name__} as toy\ntoy.registry.KINDS.append(toy.NOTES)\n"
    (tmp_path / "sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    registry.KINDS.append(NOTES)
    yield
    registry.KINDS.remove(NOTES)


def teach_and_note(device, label, kind, *said):
    """One example for each word."""
    ids = teach(device, label, kind, range(len(said))).example_ids
    for word, id_ in zip(said, map(bytes.fromhex, ids), strict=True):
        with device._store.writing():
            body = encode(batch=device._store.examples.batch_of(id_).id, ids=id_, word=word)
            assert device._ledger.add_sketch(NOTES, body)
    return ids


def listening(device):
    with device._store.writing():
        device._store.results.want(NOTES.name)
    return device


def words(device):
    with device._store.reading():
        result = device._store.results.get(NOTES.name)
    return result and msgpack.unpackb(result)["words"]


def packed_words(device, path):
    device.pack(path)
    return sorted(decode_note(body)[1] for body in read_pack(path).items.get(NOTES.name, ()))


def test_notes_are_merged_for_those_who_ask_and_go_with_their_examples(any_site, member):
    one, two, deaf = (member(any_site, name) for name in ("one", "two", "deaf"))
    pupil = listening(member(any_site, "pupil"))
    red, _ = teach_and_note(one, "cat", 0, "red", "tame")
    teach_and_note(two, "dog", 1, "tame", "loud")
    teach_and_note(two, "fox", 2, "shy")
    assert one.status().queued == 3
    sync(one, two, pupil, deaf)
    assert (words(pupil), words(deaf)) == ({"red": 1, "tame": 2, "loud": 1, "shy": 1}, None)
    assert one.status().queued == 0

    pupil.start_sync()
    one.forget_example(red)
    one.sync()
    eventually(lambda: words(pupil) == {"tame": 2, "loud": 1, "shy": 1})
    any_site.run("remove-class", "dog", "--yes")
    eventually(lambda: words(pupil) == {"tame": 1, "shy": 1})
    any_site.run("revoke", "two", "--withdraw", "--yes")
    eventually(lambda: words(pupil) == {"tame": 1})


def test_a_rebuilt_database_gets_the_notes_again_and_each_counts_once(site, member):
    teacher = listening(member(site, "teacher"))
    teach_and_note(teacher, "cat", 0, "red", "red")
    teacher.sync()
    site.kill_server()
    site.lose_database()
    site.start_server()
    teach_and_note(teacher, "dog", 1, "loud")
    teacher.sync()
    assert words(teacher) == {"red": 2, "loud": 1}


def test_a_pack_carries_notes_to_a_device_and_to_a_server(site, member, open_device, tmp_path):
    teacher, carrier, pack = open_device("teacher"), open_device("carrier"), tmp_path / "a.pack"
    teach_and_note(teacher, "cat", 0, "red", "tame")
    teach_and_note(teacher, "dog", 1, "loud")
    teacher.pack(earlier := tmp_path / "earlier.pack")
    carrier.unpack(earlier)
    assert packed_words(carrier, pack) == ["loud", "red", "tame"]
    site.run("unpack", pack)
    sync(pupil := listening(member(site, "pupil")))
    assert words(pupil) == {"loud": 1, "red": 1, "tame": 1}

    teacher.forget_class("cat")
    assert packed_words(teacher, pack) == ["loud"]
    for file in (pack, earlier):  # The earlier one brings nothing back.
        carrier.unpack(file)
        site.run("unpack", file)
    pupil.sync()
    assert (packed_words(carrier, pack), words(pupil)) == (["loud"], {"loud": 1})


def test_a_server_refuses_a_malformed_note_and_one_about_unknown_examples(site, member):
    device = member(site, "till")
    teach(device, "cat", 0, range(2))
    with device._store.writing():
        for body in (encode(word="odd"), encode(batch=bytes(16), ids=b"stranger", word="odd")):
            device._store.sketches(NOTES).add(body, kinds.Basis(bytes(16), ()))
    with pytest.raises(SyncError, match="refused 2"):
        device.sync()
    assert site.counts() == {"cat": 2}
