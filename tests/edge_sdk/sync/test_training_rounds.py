import math
import random
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import save, save_file

from edge_sdk.errors import SyncError
from edge_sdk.protocol.chunks import CHUNK_BYTES, FileRef
from edge_sdk.protocol.messages import Chunk, FetchRequest, PutRequest, Refusal
from edge_sdk.protocol.rounds import Offer, Update
from edge_sdk.sync.training_files import Outcome
from tests.broker_server.rounds.parts import Gateway

OFFER = Offer(("conv4",), ("a", "b"), 10)
TENSORS = {
    "kernel": np.arange(100_000, dtype=np.float32),
    "fleet_classifier.weight": np.ones((2, 3), np.float32),
}
CHUNKS = math.ceil(len(save(TENSORS)) / CHUNK_BYTES)


@pytest.fixture
def gateway(office, tmp_path):
    save_file(TENSORS, tmp_path / "start.safetensors")
    office.start(checkpoint=tmp_path / "start.safetensors", quorum=1, rounds=1)
    gateway = Gateway(tmp_path / "gateway", office)
    with gateway.files.taking_part():
        gateway.files.post_offer(OFFER)
        yield gateway


def has_weights(gateway):
    return gateway.files.weights_file(gateway.office.shelf.run().shared).exists()


def carry_until(gateway, condition, **options):
    for _ in range(300):
        gateway.carry(**options)
        if condition(gateway):
            return
    raise AssertionError("It never happened.")


def finished(gateway):
    return gateway.files.standing().over


def post_update(gateway):
    files, content = gateway.files, save(TENSORS)
    update = Update(files.standing().task_hash, FileRef.of(content), 10, 1.0, 0.5)
    files.update_file(update.file).write_bytes(content)
    files.post_outcome(Outcome(update.task_hash, update))


def count(gateway, kind):
    return sum(isinstance(request, kind) for request in gateway.sent)


def test_a_device_that_has_not_opted_in_says_nothing(office, tmp_path):
    gateway = Gateway(tmp_path / "gateway", office)
    gateway.carry()
    assert not gateway.files.folder.exists()
    gateway.files.post_offer(OFFER)  # As a killed participant leaves it: without the lock.
    gateway.carry()
    assert gateway.sent == []


def test_one_participant_at_a_time(gateway):
    with pytest.raises(SyncError, match="Another process"), gateway.files.taking_part():
        pass
    assert gateway.files.offer()


def test_transfers_resume_in_both_directions(gateway):
    carry_until(gateway, lambda g: count(g, FetchRequest) == 4, most=1)
    gateway.restart()
    carry_until(gateway, has_weights)
    assert count(gateway, FetchRequest) == CHUNKS
    post_update(gateway)
    carry_until(gateway, lambda g: count(g, PutRequest) == 4, most=1)
    gateway.restart()
    carry_until(gateway, finished)
    assert count(gateway, PutRequest) == CHUNKS + 1
    assert (gateway.office.weights()["kernel"] == TENSORS["kernel"]).all()


@pytest.mark.parametrize("seed", range(4))
def test_lost_replies_and_restarts_only_cost_time(gateway, seed):
    chance = random.Random(seed)

    def lossy(reply):
        if chance.random() < 0.1:
            gateway.restart()
        elif chance.random() < 0.7:
            return reply
        return None

    carry_until(gateway, has_weights, tamper=lossy)
    post_update(gateway)
    carry_until(gateway, finished, tamper=lossy)
    assert (gateway.office.weights()["kernel"] == TENSORS["kernel"]).all()


def test_damaged_weights_are_fetched_again(gateway):
    def damage(reply):
        return replace(reply, data=bytes(len(reply.data))) if isinstance(reply, Chunk) else reply

    carry_until(gateway, lambda g: g.files.standing().note, tamper=damage)
    assert not has_weights(gateway)
    carry_until(gateway, has_weights)


def test_trouble_reaches_the_server_and_is_forgotten_by_a_new_participant(office, tmp_path):
    office.start(quorum=1)
    gateway = Gateway(tmp_path / "gateway", office)
    files = gateway.files
    with files.taking_part():
        files.post_offer(OFFER)
        carry_until(gateway, lambda _: files.standing().task_hash)
        files.post_outcome(Outcome(files.standing().task_hash, trouble="No memory."))
        gateway.carry()
        assert office.shelf.run().open.refused == {"gateway": "No memory."}
    with files.taking_part():
        assert files.outcome() is None


@pytest.mark.parametrize("wait_s", [0, 20])
def test_a_refusal_reaches_the_participant_and_is_not_hammered(gateway, wait_s):
    gateway.carry(tamper=lambda reply: Refusal(reply.id, "Not now.", wait_s))
    assert "Not now." in gateway.files.standing().note
    assert len(gateway.sent) == 1
    assert gateway.rounds.wake_at >= gateway.office.now + max(wait_s, 1)


def test_an_idle_participant_asks_seldom_but_stays_present(office, tmp_path):
    gateway = Gateway(tmp_path / "gateway", office)
    with gateway.files.taking_part():
        gateway.files.post_offer(OFFER)
        for _ in range(600):
            gateway.carry()
    assert len(gateway.sent) < 70
    assert sum(request.offer is not None for request in gateway.sent) == 1
    assert list(office.shelf.present(office.now)) == ["gateway"]


def test_a_damaged_mailbox_does_not_raise_into_the_sync(gateway, caplog):
    (gateway.files.folder / "standing.msgpack").write_bytes(b"\xc1")
    gateway.carry()
    assert "held up" in caplog.text


def test_weights_travel_in_chunks_that_suit_the_link(gateway):
    rounds = gateway.rounds
    rounds.request = partial(rounds.request, up_bytes=20_000, down_bytes=30_000)
    carry_until(gateway, has_weights)
    post_update(gateway)
    carry_until(gateway, finished)
    assert {one.limit for one in gateway.sent if isinstance(one, FetchRequest)} == {30_000}
    assert max(len(one.data) for one in gateway.sent if isinstance(one, PutRequest)) == 20_000
