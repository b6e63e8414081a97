"""What a device makes of a server that misbehaves."""

import random
from dataclasses import replace

import numpy as np
import pytest

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.merging.prototype import EMPTY_HASH, Prototype, combine_hashes
from edge_sdk.protocol.messages import Chunk, Head, Refusal, SyncReply, decode_request
from edge_sdk.protocol.plan import Plan, plan_hash
from edge_sdk.protocol.wire import digest, encode
from edge_sdk.sync.rules.conversation import LONGEST_RETRY_S, Conversation
from edge_sdk.sync.rules.replica import Replica
from tests.commands import counts, teach
from tests.encoders import picture


class Script:
    """Plays the server, one reply at a time."""

    def __init__(self, device):
        self.device = device
        self.conversation = Conversation(Replica(device._ledger), random.Random(0))
        self.now = 0.0

    def hear(self):
        self.now = max(self.now, self.conversation.wake_at)
        return decode_request(self.conversation.poll(self.now))

    def say(self, message):
        self.conversation.receive(message.encode(), self.now)

    def answer(self, *prototypes, edits=(), **changes):
        request = self.hear()
        self.plan = Plan(request.space).encode()
        reply = SyncReply(
            request.id,
            b"receipt1",
            verdicts=[""] * len(request.items.get("contributions", ())),
            plan=self.plan,
            edits=edits,
            prototypes=prototypes,
            cursor=1,
            hash=combine_hashes(map(digest, [*prototypes, *edits])),
        )
        self.say(replace(reply, **changes))
        return request

    def announce(self, *prototypes, leading_to, metric=None, cursor=2, jitter_s=0):
        space, merged = self.device.status().space, combine_hashes(map(digest, leading_to))
        self.say(Head(space, merged, cursor, plan_hash(self.plan), prototypes, metric, jitter_s))


@pytest.fixture
def script(open_device):
    return Script(open_device())


def prototype(label="dog", count=2, mean=0.1, dimensions=32):
    return Prototype(label, "", count, np.full(dimensions, mean, "<f2")).encode()


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (prototype(dimensions=31), "31 dimensions"),
        (prototype(mean=np.nan), "NaN"),
        (prototype(mean=9), "length"),
        (prototype(count=2**40), "count"),
        (b"junk", "msgpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_prototype_is_refused_but_the_verdicts_stand(script, bad, reason):
    teach(script.device, "cat", 0, range(3))
    script.answer(prototype("fine"), bad)
    assert reason in script.conversation.problem
    assert (counts(script.device), script.device.status().queued) == ({"cat": 3}, 0)
    assert script.device.predict(picture(0, 9)).label == "cat"
    script.answer(prototype())
    assert (script.conversation.finished, script.conversation.problem) == (True, None)


def test_junk_and_replies_to_other_requests_change_nothing(script):
    request = script.hear()
    for payload in (
        b"",
        b"\xc1",
        encode(type="synced"),
        SyncReply(bytes(8), bytes(8), hash=EMPTY_HASH).encode(),
    ):
        script.conversation.receive(payload, 0)
    assert not script.conversation.finished
    assert script.hear() == request


def test_retries_back_off_up_to_a_limit(script):
    times = [script.hear() and script.now for _ in range(12)]
    waits = np.diff(times)
    assert waits[0] <= 2
    assert LONGEST_RETRY_S / 2 <= waits[-1] <= LONGEST_RETRY_S


def test_retry_after_is_obeyed(script):
    request = script.hear()
    script.say(Refusal(request.id, "It is busy.", retry_after_s=30))
    assert script.conversation.poll(29) is None
    assert script.hear() == request


def test_a_held_back_download_is_asked_for_later_and_the_upload_is_not_repeated(script):
    teach(script.device, "cat", 0, range(3))
    script.answer(hash=None, retry_after_s=30)
    assert script.device.status().queued == 0
    assert script.conversation.poll(29) is None
    assert script.hear().items == {}


def test_an_edit_of_an_unknown_kind_is_kept_and_does_not_block(script):
    script.answer(prototype(), edits=[encode(type="from the future", label="dog")])
    assert (script.conversation.finished, counts(script.device)) == (True, {"dog": 2})


def test_a_refused_contribution_works_locally_and_is_reported(script):
    script.answer(prototype())
    teach(script.device, "cat", 0, range(3))
    script.answer(prototype(), verdicts=["Over quota."])
    assert "Over quota." in script.conversation.problem
    assert (counts(script.device), script.device.status().refused) == ({"cat": 3, "dog": 2}, 1)


def test_a_wrong_hash_brings_a_full_download_and_then_an_error(script):
    requests = [script.answer(prototype(), hash=bytes(range(16))) for _ in range(3)]
    assert [request.cursor for request in requests] == [0, 0, 0]
    assert "hash" in script.conversation.problem
    assert counts(script.device) == {}


def test_an_announcement_applies_only_if_it_leads_to_its_hash(script):
    dog, bird = prototype(), prototype("bird")
    script.answer(dog)
    script.announce(bird, leading_to=[dog, bird])
    assert (counts(script.device), script.conversation.poll(script.now)) == (
        {"bird": 2, "dog": 2},
        None,
    )
    script.announce(prototype("fish"), leading_to=[dog])
    assert "fish" not in counts(script.device)
    assert script.conversation.poll(script.now)


@pytest.mark.parametrize("sent", [b"junk", b"JUNK"], ids=["unreadable", "not as announced"])
def test_a_bad_metric_is_refused(script, sent):
    script.answer(prototype(), metric=FileRef.of(b"junk"))
    script.say(Chunk(script.hear().id, sent))
    assert script.conversation.problem
    assert script.device.predict(picture(0, 0), threshold=0).label == "dog"


def test_a_metric_that_is_replaced_while_it_is_fetched_is_no_failure(script):
    dog, newer = prototype(), FileRef.of(b"newer")
    script.answer(dog, metric=FileRef.of(b"older"))
    fetch = script.hear()
    script.announce(leading_to=[dog], metric=newer)
    script.say(Refusal(fetch.id, "It has no such file."))
    assert script.conversation.problem is None
    assert script.hear().sha256 == newer.sha256


def test_an_announcement_from_before_a_restore_does_not_hide_what_was_sent_since(script):
    script.answer()
    teach(script.device, "cat", 0, range(3))
    script.conversation.ask()
    before, after = prototype("cat", count=9), prototype("cat", count=3)
    script.announce(before, leading_to=[before])
    script.answer(after)
    assert counts(script.device) == {"cat": 3}


def test_a_cursor_is_not_carried_into_another_database(script):
    script.answer(prototype())
    script.conversation.ask()
    assert script.answer(resend=True, hash=None).cursor == 1
    assert script.answer(prototype("bird")).cursor == 0
    assert script.conversation.finished


def test_a_late_announcement_does_not_hide_a_newer_one(script):
    dog, bird = prototype(), prototype("bird")
    script.answer(dog)
    script.conversation.ask()
    script.announce(bird, leading_to=[dog, bird], cursor=2)
    script.announce(dog, leading_to=[dog], cursor=1)
    script.answer(dog)
    assert script.conversation.poll(script.now)


def test_an_announced_metric_is_fetched_in_the_devices_own_turn(script):
    dog, metric = prototype(), FileRef.of(b"a metric")
    script.answer(dog)
    script.announce(leading_to=[dog], metric=metric, jitter_s=20)
    turn = script.conversation.wake_at
    assert 0 < turn < 100
    assert script.conversation.finished  # So that a new lesson still goes out at once.
    script.announce(leading_to=[dog], metric=metric, jitter_s=20)
    assert (script.hear().sha256, script.now) == (metric.sha256, turn)


def test_a_sync_does_not_wait_for_that_turn(script):
    dog, metric = prototype(), FileRef.of(b"a metric")
    script.answer(dog)
    script.announce(leading_to=[dog], metric=metric, jitter_s=20)
    script.conversation.ask()
    script.answer(dog, metric=metric)
    assert (script.hear().sha256, script.now) == (metric.sha256, 0)


def test_a_device_that_was_busy_during_an_announcement_asks_without_the_crowds_wait(script):
    dog, bird = prototype(), prototype("bird")
    script.answer(dog)
    script.conversation.ask()
    script.announce(bird, leading_to=[dog, bird], jitter_s=100)
    script.answer(dog)
    assert script.conversation.wake_at <= 0.5
