"""The sync rules and a real worker, joined by a link that takes simulated time."""

import heapq
import itertools
import math
import random
from contextlib import closing

import pytest

from broker_server.access import Access
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.plans import Plans
from broker_server.worker import Worker
from edge_sdk.errors import StorageError
from edge_sdk.protocol.chunks import CHUNK_BYTES, FileRef
from edge_sdk.protocol.messages import Chunk, FetchRequest, Head, Refusal, SyncRequest
from edge_sdk.protocol.plan import Space
from edge_sdk.protocol.transfers import SmallDownload
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES
from edge_sdk.sync.rules.conversation import FIRST_RETRY_S, LONGEST_RETRY_S, Conversation
from edge_sdk.sync.rules.pace import PIECE_S, SMALLEST_BYTES, Pace
from edge_sdk.sync.rules.replica import Replica
from tests.broker_server.requests import ask, seal, spoil, sync, unit_vectors
from tests.commands import counts, teach
from tests.edge_sdk.sync.test_conversation import Script, prototype
from tests.encoders import write_tiny_encoder

TICK_S = 0.25


class Wire:
    """Each direction carries one message after another. A cut loses all that is on its way."""

    def __init__(self, device, worker, bytes_per_s=math.inf, delay_s=0.0, cut_every_s=math.inf):
        self.conversation = Conversation(Replica(device._ledger), random.Random(0))
        self._worker, self._rate, self._delay_s = worker, bytes_per_s, delay_s
        self._cut_at = self._cut_every_s = cut_every_s
        self._order = itertools.count()
        self.now, self.bytes, self.repeats = 0.0, 0, 0
        self.announcement = None
        self._connect()

    def run_until(self, done):
        conversation = self.conversation
        while not done():
            assert self.now < 3000, "it never ends"
            self.now += TICK_S
            if self.now >= self._cut_at:
                self._cut_at += self._cut_every_s
                self._connect()
            elif self._listening != conversation.listens(self.now):
                self._connect()
            if self.announcement and self._listening:
                self._send_down(self.announcement, self.now)
            if self._up and self._up[0] <= self.now:
                (at, payload), self._up = self._up, None
                self._send_down(b"", at)  # The broker's acknowledgement.
                self._send_down(self._worker.answer([("x", payload)], at)[0][1].encode(), at)
            while self._down and self._down[0][0] <= self.now:
                ends_at, _, begins_at, payload = heapq.heappop(self._down)
                if payload:
                    conversation.receive(payload, self.now, ends_at - begins_at)
                else:
                    conversation.delivered(ends_at)
            if self._up or any(at < self.now or not payload for *_, at, payload in self._down):
                conversation.moving(self.now)
            if payload := conversation.poll(self.now):
                self.repeats += conversation.unanswered > 1
                self.bytes += len(payload)
                self._up = self.now + len(payload) / self._rate + self._delay_s, payload

    def _connect(self):
        self.now += 6 * self._delay_s
        self._up, self._down, self._free_at = None, [], 0.0
        self._listening = self.conversation.listens(self.now)
        self.conversation.start_over(2 * self._delay_s)

    def _send_down(self, payload, at):
        begins_at = max(self._free_at, at + self._delay_s)
        self._free_at = begins_at + len(payload) / self._rate
        self.bytes += len(payload)
        heapq.heappush(self._down, (self._free_at, next(self._order), begins_at, payload))


@pytest.fixture
def wide(tmp_path):
    return write_tiny_encoder(tmp_path / "wide.onnx", dimensions=384)


@pytest.fixture
def space(open_device, wide):
    return Space(open_device("probe", wide).status().space, 384, normalised=True)


@pytest.fixture
def worker(tmp_path, space):
    """It has 60 classes, and their metric."""
    home = ServerHome.create(tmp_path / "server")
    with closing(Database.open(home)) as database:
        worker = Worker(database, Plans(home), Access(home.access))
        for first in range(0, 60, 10):
            kinds = range(first, first + 10)
            lessons = [seal(f"old {n}", unit_vectors(5, n, space), space) for n in kinds]
            ask(worker, sync(*lessons, space=space, more=True))
        yield worker


@pytest.fixture
def newcomer(open_device, wide):
    def open_(name="new"):
        device = open_device(name, wide)
        for kind in range(10):
            teach(device, f"new {kind}", kind, range(5))
        return device

    return open_


def synced(wire):
    wire.run_until(lambda: wire.conversation.finished)
    return wire


@pytest.mark.parametrize("delay_s", [0.01, 0.6])
def test_a_slow_link_carries_nothing_twice(worker, newcomer, delay_s):
    fast = synced(Wire(newcomer("fast"), worker))
    slow = synced(Wire(device := newcomer("slow"), worker, 2500, delay_s))
    assert (len(counts(device)), device.status().queued, slow.repeats) == (70, 0, 0)
    assert 140_000 < slow.bytes < 1.1 * fast.bytes


@pytest.mark.parametrize("delay_s", [0.01, 0.6])
def test_messages_shrink_until_they_fit_between_two_cuts(worker, newcomer, delay_s):
    synced(Wire(device := newcomer(), worker, 1000, delay_s, cut_every_s=20))
    assert (len(counts(device)), device.status().queued) == (70, 0)


def test_announcements_that_bury_the_replies_are_done_without(worker, newcomer, space):
    wire = Wire(device := newcomer(), worker, 2500, 0.6)
    wire.announcement = Head(space.id, bytes(16), 1, bytes(8), [bytes(3000)]).encode()
    synced(wire)
    assert (len(counts(device)), wire.conversation.listens(wire.now)) == (70, False)
    assert wire.conversation.wake_at < wire.now + 60
    assert wire.conversation.listens(wire.now + 600)


def test_announcements_that_a_slow_link_can_carry_are_kept(open_device):
    conversation = Script(open_device()).conversation
    for minute in range(10):
        conversation.receive(Head("aaaa", bytes(16), 1, bytes(8)).encode(), 60 * minute, took_s=20)
    assert conversation.listens(600)


def test_a_request_that_a_fast_link_loses_is_repeated_as_soon_as_ever(open_device):
    conversation = Script(open_device()).conversation
    request = conversation.poll(0)
    conversation.moving(0)
    conversation.delivered(0.001)
    conversation.moving(1.9)
    conversation.receive(Head("aaaa", bytes(16), 1, bytes(8)).encode(), 1.9, took_s=0.001)
    assert conversation.poll(FIRST_RETRY_S + 0.01) == request


def test_a_reply_keeps_to_its_limit_but_holds_at_least_one_item(worker, space):
    def page(**limit):
        return ask(worker, spoil(sync(space=space), **limit))

    assert len(page(limit=1).prototypes) == 1
    assert 4000 < len(page(limit=8000).encode()) <= 8000
    assert len(page().prototypes) == len(page(limit=10**9).prototypes) > 10


def test_a_link_that_recovers_gets_whole_messages_again():
    pace = Pace()
    for _ in range(5):
        pace.interrupted()
    assert pace.limit == SMALLEST_BYTES
    for _ in range(5):
        pace.crossed(pace.limit, 0.7)
    assert pace.limit == MAX_MESSAGE_BYTES
    pace.crossed(pace.limit, pace.limit / 1000)
    assert pace.limit == pytest.approx(1000 * PIECE_S, abs=1)


def test_a_metric_that_has_begun_to_arrive_outlasts_a_cut_and_a_newer_one(open_device, monkeypatch):
    script, dog, taken = Script(open_device()), prototype(), []
    monkeypatch.setattr(Replica, "take_file", lambda _, _slot, content: taken.append(content))
    older, newer = FileRef.of(b"older"), FileRef.of(b"newer")
    script.answer(dog, metric=older)
    script.conversation.receive(Chunk(script.hear().id, b"old").encode(), 0, took_s=15)
    script.conversation.start_over()
    script.answer(dog, metric=newer)
    fetch = script.hear()
    assert (fetch.sha256, fetch.offset) == (older.sha256, 3)
    script.conversation.receive(Chunk(fetch.id, b"er").encode(), 0, took_s=10)
    assert (taken, script.conversation.finished) == ([b"older"], True)
    script.answer(dog, metric=newer)
    assert (script.now, script.hear().sha256) == (100, newer.sha256)


def test_a_metric_that_is_always_gone_too_soon_does_not_keep_a_sync_from_ending(open_device):
    script, dog = Script(open_device()), prototype()
    for version in (b"first", b"second"):
        script.answer(dog, metric=FileRef.of(version))
        script.conversation.receive(Chunk(script.hear().id, b"12").encode(), script.now, took_s=5)
        script.say(Refusal(script.hear().id, "It has no such file."))
    script.answer(dog, metric=FileRef.of(b"third"))
    assert (script.conversation.finished, script.conversation.problem) == (True, None)
    assert script.conversation.wake_at < 60


@pytest.mark.parametrize("error", [OSError(28, "It is full."), StorageError("It is full.")])
def test_a_file_that_cannot_be_stored_leaves_classes_syncing(open_device, error):
    class Unstorable(SmallDownload):
        def add(self, data):
            raise error

    script = Script(open_device())
    script.conversation.download = Unstorable(FileRef.of(bytes(2 * CHUNK_BYTES)))
    script.answer()
    script.say(Chunk(script.hear().id, bytes(CHUNK_BYTES)))
    assert "It is full." in script.conversation.problem
    assert isinstance(script.answer(prototype()), SyncRequest)
    assert (script.now, counts(script.device)) == (LONGEST_RETRY_S, {"dog": 2})
    assert isinstance(script.hear(), FetchRequest)
