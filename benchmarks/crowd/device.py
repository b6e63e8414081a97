"""A light device: the SDK's own conversation on a real connection, with memory for a disk."""

import asyncio
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import chain
from operator import xor
from weakref import WeakValueDictionary

from benchmarks.crowd.client import Client
from edge_sdk.mqtt.url import FleetUrl
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.items.registry import CONTRIBUTIONS
from edge_sdk.protocol.merging.prototype import HASH_BYTES, Prototype
from edge_sdk.protocol.messages import ID_BYTES, MAX_ITEMS, Head, Page, SyncReply, SyncRequest
from edge_sdk.protocol.plan import Space, plan_hash
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES, digest
from edge_sdk.sync.rules.conversation import Conversation
from edge_sdk.sync.rules.replica import Outcome, Replica, Slot


class Held:
    """A merged set. Devices that hold the same share one, or a change would cost the one process
    that plays them all its whole size, for each of them."""

    def __init__(self, prototypes: dict[str, tuple[int, bytes]]) -> None:
        self.prototypes = prototypes
        """Each label's digest and body."""
        total = reduce(xor, (item for item, _ in prototypes.values()), 0)
        self.hash = total.to_bytes(HASH_BYTES, "big")

    def with_changes(self, bodies: Sequence[bytes]) -> "Held":
        return _changed(self, tuple(bodies)) if bodies else self


_NOTHING = Held({})
_SHARED = WeakValueDictionary[bytes, Held]()


@lru_cache(maxsize=256)
def _changed(held: Held, bodies: tuple[bytes, ...]) -> Held:
    new = Held(held.prototypes | dict(map(_entry, bodies)))
    return _SHARED.setdefault(new.hash, new)


@lru_cache(maxsize=50_000)
def _entry(body: bytes) -> tuple[str, tuple[int, bytes]]:
    return Prototype.decode(body).label, (int.from_bytes(digest(body), "big"), body)


@lru_cache(maxsize=256)
def _gained(before: Held, after: Held) -> set[str]:
    return after.prototypes.keys() - before.prototypes.keys()


class MemoryReplica(Replica):
    """Follows docs/internals/protocol.md for a fleet that has no edits and one space."""

    def __init__(self, space: Space, chance: random.Random) -> None:
        self._space, self._chance = space, chance
        self._last = SyncRequest(bytes(ID_BYTES), chance.randbytes(ID_BYTES), space=space)
        self._incoming = _NOTHING
        self._metric: FileRef | None = None
        self._refusals: list[str] = []
        self.taught: list[bytes] = []
        self.acknowledged = 0
        """How many of `taught`, from the start."""
        self.held = _NOTHING
        self.metrics_fetched = 0

    def space(self) -> str:
        return self._space.id

    def has_unsent(self) -> bool:
        return self.acknowledged < len(self.taught)

    def refusals(self) -> list[str]:
        return self._refusals

    def request(
        self,
        *,
        ready: str | None = None,
        trouble: str | None = None,
        outlook: bytes | None = None,
        size: int = MAX_MESSAGE_BYTES,
    ) -> SyncRequest:
        empty = replace(self._last, id=self._chance.randbytes(ID_BYTES))
        page = Page(empty.encode(), most=MAX_ITEMS, limit=size)
        unsent = page.take(enumerate(self.taught[self.acknowledged :]))
        return replace(empty, items={CONTRIBUTIONS.name: [*unsent.values()]}, more=page.overflowed)

    def take_reply(self, request: SyncRequest, reply: SyncReply) -> Outcome:
        self._refusals += filter(None, reply.verdicts)
        lost = reply.resend and request.receipt is not None
        self.acknowledged = 0 if lost else self.acknowledged + len(reply.verdicts)
        self._last = replace(
            self._last,
            receipt=reply.receipt,
            plan_hash=plan_hash(reply.plan) if reply.plan else request.plan_hash,
            cursor=reply.cursor if reply.prototypes or reply.hash else request.cursor,
        )
        self._incoming = self._incoming.with_changes(reply.prototypes)
        if not lost and (reply.hash is None or self.has_unsent()):
            return Outcome.GO_ON
        if lost or self._incoming.hash != reply.hash:
            self._incoming, self._last = _NOTHING, replace(self._last, cursor=0)
            return Outcome.MISMATCH
        self.held = self._incoming
        return Outcome.FINISHED

    def take_head(self, head: Head) -> bool:
        held = self.held.with_changes(head.prototypes)
        if head.plan_hash != self._last.plan_hash or held.hash != head.hash or self.has_unsent():
            return False
        if head.prototypes:
            self.held = self._incoming = held
            self._last = replace(self._last, cursor=head.cursor)
        return True

    def lacking(self, space: str, news: SyncReply | Head) -> dict[Slot, FileRef]:
        return {Slot(space): news.metric} if news.metric and news.metric != self._metric else {}

    def take_file(self, slot: Slot, content: bytes) -> None:
        self._metric = FileRef.of(content)
        self.metrics_fetched += 1

    def distrust_receipt(self) -> None:
        self._last, self.acknowledged = replace(self._last, receipt=None), 0


class LightDevice:
    """It says nothing until `teach`, so that a whole crowd can connect first."""

    client: Client

    def __init__(self, url: FleetUrl, space: Space) -> None:
        self._url, self._name = url, url.username or ""
        chance = random.Random(self._name)
        self.replica = MemoryReplica(space, chance)
        self.conversation = Conversation(self.replica, chance)
        self._timer: asyncio.TimerHandle | None = None
        self._lessons: Iterator[Sequence[bytes]] = iter(())
        self.restless = False
        """Follow each exchange with another."""
        self.repeats = 0
        """Requests sent again for want of any reply."""
        self.acknowledged_at = 0.0
        self.learned_at: dict[str, float] = {}

    async def connect(self) -> None:
        topics = self._url.topics
        wanted = [topics.down(self._name), topics.head(self.replica.space())]
        self.client = await Client.connect(self._url, wanted, self._hear)

    def teach(self, lessons: Iterable[Sequence[bytes]]) -> None:
        """Send each lesson's contributions as soon as the last one's are acknowledged."""
        self._lessons = chain(self._lessons, lessons)
        self.conversation.ask()
        self._speak()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.client.close()

    def _hear(self, payload: bytes) -> None:
        replica, now = self.replica, time.monotonic()
        held, acknowledged = replica.held, replica.acknowledged
        self.conversation.receive(payload, now)
        if replica.acknowledged > acknowledged:
            self.acknowledged_at = now
        if replica.held is not held:
            self.learned_at.update(dict.fromkeys(_gained(held, replica.held), now))
        if self._timer:
            self._speak()

    def _speak(self) -> None:
        if not self.replica.has_unsent() and (lesson := next(self._lessons, None)):
            self.replica.taught += lesson
            self.conversation.ask()
        elif self.restless and self.conversation.finished:
            self.conversation.ask()
        now = time.monotonic()
        if payload := self.conversation.poll(now):
            self.repeats += self.conversation.unanswered > 1
            self.client.publish(self._url.topics.up(self._name), payload)
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(
            self.conversation.wake_at - now, self._speak
        )
