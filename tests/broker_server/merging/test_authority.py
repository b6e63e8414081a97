"""The server takes only its own operator's edits, and from a device only its own forgetting."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from broker_server.admin import edits
from broker_server.database import Database
from broker_server.home import ServerHome
from edge_sdk.protocol.items.contribution import Batch, Contribution, batch_id, example_id
from edge_sdk.protocol.items.edits import EVERY_EXAMPLE, Removal, Rename, Ruling, Withdrawal
from tests.broker_server.requests import SPACE, ask, seal, spoil, stored, sync, unit_vectors


def taken(worker, *bodies, device="till"):
    return [not verdict for verdict in ask(worker, sync(edits=bodies), device).verdicts]


def id_of(database):
    with database.reading() as transaction:
        return transaction.identity.id


def test_a_device_cannot_rename_remove_or_revoke(worker, database):
    ask(worker, sync(part := seal("cat"), seal("dog")))
    forged = [
        Rename(1, "cat", "dog"),
        Rename(1, "cat", "dog", bytes(16)),
        Removal("cat", bytes(8)),
        Ruling("other", 1, revoked=True),
        Withdrawal(part.batch.id, "cat", (EVERY_EXAMPLE,)),
    ]
    assert not any(taken(worker, *(edit.encode() for edit in forged)))
    assert stored(database) == {"cat": 3, "dog": 3}


def test_an_edit_of_the_operator_cannot_be_repeated_as_a_new_one(worker, database):
    edits.remove_class(database, "cat")
    (body,) = ask(worker, sync()).edits
    changed = spoil(body, padding=1), spoil(body, label="dog")
    assert taken(worker, body, *changed) == [True, False, False]


def test_only_the_key_forgets_an_example_whoever_brings_it(worker, database):
    batch, keys = Batch(batch_id(b"a lesson"), "cat"), (b"secret 1", b"secret 2")
    ids = tuple(example_id(batch.id, key) for key in keys)
    part = Contribution.seal(batch, SPACE.id, ids, unit_vectors(2), share_spread=True)
    ask(worker, sync(part))
    bare = Withdrawal(batch.id, "cat", ids)
    guesses = bare, replace(bare, keys=keys[:1]), replace(bare, keys=keys[::-1])
    assert taken(worker, *(edit.encode() for edit in guesses)) == [False] * 3
    assert stored(database) == {"cat": 2}
    assert taken(worker, replace(bare, keys=keys).encode(), device="carrier") == [True]
    assert stored(database) == {}


def test_an_example_without_a_key_is_forgotten_by_its_sender_and_stays_so(home, worker, database):
    ask(worker, sync(part := seal("cat")))
    body = Withdrawal(part.batch.id, "cat", part.ids).encode()
    assert (taken(worker, body, device="other"), stored(database)) == ([False], {"cat": 3})
    assert (taken(worker, body), stored(database)) == ([True], {})

    given = ask(worker, sync(), "other").edits
    with closing(Database.open(home, f"sqlite:///{home.path}/rebuilt.db")) as rebuilt:
        worker._database = rebuilt
        ask(worker, sync(part), "stale-clone")
        assert (taken(worker, *given, device="other"), stored(rebuilt)) == ([True, True], {})


@pytest.mark.parametrize("damage", [None, b"{", b'{"v": 1, "keys": ["zz"]}', b'{"v": 1}'])
def test_the_database_gives_a_home_its_identity_back(home, database, damage):
    file = home.path / "identity.json"
    whole = json.loads(file.read_bytes())
    file.write_bytes(damage) if damage else file.unlink()
    Database.open(home).close()
    assert json.loads(file.read_bytes()) == whole


def test_a_new_home_that_is_first_at_a_rebuilt_database_splits_no_fleet(
    home, worker, database, tmp_path
):
    ask(worker, sync(part := seal("cat")))
    edits.rename_class(database, "cat", "lynx")
    given, url = ask(worker, sync()).edits, f"sqlite:///{tmp_path}/rebuilt.db"
    Database.open(ServerHome.create(tmp_path / "new"), url).close()
    with closing(Database.open(home, url)) as rebuilt:
        worker._database = rebuilt
        reply = ask(worker, sync(part, edits=given, fleet=id_of(database)))
        assert (reply.fleet, stored(rebuilt)) == (id_of(rebuilt), {"lynx": 3})


def test_a_home_brings_its_key_into_no_other_fleets_database(worker, database, tmp_path):
    ask(worker, sync(seal("cat")))
    other = ServerHome.create(tmp_path / "other")
    with closing(Database.open(other)) as its_own:
        foreign = id_of(its_own)
    Database.open(other, database.url).close()
    assert "another fleet" in ask(worker, sync(seal("dog"), fleet=foreign, receipt=bytes(8))).reason
    assert stored(database) == {"cat": 3}
