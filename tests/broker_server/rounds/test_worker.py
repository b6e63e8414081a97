"""Rounds are under the server's rules, and never in the way of a sync."""

import random
from contextlib import closing

import pytest

from broker_server.access import Access
from broker_server.database import Database
from broker_server.merging.limits import REQUEST_BURST
from broker_server.plan.plans import Plans
from broker_server.rounds.coordinator import Coordinator
from broker_server.worker import Worker
from edge_sdk.protocol.messages import RoundReply, RoundRequest
from edge_sdk.protocol.rounds import Offer
from edge_sdk.sync.rules.conversation import Conversation
from edge_sdk.sync.rules.replica import Replica
from tests.broker_server.rounds.parts import ID, Gateway
from tests.commands import teach

ASK = RoundRequest(ID, bytes(16)).encode()


@pytest.fixture
def worker(office):
    home = office.home
    with closing(Database.open(home)) as database:
        yield Worker(database, Plans(home), Access(home.access), rounds=Coordinator.of(home))


def test_a_revoked_device_cannot_take_part(worker, office):
    Access(office.home.access).revoke("x")
    replies = dict(worker.answer([("x", ASK), ("y", ASK)], 0))
    assert "revoked" in replies["x"].reason
    assert isinstance(replies["y"], RoundReply)


def test_asking_counts_against_the_rate_limit(worker):
    replies = worker.answer([("x", ASK)] * (int(REQUEST_BURST) + 10), 0)
    assert any(getattr(reply, "retry_after_s", 0) for _, reply in replies)


def test_classes_sync_while_the_servers_rounds_cannot_be_stored(
    worker, office, open_device, tmp_path
):
    (office.home.path / "rounds").write_text("a file, where the folder should be")
    device, gateway = open_device("x"), Gateway(tmp_path / "x", office)
    machine = Conversation(Replica(device._ledger), random.Random(0), gateway.rounds)

    def pass_time(seconds):
        for now in seconds:
            gateway.rounds.look(now)
            if payload := machine.poll(now):
                machine.receive(worker.answer([("x", payload)], now)[0][1].encode(), now)

    with gateway.files.taking_part():
        gateway.files.post_offer(Offer(("conv4",), ("a", "b"), 10))
        pass_time(range(10))
        assert "storage fails" in gateway.files.standing().note
        teach(device, "cat", 0, range(2))
        machine.ask()
        pass_time(range(10, 15))
    assert (machine.finished, machine.problem, device.status().queued) == (True, None, 0)
