"""Drives the conversation with a real link and a real clock, and writes down how it goes."""

import contextlib
import logging
import math
import queue
import time

from edge_sdk.base.progress import Progress, no_progress
from edge_sdk.errors import Notice, notice_of
from edge_sdk.home.answering.snapshots import Snapshots
from edge_sdk.home.belonging import go_by
from edge_sdk.home.ledger import Ledger
from edge_sdk.home.spaces.installed import InstalledEncoders
from edge_sdk.mqtt import diagnosis
from edge_sdk.mqtt.client import Inbox, LinkError, wake
from edge_sdk.protocol.drift_report import DriftReport
from edge_sdk.sync.connection import Connection
from edge_sdk.sync.headway import Headway
from edge_sdk.sync.membership import Membership
from edge_sdk.sync.rollout import Rollout
from edge_sdk.sync.rules.conversation import Conversation
from edge_sdk.sync.rules.replica import Replica
from edge_sdk.sync.training_files import TrainingFiles
from edge_sdk.sync.training_rounds import TrainingRounds

# How soon the work of another process on the same home is noticed.
_LOOK_EVERY_S = 0.25
_INBOX_MESSAGES = 64
_MOST_UNANSWERED = 3
_SILENCE_S = 2.0
_ACTIVITY_EVERY_S = 1.0
_TWIN_WARNING_S = 600.0

log = logging.getLogger(__name__)


class SyncLoop:
    """Belongs to whoever holds the home's sync lock. One thread calls `step`, again and again."""

    def __init__(
        self,
        membership: Membership,
        ledger: Ledger,
        encoders: InstalledEncoders,
        snapshots: Snapshots,
        files: TrainingFiles,
    ) -> None:
        self.membership = membership
        self._store = ledger.store
        go_by(self._store, membership.name)
        self._snapshots = snapshots
        self._inbox: Inbox = queue.Queue(_INBOX_MESSAGES)
        self._connection = Connection(membership, self._inbox, ledger.chance)
        self._replica = Replica(ledger)
        self._rounds = TrainingRounds(files, ledger.chance)
        self._conversation = Conversation(self._replica, ledger.chance, self._rounds)
        self._rollout = Rollout(ledger, encoders)
        self._serving: int | None = None
        self._asked_for: tuple[str | None, str | None] = None, None
        self._reported: object = None
        self._headway = Headway()
        self._activity_at = -math.inf
        self._busy_since: float | None = None
        self._last_sent = b""
        self._first_sent_at = -math.inf
        self._arriving = False
        self._bytes_sent = self._bytes_received = 0
        self._error_stands, self._has_failed = True, False

    @property
    def progress_at(self) -> float:
        """When the server last answered, a slow link last moved, or a picture was re-embedded."""
        return self._headway.at

    def wake(self) -> None:
        """Cut short the wait in `step`. Any thread may call this."""
        wake(self._inbox)

    def step(self, deadline: float = math.inf, progress: Progress = no_progress) -> None:
        self._follow(progress)
        self._notice_requests()
        self._rounds.look(time.monotonic())
        self._connect(deadline)
        self._watch_link()
        self._send()
        self._show_activity()
        if not self._report():
            self._receive(deadline)

    def explain_delay(self) -> None:
        """Somebody is giving up: find out what holds the sync up, and write that down."""
        self._watch_link()
        if self._connection.cut_short or (
            self._conversation.unanswered and self._connection.lagging
        ):
            self._write(activity=diagnosis.slow(self.membership.url))
            if not self._has_failed:  # The error of an earlier run would hide that.
                self._write(last_error=None)
        elif self._server_is_silent():
            self._give_up()

    def close(self) -> None:
        self._connection.close()
        self._write(activity=None)

    def _follow(self, progress: Progress) -> None:
        rollout, conversation = self._rollout, self._conversation
        rollout.step()
        conversation.download = rollout.download
        news = rollout.ready, rollout.trouble, rollout.outlook
        if (conversation.ready, conversation.trouble, conversation.outlook) != news:
            conversation.ready, conversation.trouble, conversation.outlook = news
            conversation.ask()
        if rollout.computing:
            self._headway.made(time.monotonic())
        if activity := rollout.activity:
            progress(*activity)

    def _task(self) -> str | None:
        activity = self._rollout.activity
        return activity and "{}: {:,} of {:,}".format(*activity)

    def _show_activity(self) -> None:
        """The text changes with each headway, which is how other threads and processes see any."""
        now, task = time.monotonic(), self._task()
        if not task and (self._conversation.finished or self._conversation.problem):
            self._busy_since = None
            return
        if self._busy_since is None:
            self._busy_since = now
        busy_s = max(0.0, self.progress_at - self._busy_since)
        due = self.progress_at > self._activity_at + _ACTIVITY_EVERY_S
        if due and (task or busy_s > _SILENCE_S):
            self._activity_at = self.progress_at
            self._write(activity=f"{task or 'Exchanging classes'} ({busy_s:,.0f} s so far)")

    def _notice_requests(self) -> None:
        with self._store.reading():
            state, space = self._store.state.get(), self._replica.space()
            in_fleet = self._replica.space_is_wanted()
        alarm = DriftReport.of(state.drift).alarm
        if state.syncs_asked != self._serving:
            self._serving = state.syncs_asked
            self._replica.requeue_refused()
            self._connection.hurry()
            self._conversation.ask()
        elif (space, alarm) != self._asked_for or (
            self._conversation.finished and in_fleet and self._replica.has_unsent()
        ):
            self._conversation.ask()
        self._asked_for = space, alarm

    def _connect(self, deadline: float) -> None:
        connection, conversation, began = self._connection, self._conversation, time.monotonic()
        listening = conversation.listens(began)
        try:
            if connection.maintain(self._replica.space(), deadline, listening=listening):
                conversation.start_over(connection.round_trip_s)
                self._headway.link_was_busy(began, time.monotonic())
        except LinkError as error:
            self._fail(notice_of(error), final=not error.passing)

    def _watch_link(self) -> None:
        """Tell the conversation what crosses the link, and drop a link on which nothing does."""
        conversation, traffic, now = self._conversation, self._connection.traffic, time.monotonic()
        if traffic is None or not conversation.unanswered:
            return
        # A message that has just ended is still on its way, in the inbox.
        self._arriving = bool(traffic.arriving_s) or (self._arriving and not self._inbox.empty())
        if traffic.unacknowledged:
            moved_at = min(now, conversation.delivery_due_at)
        else:
            conversation.delivered(traffic.acknowledged_at)
            moved_at = traffic.acknowledged_at
        if conversation.unanswered == 1:  # A repeat is no headway, however long it takes.
            self._headway.link_was_busy(self._first_sent_at, moved_at)
        if traffic.arriving_s:
            self._headway.link_was_busy(now - traffic.arriving_s, traffic.arriving_at)
        if self._arriving or traffic.unacknowledged:
            conversation.moving(now)
        if traffic.stalled(conversation.delivery_due_at):
            self._fail(self._connection.drop_stalled(), final=False)

    def _send(self) -> None:
        if not self._connection.up:
            return
        now = time.monotonic()
        if self._conversation.unanswered >= _MOST_UNANSWERED and now >= self._conversation.wake_at:
            self._give_up()
        elif payload := self._conversation.poll(now):
            self._connection.send(payload)
            self._last_sent = payload
            if self._conversation.unanswered == 1:
                self._first_sent_at = now
            self._bytes_sent += len(payload)

    def _server_is_silent(self) -> bool:
        """The broker has had the request, and there has been time for a reply."""
        traffic, now = self._connection.traffic, time.monotonic()
        return (
            traffic is not None
            and self._conversation.unanswered > traffic.unacknowledged
            and now - self.progress_at > _SILENCE_S
            and now - self._first_sent_at > 2 * self._connection.round_trip_s
        )

    def _give_up(self) -> None:
        self._headway.server_is_silent()
        reason = self._connection.give_up(self._last_sent)
        if self._conversation.garbled:
            cause = f"The server's replies cannot be read. {self._conversation.garbled}"
            reason = Notice("format", cause)
        self._fail(reason, final=False)

    def _receive(self, deadline: float) -> None:
        now = time.monotonic()
        until = min(deadline, now + (0 if self._rollout.computing else _LOOK_EVERY_S))
        if self._connection.up:
            until = min(until, self._conversation.wake_at)
        with contextlib.suppress(queue.Empty):
            if delivery := self._inbox.get(timeout=max(0, until - now)):
                self._bytes_received += len(delivery.payload)
                self._watch_link()
                awaited = self._conversation.unanswered
                with self._snapshots.changing():
                    self._conversation.receive(delivery.payload, time.monotonic(), delivery.took_s)
                if self._conversation.postponed:
                    self._fail(diagnosis.postponed(self._conversation.postponed), final=False)
                elif awaited and not self._conversation.unanswered:
                    self._headway.made(time.monotonic())
                    self._connection.useful = not self._has_twin()  # Twins must back off.
                    if self._error_stands:
                        self._error_stands = False
                        self._write(last_error=None)

    def _report(self) -> bool:
        """Write down an exchange that has ended, well or badly. True if one just has."""
        conversation, rollout = self._conversation, self._rollout
        finished = conversation.finished and self._connection.up and not rollout.activity
        problem = rollout.trouble if finished and rollout.stranded else conversation.problem
        if not (finished or problem):
            self._reported = None
            return False
        outcome = self._serving, problem, self._warning(), conversation.exchanges
        if outcome == self._reported:
            return False
        self._reported = outcome
        if problem:
            self._fail(problem, final=True)
        else:
            self._write(
                last_sync=time.time(), last_error=None, activity=None, syncs_answered=self._serving
            )
        return True

    def _has_twin(self) -> bool:
        return time.monotonic() - self._conversation.twin_at < _TWIN_WARNING_S

    def _warning(self) -> Notice | None:
        if self._has_twin():
            return Notice(
                "same-name",
                f"Another device uses the name {self.membership.name}, so the two keep cutting "
                "each other off.",
                "If one is a clone, join it again under a name of its own; nothing is lost or "
                "counted twice.",
            )
        if self._connection.flapping:
            return diagnosis.keeps_being_cut(self.membership.url)
        return None if self._rollout.stranded else self._rollout.trouble

    def _fail(self, reason: Notice, *, final: bool) -> None:
        """A final failure ends the wait of everybody who has asked for a sync."""
        self._error_stands = not final  # Until the server next answers.
        self._has_failed = True
        ended = {"syncs_answered": self._serving, "activity": None} if final else {}
        self._write(last_error=reason, **ended)

    def _write(self, **columns: object) -> None:
        warning = self._warning()
        with self._store.writing():
            self._store.state.set(**columns, warning=warning)
            if self._bytes_sent or self._bytes_received:
                self._store.state.add(
                    bytes_sent=self._bytes_sent, bytes_received=self._bytes_received
                )
        self._bytes_sent = self._bytes_received = 0
