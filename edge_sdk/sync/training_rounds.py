"""Carries a participant's messages and weights, whenever the connection has nothing else to do."""

import logging
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from edge_sdk.errors import EdgeError, FormatError, SyncError
from edge_sdk.protocol.messages import (
    ID_BYTES,
    Chunk,
    FetchRequest,
    PutRequest,
    Refusal,
    Reply,
    Request,
    RoundReply,
    RoundRequest,
    Stored,
    shorten,
)
from edge_sdk.protocol.rounds import Standing, Task
from edge_sdk.protocol.transfers import FileDownload, Upload
from edge_sdk.protocol.wire import MAX_MESSAGE_BYTES, digest
from edge_sdk.sync.training_files import Outcome, TrainingFiles

# The pause between questions is a share of the time since the answer last changed, so waiting
# adds little to a round of any length. The longest keeps the participant present on the server.
_PAUSE_SHARE = 0.2
_SHORTEST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 10.0
_PAUSE_AFTER_FAULT_S = 2.0

log = logging.getLogger(__name__)


class TrainingRounds:
    """Call `look` often. It is silent unless a participant is running; times are monotonic.

    No fault of a round's reaches the caller, since classes must go on syncing.
    """

    def __init__(self, files: TrainingFiles, chance: random.Random) -> None:
        self._files = files
        self._chance = chance
        self._offer: bytes | None = None
        self._introduce = False
        self._task_hash: bytes | None = None
        self._outcome: Outcome | None = None
        self._download: FileDownload | None = None
        self._upload: Upload | None = None
        self._ask_at = self._changed_at = self._resting_until = -math.inf
        self._fault: str | None = None

    @property
    def wake_at(self) -> float:
        """When `request` next has something to say."""
        if self._offer is None:
            return math.inf
        return max(self._resting_until, -math.inf if self._transferring() else self._ask_at)

    def look(self, now: float) -> None:
        if now < self._resting_until:
            return
        with self._containing_faults(now):
            known, self._offer = self._offer, self._files.offer()
            if self._offer is None:
                return
            if self._offer != known:
                self._ask_at = self._changed_at = now
            self._look_at_task(now)

    def request(
        self, now: float, *, up_bytes: int = MAX_MESSAGE_BYTES, down_bytes: int = MAX_MESSAGE_BYTES
    ) -> Request:
        """The sizes are those of the chunks that suit the link, each way."""
        id_, outcome = self._chance.randbytes(ID_BYTES), self._outcome
        if now < self._ask_at:
            with self._containing_faults(now):
                if self._download:
                    return self._download.request(id_, down_bytes)
                if self._upload:
                    return self._upload.request(id_, up_bytes)
        return RoundRequest(
            id_,
            digest(self._offer or b""),
            self._offer if self._introduce else None,
            self._task_hash,
            outcome.trouble if outcome else None,
        )

    def take(self, request: Request, reply: Reply, now: float) -> None:
        with self._containing_faults(now):
            match request, reply:
                case RoundRequest(), RoundReply():
                    self._on_standing(reply, now)
                case FetchRequest(), Chunk():
                    download, self._download = self._download, None  # Until the next look.
                    if download:
                        download.take(request, reply)
                case PutRequest(), Stored():
                    if self._upload:
                        self._upload.take(request, reply)
                    if not self._transferring():
                        self._ask_at = now
                case _, Refusal() if reply.retry_after_s:
                    self._resting_until = now + reply.retry_after_s * self._chance.uniform(1, 1.5)
                    self._tell_participant(f"The server asks to wait: {shorten(reply.reason)}")
                case RoundRequest(), Refusal():
                    raise SyncError(f"The server refused: {shorten(reply.reason)}")
                case _, Refusal():  # Most likely the round is over. The next standing will tell.
                    log.info("The server refused a transfer: %s", shorten(reply.reason))
                    self._ask_at = self._resting_until = now + _PAUSE_AFTER_FAULT_S / 4
                case _:
                    raise FormatError("The server's reply is of the wrong kind.")

    def _transferring(self) -> bool:
        return bool(self._download or (self._upload and not self._upload.complete))

    def _look_at_task(self, now: float) -> None:
        task_hash = self._files.standing().task_hash
        body, outcome = self._files.task(task_hash), self._files.outcome()
        self._task_hash = task_hash if body else None
        if outcome and outcome.task_hash != self._task_hash:
            outcome = None
        if outcome != self._outcome:
            self._outcome, self._upload, self._changed_at = outcome, None, now
            if update := outcome and outcome.update:
                path = self._files.update_file(update.file)
                self._upload = Upload(update.file, path, update.encode())
            if outcome and outcome.trouble:
                self._ask_at = now
        self._download = None
        weights = Task.decode(body).weights if body and not outcome else None
        if weights and not (path := self._files.weights_file(weights)).exists():
            download = FileDownload(weights, path)
            if download.complete:
                download.finish()
            else:
                self._download = download

    def _on_standing(self, reply: RoundReply, now: float) -> None:
        standing = Standing.decode(reply.standing)
        if reply.task:
            self._files.post_task(reply.task, Task.decode(reply.task).weights)
        if standing != self._files.standing() or reply.introduce > self._introduce:
            self._files.post_standing(standing)
            self._changed_at = now
        self._introduce, self._fault = reply.introduce, None
        if self._upload and not self._transferring():
            self._upload.offset = 0  # If the task stands after all, the server has lost the file.
        self._look_at_task(now)
        pause_s = min(_SHORTEST_PAUSE_S + _PAUSE_SHARE * (now - self._changed_at), _LONGEST_PAUSE_S)
        self._ask_at = now + pause_s * self._chance.uniform(0.5, 1)

    @contextmanager
    def _containing_faults(self, now: float) -> Iterator[None]:
        try:
            yield
        except (EdgeError, OSError) as error:
            self._ask_at = self._resting_until = now + _PAUSE_AFTER_FAULT_S
            if str(error) != self._fault:
                self._fault = str(error)
                self._tell_participant(self._fault)

    def _tell_participant(self, fault: str) -> None:
        try:
            self._files.post_standing(replace(self._files.standing(), note=fault))
        except (EdgeError, OSError):
            log.warning("Federated training is held up. %s", fault)
