import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save, save_file

from broker_server.access import Access
from broker_server.admin.backup import back_up
from broker_server.database import Database
from broker_server.rounds import shelf
from broker_server.rounds.operator import stop_run
from edge_sdk.protocol.messages import FetchRequest, Refusal, RoundRequest, Stored
from edge_sdk.protocol.rounds import Update
from edge_sdk.protocol.wire import digest, encode
from tests.broker_server.rounds.parts import ID, RECIPE, Office, Puppet


def puppets(office, names="xyz", **rules):
    made = [Puppet(office, name) for name in names]
    office.start(**rules)
    for puppet in made:
        puppet.ask()
    return made


def test_a_round_ends_when_all_have_answered_and_is_recorded(office):
    x, y = puppets(office, "xy", rounds=2)
    x.train(1, examples=10)
    assert office.history() == []
    office.now += 5
    y.train(5, examples=30)
    assert (office.weights()["kernel"] == 4).all()
    (record,) = office.history()
    assert (record.participants, record.examples, record.seconds) == (["x", "y"], 40, 5)
    assert (record.loss, record.accuracy) == pytest.approx((0.05, 0.5))
    assert (record.bytes_down, record.bytes_up) == (0, 2 * len(save(x.tensors(1))))
    x.train(0)
    y.train(0)
    assert office.history()[1].bytes_down == 2 * x.task.weights.size
    assert (x.ask().state, x.ask().task_hash) == ("finished", None)
    assert len(list(office.home.path.rglob("*.safetensors"))) == 1


def test_nothing_opens_without_a_quorum(office):
    (x,) = puppets(office, "x")
    assert x.ask().task_hash is None
    assert Puppet(office, "y").ask().task_hash == x.ask().task_hash is not None


def test_whoever_has_been_silent_for_long_is_not_invited(office):
    Puppet(office, "gone")
    office.now += shelf.PRESENT_FOR_S
    puppets(office, "xy")
    assert office.shelf.run().open.invited == ("x", "y")


def test_the_sample_is_limited_and_varies(office):
    crowd = puppets(office, "stuvwxyz", sample=2, rounds=6)
    while office.shelf.run().state == "running":
        for puppet in crowd:
            if puppet.ask().task_hash:
                puppet.train(1)
    samples = {tuple(record.participants) for record in office.history()}
    assert {len(sample) for sample in samples} == {2}
    assert len(samples) > 3


def test_a_straggler_is_left_out_at_the_deadline_and_returns_later(office):
    x, y, slow = puppets(office)
    x.train(1)
    y.train(3)
    office.now += 29
    assert x.ask().rounds_done == 0
    office.now += 1
    assert x.ask().rounds_done == 1
    assert office.history()[0].missed == ["z"]
    assert "No open round" in slow.send(save(slow.tensors(100))).reason
    assert slow.ask().task_hash is None
    x.train(1)
    y.train(1)
    assert slow.ask().task_hash


def test_a_stale_update_does_not_count_in_the_next_round(office):
    x, y = puppets(office, "xy")
    stale = x.chunks(save(x.tensors(100)))
    x.train(1)
    y.train(1)
    assert all(isinstance(office.serve("x", chunk), Refusal) for chunk in stale)
    assert office.shelf.run().open.awaited == ["x", "y"]


def test_past_the_deadline_a_round_waits_for_its_quorum(office):
    x, y, _ = puppets(office)
    x.train(1)
    office.now += 1000
    assert x.ask().rounds_done == 0
    y.train(3)
    assert (office.weights()["kernel"] == 2).all()


@pytest.mark.parametrize("labels", ["ab", "cde"], ids=["known", "new"])
def test_a_drop_out_is_replaced_at_the_deadline(office, labels):
    x, _ = puppets(office, "xy")
    x.train(1)
    spare = Puppet(office, "spare", labels)
    assert spare.ask().task_hash is None
    office.now += 30
    spare.train(3)
    assert office.history()[0].participants == ["spare", "x"]


def test_the_result_has_a_row_for_each_label_from_those_who_have_it(office):
    x, y = Puppet(office, "x", "cd"), Puppet(office, "y", "bd")
    office.start()
    x.train(1)
    late = Puppet(office, "late", "abe")
    y.train(5, examples=30)
    assert office.weights()["fleet_classifier.weight"][:, 0].tolist() == [5, 1, 4]
    for value, puppet in enumerate((x, y, late)):
        puppet.train(value)
    assert office.shelf.run().labels == tuple("abcde")
    assert office.weights()["fleet_classifier.weight"][:, 0].tolist() == [2, 1.5, 0, 0.5, 2]


def test_duplicates_count_once(office):
    x, y = puppets(office, "xy")
    content = save(x.tensors(1))
    for chunk in x.chunks(content) * 2:
        office.serve("x", chunk)
        reply = office.serve("x", chunk)
    assert reply == Stored(ID, len(content))
    assert isinstance(x.send(save(x.tensors(100))), Refusal)
    y.train(3)
    assert (office.weights()["kernel"] == 2).all()


def test_a_chunk_out_of_turn_is_told_where_to_go_on(office):
    x, _ = puppets(office, "xy")
    first, second, third, _ = x.chunks(save(x.tensors(1)))
    offsets = [office.serve("x", chunk).offset for chunk in (second, first, third, second, first)]
    assert offsets == [0, second.offset, second.offset, third.offset, third.offset]


def test_only_the_invited_take_room_and_only_for_one_file(office):
    x, _ = puppets(office, "xy")
    for value in range(3):
        chunk = x.chunks(save(x.tensors(value)))[0]
        office.serve("x", chunk)
        assert isinstance(office.serve("stranger", chunk), Refusal)
    assert len(list(office.home.path.rglob("*.partial"))) == 1


def test_an_update_is_never_handed_out(office):
    x, _ = puppets(office, "xy")
    x.train(1)
    file = office.shelf.run().open.received["x"].update.file
    assert isinstance(office.serve("y", FetchRequest(ID, file.sha256, 0)), Refusal)


BAD = {
    "nan": ({"kernel": np.full((200, 200), np.nan, np.float32)}, "NaN"),
    "infinite half": ({"kernel": np.full((200, 200), np.inf, np.float16)}, "infinity"),
    "shape": ({"kernel": np.zeros((200, 1), np.float32)}, "[200, 1], not float [200, 200]"),
    "type": ({"steps": np.array(7, np.float32)}, "not I64"),
    "double": ({"kernel": np.zeros((200, 200))}, "F64"),
    "missing": ({"steps": None}, "steps"),
    "extra": ({"more": np.zeros(1, np.float32)}, "more"),
    "labels": ({"fleet_classifier.weight": np.zeros((5, 3), np.float32)}, "not float [2, 3]"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_update_is_left_out_of_any_round(office, fault):
    changed, reason = BAD[fault]
    bad, x, y = puppets(office, "bxy")
    for _ in range(2):
        bad.train(100, **changed)
        x.train(1)
        y.train(3)
        assert (office.weights()["kernel"] == 2).all()
        assert list(office.history()[-1].refused) == ["b"]
    assert reason in office.history()[1].refused["b"]


def test_round_one_is_held_to_the_starting_checkpoint(office, tmp_path):
    save_file({"kernel": np.zeros((200, 100), np.float32)}, tmp_path / "start.safetensors")
    (x,) = puppets(office, "x", quorum=1, checkpoint=tmp_path / "start.safetensors")
    assert "not float [200, 100]" in x.train(1).reason


def test_junk_and_damage_are_refused_with_the_reason(office):
    x, y = puppets(office, "xy")
    assert "not a safetensors" in x.send(b"junk").reason
    assert "not a safetensors" in x.ask().note
    for chunk in y.chunks(save(y.tensors(1))):
        reply = office.serve("y", replace(chunk, data=bytes(len(chunk.data))))
    assert "damaged" in reply.reason


def test_an_update_over_the_quota_is_refused_at_its_first_chunk(tmp_path):
    office = Office(tmp_path, quota_bytes=100_000)
    x, _ = puppets(office, "xy")
    assert "quota" in x.train(1).reason
    assert not list(tmp_path.rglob("*.partial"))


def test_trouble_is_not_waited_for_and_is_forgiven_if_the_quorum_needs_it(office):
    x, y, z = puppets(office)
    z.ask(trouble="Out of memory.")
    x.train(1)
    y.train(1)
    assert office.history()[0].refused == {"z": "Out of memory."}
    for puppet in (y, z):
        puppet.ask()
        assert puppet.ask(trouble="Out of memory.").task_hash is None
    x.train(1)
    office.now += 30
    y.train(1)
    assert x.ask().rounds_done == 2


def test_an_architecture_that_was_not_given_is_not_asked_for(office):
    plain, given = Puppet(office, "plain"), Puppet(office, "given", architectures=("mine:net",))
    office.start(replace(RECIPE, architecture="mine:net"), quorum=1)
    assert "was not given" in plain.ask().note
    assert (plain.ask().task_hash, bool(given.ask().task_hash)) == (None, True)


def test_a_bad_offer_is_refused(office):
    offer = encode(architectures=["conv4"], labels=["alone"], examples=3)
    assert "too few" in office.serve("x", RoundRequest(ID, digest(offer), offer)).reason


def test_a_revoked_devices_update_is_not_averaged(office):
    x, y, z = puppets(office)
    z.train(100)
    Access(office.home.access).revoke("z")
    x.train(1)
    y.train(3)
    assert (office.weights()["kernel"] == 2).all()
    assert "z" not in office.shelf.run().open.invited


def test_an_update_that_the_disk_damaged_is_asked_for_again(office):
    x, y = puppets(office, "xy")
    x.train(1)
    (file,) = office.home.path.rglob("*.safetensors")
    file.write_bytes(b"rot")
    y.train(3)
    x.train(1)
    assert (office.weights()["kernel"] == 2).all()


def test_stopping_keeps_the_last_round_and_a_new_run_starts_clean(office):
    x, y = puppets(office, "xy")
    x.train(1)
    y.train(1)
    x.train(100)
    stop_run(office.home)
    assert (y.ask().state, y.ask().task_hash) == ("stopped", None)
    assert (office.weights()["kernel"] == 1).all()
    office.start()
    y.ask()
    assert (y.task.round, y.task.weights, office.history()) == (1, None, [])


def test_a_backup_goes_on_in_the_middle_of_a_round(office, tmp_path):
    x, y = puppets(office, "xy")
    x.train(0)
    y.train(0)
    x.train(1)
    with closing(Database.open(office.home)) as database:
        back_up(office.home, database, tmp_path / "backup")
    y.office = restored = Office(tmp_path / "backup")
    y.train(3)
    assert (restored.weights()["kernel"] == 2).all()
    assert len(restored.history()) == 2


@pytest.mark.parametrize("seed", range(6))
def test_a_server_that_fails_at_any_write_gives_the_same_weights(office, monkeypatch, seed):
    chance, crowd = random.Random(seed), puppets(office, rounds=3, deadline_s=1000)

    def failing(write):
        def unreliably(*arguments, **options):
            if (luck := chance.random()) > 0.15:
                write(*arguments, **options)
            if luck < 0.3:
                raise OSError("The power went.")

        return unreliably

    monkeypatch.setattr(shelf, "write_file", failing(shelf.write_file))
    monkeypatch.setattr(shelf, "write_record", failing(shelf.write_record))
    for _ in range(500):
        value, puppet = chance.choice(list(enumerate(crowd)))
        reply = office.serve(puppet.name, RoundRequest(ID, digest(puppet.offer)))
        if office.shelf.run().state == "finished":
            break
        if getattr(reply, "task", None):
            puppet.task_hash = digest(reply.task)
            before = office.weights()["kernel"][0, 0] if office.shelf.run().rounds_done else 0
            puppet.send(save(puppet.tensors(before + value)))
    assert (office.weights()["kernel"] == 3).all()
    assert [record.participants for record in office.history()] == [["x", "y", "z"]] * 3


def test_an_update_cannot_claim_a_loss_that_is_no_number(office):
    x, _ = puppets(office, "xy")
    chunk = x.chunks(save(x.tensors(1)))[0]
    update = replace(Update.decode(chunk.update), loss=float("nan")).encode()
    assert "loss" in office.serve("x", replace(chunk, update=update)).reason


def test_a_worker_does_not_wait_while_another_averages(office):
    x, _ = puppets(office, "xy")
    with office.shelf.lock():
        reply = x.send(save(x.tensors(1)))
    assert ("busy" in reply.reason, reply.retry_after_s > 0) == (True, True)
    assert isinstance(x.train(1), Stored)


def test_workers_that_serve_at_once_count_every_update_once(office):
    """Each chunk comes twice. The file lock parts threads as it does processes."""
    crowd = puppets(office, "wxyz", rounds=2)

    def deliver(name, chunk):
        while getattr(office.serve(name, chunk), "retry_after_s", 0):
            pass

    def upload(puppet, value):
        for chunk in puppet.chunks(save(puppet.tensors(value))):
            list(workers.map(deliver, [puppet.name] * 2, [chunk] * 2))

    with ThreadPoolExecutor(8) as workers, ThreadPoolExecutor(4) as uploads:
        for values in ((1, 2, 3, 6), (2, 4, 6, 12)):
            assert all(puppet.ask().task_hash for puppet in crowd)
            list(uploads.map(upload, crowd, values))
            assert (office.weights()["kernel"] == np.mean(values)).all()
    assert [record.participants for record in office.history()] == [list("wxyz")] * 2
