"""What the server does when it is asked for more than it, or its broker, can do at once."""

import pytest

from broker_server import worker as worker_module
from broker_server.merging import exchange, fitting, publisher
from edge_sdk.protocol.messages import Refusal
from tests.broker_server.requests import ask, seal, stored, sync, unit_vectors


def test_a_crowd_is_given_appointments_and_those_who_teach_go_first(worker, database, monkeypatch):
    monkeypatch.setattr(worker_module, "GROUP", 10)
    asking = [(f"asker-{number}", sync()) for number in range(300)]
    teaching = [(f"teacher-{number}", sync(seal())) for number in range(8)]
    answers = dict(worker.answer(asking + teaching, 0))
    assert stored(database) == {"cat": 24}
    waits = [reply.retry_after_s for reply in answers.values() if isinstance(reply, Refusal)]
    assert len(set(waits)) == len(waits) == 298
    assert 0 < min(waits) < 1 < max(waits) < 2
    later = dict(worker.answer(asking, 60))
    assert max(getattr(reply, "retry_after_s", 0) for reply in later.values()) < 2


def test_a_download_that_could_not_catch_up_is_put_off_but_the_upload_stands(worker, monkeypatch):
    monkeypatch.setattr(exchange, "PAGE_ITEMS", 4)
    reply = ask(worker, sync(*map(seal, "abcde")))
    assert (reply.verdicts, reply.prototypes, reply.hash) == ([""] * 5, (), None)
    assert reply.retry_after_s
    assert len(ask(worker, sync(receipt=reply.receipt)).prototypes) == 4


@pytest.fixture
def crowd(make_worker, monkeypatch):
    """Two workers, for 20 devices on a broker that takes 2 s to reach them all."""
    monkeypatch.setattr(fitting, "_FIT_BURST_S", 1e6)  # Or the real clock decides when it refits.
    workers = [make_worker(broadcast_rate=10) for _ in "ab"]
    workers[0].answer([(f"device-{number}", sync()) for number in range(19)], 0)
    return workers


def test_changes_are_coalesced_for_as_long_as_the_last_head_takes_to_deliver(crowd):
    first, second = crowd
    ask(first, sync(seal("cat")))
    assert len(first.heads(100)) == 1
    ask(first, sync(seal("dog")))
    ask(second, sync(seal("dog"), seal("bird")))
    assert first.heads(101.9) == second.heads(101.9) == []
    (head,) = second.heads(102)
    assert len(head.prototypes) == 2
    assert first.heads(200) == []


def test_a_clock_that_is_set_back_does_not_silence_the_server(crowd):
    for now in (1e9, 5):
        ask(crowd[0], sync(seal()))
        assert len(crowd[0].heads(now)) == 1


def test_when_all_must_ask_they_get_the_time_to_do_so(crowd, monkeypatch):
    monkeypatch.setattr(publisher, "PAGE_ITEMS", 1)
    ask(crowd[0], sync(seal("cat"), seal("dog")))
    (head,) = crowd[0].heads(100)
    assert (head.prototypes, head.jitter_s) == ((), 19.2)
    ask(crowd[0], sync(seal("bird")))
    assert crowd[1].heads(119) == []


def test_a_large_fleet_is_not_sent_a_new_metric_at_every_change(crowd, database, monkeypatch):
    monkeypatch.setattr(fitting, "_FIT_BURST_S", 0)
    first = ask(crowd[0], sync(seal("cat", unit_vectors(5, 1)))).metric
    assert ask(crowd[1], sync(seal("dog", unit_vectors(50, 2)))).metric == first
    later = fitting.time.time() + 600
    monkeypatch.setattr(fitting.time, "time", lambda: later)
    assert ask(crowd[1], sync()).metric != first
