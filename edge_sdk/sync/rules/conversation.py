"""When to speak: one request outstanding, retries, and asking again. No socket and no clock."""

import logging
import math
import random
from dataclasses import replace
from typing import Protocol

from edge_sdk.errors import EdgeError, FormatError, Notice
from edge_sdk.mqtt.diagnosis import EARLIER_SERVER, refused
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.messages import (
    ID_BYTES,
    Chunk,
    FetchRequest,
    Head,
    Refusal,
    Reply,
    Request,
    SyncReply,
    SyncRequest,
    decode_from_server,
    shorten,
)
from edge_sdk.protocol.transfers import Download
from edge_sdk.sync.rules.pace import SMALLEST_BYTES, Crowding, Pace
from edge_sdk.sync.rules.published import Published
from edge_sdk.sync.rules.replica import Outcome, Replica

FIRST_RETRY_S = 2.0
LONGEST_RETRY_S = 60.0
ASK_EVERY_S = 300.0
# For a device whose link cannot bear the announcements.
_ASK_UNPROMPTED_EVERY_S = 40.0
_HOLD_S = 0.25
_FEW_ASK_WITHIN_S = 0.5
_SLOW_ROUND_TRIP_S = 0.4

log = logging.getLogger(__name__)


def backoff_s(failures: int, first_s: float, chance: random.Random) -> float:
    """Doubles with each failure. The jitter keeps a fleet from retrying in step."""
    return min(first_s * 2.0 ** min(failures, 16), LONGEST_RETRY_S) * chance.uniform(0.5, 1)


class Errand(Protocol):
    """Other business with the server. It gets the link when there is nothing to sync or fetch."""

    @property
    def wake_at(self) -> float:
        """When `request` next has something to say."""

    def request(self, now: float, *, up_bytes: int, down_bytes: int) -> Request: ...

    def take(self, request: Request, reply: Reply, now: float) -> None: ...


class Conversation:
    """Call `poll` for what to send and `receive` with what arrives; times are monotonic seconds.

    That is enough if messages cross at once. A driver whose link takes time also says so:

    - `moving`, before each `poll`, while the request has not reached the broker or any message
      has partly arrived. No retry is sent then, so the driver must end a link that has stalled.
    - `delivered`, when the broker has the request. The wait for the reply starts there.
    - `took_s`, with each message that it passes to `receive`.
    - `start_over`, after each new connection.

    From these it sizes its messages. While `listens` is false, the driver should do
    without announcements, and drop those that are queued by connecting afresh.
    """

    def __init__(
        self, replica: Replica, chance: random.Random, errand: Errand | None = None
    ) -> None:
        self._replica = replica
        self._errand = errand
        self._for_errand: Request | None = None
        self._chance = chance
        self._outstanding: Request | None = None
        self._send_at = -math.inf
        self._ask_at = -math.inf
        # No exchange is due before `_ask_at`, which is infinite while a sync request is out.
        self._current = False
        self._failures = 0
        self._mismatches = 0
        self._head_heard: Head | None = None
        self._published = Published(replica, chance)
        self._unstorable: FileRef | None = None
        self._up, self._down, self._crowding = Pace(), Pace(), Crowding()
        self._sent_at = self._moved_at = -math.inf
        self._undelivered_bytes = 0
        self.exchanges = 0
        """How many have finished."""
        self.unanswered = 0
        """How often the outstanding request has been sent."""
        self.problem: Notice | None = None
        """Why the last exchange failed, or what the server refused in it."""
        self.garbled: str | None = None
        """What was wrong with the last message, if nothing readable has come since."""
        self.postponed: str | None = None
        """Why the server has told the device to come back later."""
        self.twin_at = -math.inf
        """When the server last said that another device uses this one's name."""
        self.download: Download | None = None
        """A file to fetch whenever there is nothing to sync."""
        self.ready: str | None = None
        self.trouble: str | None = None
        self.outlook: bytes | None = None

    @property
    def finished(self) -> bool:
        """Everything has a verdict, and the merged set and its files are current."""
        return self._current and self._published.download is None

    @property
    def wake_at(self) -> float:
        """When `poll` next has something to say."""
        if self.unanswered:
            return max(self._send_at, self._moved_at + _HOLD_S)
        if self._outstanding or self._wanted_file():
            return self._send_at
        errand_at = self._errand.wake_at if self._errand else math.inf
        return max(self._send_at, min(self._ask_at, errand_at, self._published.due_at))

    @property
    def delivery_due_at(self) -> float:
        """By when even a slow link should have brought the last request to the broker."""
        return self._sent_at + self._up.longest_s(self._undelivered_bytes)

    def listens(self, now: float) -> bool:
        """Whether the link has room for announcements."""
        return self._crowding.bearable(now)

    def ask(self) -> None:
        """Start an exchange at once; if one is under way, follow it with another."""
        self._published.hurry()
        self._start_exchange()

    def start_over(self, round_trip_s: float = 0.0) -> None:
        """After a new connection: whatever was outstanding or announced may be lost."""
        if round_trip_s > _SLOW_ROUND_TRIP_S:
            self._up.doubt()
            self._down.doubt()
        if self.unanswered and self._moved_at > -math.inf:
            if self._undelivered_bytes > SMALLEST_BYTES:
                self._up.interrupted()
            elif self._down.limit > SMALLEST_BYTES:
                self._down.interrupted()
            else:  # So small a reply may be stuck behind an announcement that never fits.
                self._crowding.stop_listening(self._moved_at)
        self._outstanding, self._moved_at = None, -math.inf
        self.unanswered = 0
        self._start_exchange()

    def moving(self, now: float) -> None:
        """Bytes are on their way, and a retry would only queue behind them."""
        self._moved_at = now

    def delivered(self, now: float) -> None:
        """The broker has acknowledged the request. Saying so again does nothing."""
        if size := self._undelivered_bytes:
            took_s = now - self._sent_at
            self._up.crossed(size, took_s)
            self._undelivered_bytes, self._moved_at = 0, -math.inf
            if self.unanswered:  # The slower the link, the more a needless retry costs.
                self._send_at += took_s + min(took_s, FIRST_RETRY_S)

    def poll(self, now: float) -> bytes | None:
        self._ask_by(self._published.wake(now))
        if now < self.wake_at:
            return None
        if self._outstanding is None:
            self._outstanding = self._next_request(now)
        self._send_at = now + backoff_s(self.unanswered, FIRST_RETRY_S, self._chance)
        self.unanswered += 1
        payload = self._outstanding.encode()
        self._sent_at, self._undelivered_bytes = now, len(payload)
        return payload

    def receive(self, payload: bytes, now: float, took_s: float = 0.0) -> None:
        """`took_s` is the time from the message's first byte to its last."""
        self._moved_at = -math.inf
        self._down.crossed(len(payload), took_s)
        try:
            message = decode_from_server(payload)
            if isinstance(message, Head):
                self._crowding.heard(took_s, now)
                self._on_head(message, now)
            elif self._outstanding and message.id == self._outstanding.id:
                if isinstance(message, Chunk):
                    self._published.spent(took_s)
                self._on_reply(self._outstanding, message, now)
        except FormatError as error:
            log.warning("Ignoring a message. %s", error)
            self.garbled = str(error)

    def _start_exchange(self) -> None:
        self._current = False
        self._ask_at = -math.inf
        self.problem = None
        if not self._outstanding:
            self._send_at = -math.inf

    def _wanted_file(self) -> Download | None:
        download = self._published.download or self.download
        if download is None or download.file == self._unstorable or download.complete:
            return None
        return download

    def _next_request(self, now: float) -> Request:
        download, up, down = self._wanted_file(), self._up.limit, self._down.limit
        if download and now < self._ask_at:
            return download.request(self._chance.randbytes(ID_BYTES), down)
        if self._errand and now < self._ask_at:
            self._for_errand = self._errand.request(now, up_bytes=up, down_bytes=down)
            return self._for_errand
        request = self._replica.request(
            ready=self.ready, trouble=self.trouble, outlook=self.outlook, size=up
        )
        self._current = False
        self._ask_at = math.inf
        return replace(request, limit=down)

    def _on_reply(self, request: Request, reply: Reply, now: float) -> None:
        self.unanswered = 0
        self.garbled = self.postponed = None
        if self._errand and request is self._for_errand:
            self._errand.take(request, reply, now)
            self._outstanding, self._send_at = None, now
            return
        if isinstance(reply, Refusal) and reply.retry_after_s:
            self._postpone(reply.reason, reply.retry_after_s, now)
            return
        try:
            match request, reply:
                case _, Refusal():
                    self._on_refusal(request, reply, now)
                case SyncRequest(), SyncReply():
                    self._on_synced(request, reply, now)
                case FetchRequest(), Chunk():
                    self._on_chunk(request, reply, now)
                case _:
                    raise FormatError("The reply is of the wrong kind.")
        except FormatError as error:
            self._fail(Notice("format", f"The server's reply cannot be used. {error}"), now)
        # Not reached if the disk failed, so the request is then sent again.
        self._outstanding = None

    def _on_synced(self, request: SyncRequest, reply: SyncReply, now: float) -> None:
        outcome = self._replica.take_reply(request, reply)
        self._send_at = now
        if reply.retry_after_s:
            self._postpone("It has stored everything, but is busy.", reply.retry_after_s, now)
        if reply.twin:
            self.twin_at = now
        if outcome is Outcome.MISMATCH:
            self._mismatches += 1
            if self._mismatches > 1:
                self._replica.distrust_receipt()
            if self._mismatches > 2:
                raise FormatError("The merged set does not match its hash.")
        asked_meanwhile = self._ask_at <= now
        if outcome is not Outcome.FINISHED or asked_meanwhile:
            self._ask_at = now
            return
        self._current = True
        self.exchanges += 1
        self._failures = self._mismatches = 0
        self._unstorable = None
        every_s = ASK_EVERY_S if self.listens(now) else _ASK_UNPROMPTED_EVERY_S
        self._ask_at = now + every_s * self._chance.uniform(0.5, 1)
        refusals = self._replica.refusals()
        self.problem = _refused_items(refusals) if refusals else None
        if request.space:
            self._ask_by(self._published.hear(request.space.id, reply, now))
        head, self._head_heard = self._head_heard, None
        if head and head.cursor >= reply.cursor:
            # It may be from before a restore, so it is a reason to ask, and no more.
            # The others have applied it, so the few that were busy need not wait for a turn.
            jitter_s = min(head.jitter_s, _FEW_ASK_WITHIN_S) if head.prototypes else head.jitter_s
            self._on_head(replace(head, prototypes=(), jitter_s=jitter_s), now)

    def _on_head(self, head: Head, now: float) -> None:
        if not self._current:
            if self._head_heard is None or head.cursor >= self._head_heard.cursor:
                self._head_heard = head
        elif not self._replica.take_head(head):
            self._ask_by(now + self._chance.uniform(0, head.jitter_s))
        elif head.space == self._replica.space():
            self._ask_by(self._published.hear(head.space, head, now))

    def _on_chunk(self, request: FetchRequest, chunk: Chunk, now: float) -> None:
        self._send_at = now
        if download := self._wanted_file():
            try:
                download.take(request, chunk)
            except (EdgeError, OSError) as error:
                # Classes go on syncing, and the file is tried again after the next exchange.
                self._unstorable = download.file
                self.problem = Notice("storage", f"The fleet's encoder cannot be stored. {error}")
                self._ask_by(now + LONGEST_RETRY_S)
        self._ask_by(self._published.advance(now))

    def _on_refusal(self, request: Request, refusal: Refusal, now: float) -> None:
        fetching = request.sha256 if isinstance(request, FetchRequest) else None
        if refusal.is_of_version:
            self._fail(EARLIER_SERVER, now)
        elif refusal.plan and self._replica.take_plan(refusal.plan):
            # The device's space is foreign to the fleet. Nothing can be synced until it follows.
            self._current = True
            self._send_at = now
            self._ask_by(now + LONGEST_RETRY_S)
        elif self._published.download and self._published.download.file.sha256 == fetching:
            # A newer file has replaced it, and the next reply will name that one.
            self._published.end(now)
            self._current = False
            self._ask_at = self._send_at = now + self._chance.uniform(0, FIRST_RETRY_S / 4)
        elif fetching and not (self.download and self.download.file.sha256 == fetching):
            self._send_at = now  # Nobody wants that file any more.
        else:
            self._fail(refused(refusal.reason), now)

    def _ask_by(self, time: float) -> None:
        self._ask_at = min(self._ask_at, time)

    def _postpone(self, reason: str, wait_s: float, now: float) -> None:
        self.postponed = shorten(reason)
        self._send_at = now + wait_s * self._chance.uniform(1, 1.5)

    def _fail(self, problem: Notice, now: float) -> None:
        self.problem = problem
        self._current = False
        self._published.download = None
        self._ask_at = self._send_at = now + backoff_s(self._failures, FIRST_RETRY_S, self._chance)
        self._failures += 1


def _refused_items(reasons: list[str]) -> Notice:
    return Notice(
        "refused-items",
        f"The server refused {len(reasons):,} of this device's contributions and edits, which "
        f"stay on the device: {shorten(reasons[0])}",
    )
