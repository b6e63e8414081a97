"""Turns requests into replies. It has no socket, and no state that a restart would miss."""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from broker_server.access import Access
from broker_server.admin.mirror import share_plan
from broker_server.admin.revocations import revoked_among
from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.merging.exchange import Exchange, Upload
from broker_server.merging.fitting import Metrics
from broker_server.merging.limits import (
    BROADCAST_RATE,
    CHUNK_COST,
    DEFAULT_QUOTA_MB,
    Appointments,
    RateLimit,
)
from broker_server.merging.publisher import announce
from broker_server.merging.receipts import Receipts
from broker_server.merging.results import Results
from broker_server.plan.plans import Plans
from broker_server.rounds.coordinator import Coordinator
from edge_sdk import EdgeError, FormatError
from edge_sdk.protocol import (
    CHUNK_BYTES,
    Chunk,
    FetchRequest,
    Head,
    Hello,
    Plan,
    PutRequest,
    Refusal,
    Reply,
    Request,
    RoundRequest,
    SyncReply,
    SyncRequest,
    Welcome,
    decode_request,
    salvage_id,
)

GROUP = 512
"""The most requests that share a commit. More would wait until their senders retry."""
# The rates at which a crowd is told to return. A download takes several requests.
_UPLOADS_PER_S, _DOWNLOADS_PER_S = 500, 250
_RETRY_AFTER_FAULT_S = 3.0
_REVOKED = "This device has been revoked."
_FOREIGN = (
    "This home belongs to another fleet than this server's. To change fleets, run `edge-sdk join` "
    "with --bring-classes or --start-afresh."
)

log = logging.getLogger(__name__)

Answers = list[tuple[str, Reply]]


class Worker:
    def __init__(
        self,
        database: Database,
        plans: Plans,
        access: Access,
        *,
        rounds: Coordinator | None = None,
        quota_mb: float = DEFAULT_QUOTA_MB,
        broadcast_rate: float = BROADCAST_RATE,
        chance: random.Random | None = None,
    ) -> None:
        self._database = database
        self._plans = plans
        self._access = access
        self._rounds = rounds
        self._quota_bytes = round(quota_mb * 1e6)
        self._chance = chance or random.SystemRandom()
        self._rate_limit = RateLimit()
        self._broadcast_rate = broadcast_rate
        self._metrics = Metrics(database, broadcast_rate)
        self._results = Results(database)
        shelves = [rounds.shelf.read_chunk] if rounds else []
        self._sources = [plans.read_chunk, *shelves, self._read_published]
        self._uploads = Appointments(_UPLOADS_PER_S)
        self._downloads = Appointments(_DOWNLOADS_PER_S)
        self._fault: str | None = None

    def answer(self, requests: Sequence[tuple[str, bytes]], now: float) -> Answers:
        """Serve (device, payload) pairs in one commit; `now` is monotonic. A failure is a refusal.

        Of more than `GROUP`, those that teach go first, and the rest are told when to come back.
        """
        admitted, answers = [], list[tuple[str, Reply]]()
        for device, payload in requests:
            verdict = self._admit(device, payload, now)
            if isinstance(verdict, Refusal):
                answers.append((device, verdict))
            else:
                admitted.append((device, verdict))
        if len(admitted) > GROUP:
            admitted.sort(key=lambda one: not _teaches(one[1]))
        for device, request in admitted[GROUP:]:
            line = self._uploads if _teaches(request) else self._downloads
            answers.append((device, Refusal(request.id, "It is busy.", line.next_in_s(now))))
        return answers + self._serve_safely(admitted[:GROUP], now)

    def heads(self, now: float, *, everything: bool = False) -> list[Head]:
        """What is due to be announced; `now` is the wall clock's time, which workers share."""
        share_plan(self._plans, self._access, self._database)
        plan = self._plans.read()
        if plan is None:
            return []
        self._metrics.current(Plan.decode(plan).spaces.values())
        self._results.current()
        return announce(self._database, plan, now, self._broadcast_rate, everything=everything)

    def _admit(self, device: str, payload: bytes, now: float) -> Request | Refusal:
        try:
            request = decode_request(payload)
        except FormatError as error:
            if not self._rate_limit.admit(device, 1, now):
                log.warning("Refused a request from %s. %s", device, error)
            return Refusal(salvage_id(payload), str(error))
        cost = CHUNK_COST if isinstance(request, FetchRequest | PutRequest) else 1
        if wait_s := self._rate_limit.admit(device, cost, now):
            return Refusal(request.id, "This device is over its rate of requests.", wait_s + 0.1)
        return request

    def _serve_safely(self, requests: Sequence[tuple[str, Request]], now: float) -> Answers:
        try:
            return self._serve(requests, now)
        except (EdgeError, OSError) as error:
            if str(error) != self._fault:
                log.error("%s Devices keep what they have not had acknowledged.", error)
            self._fault = str(error)
            waits_s = (_RETRY_AFTER_FAULT_S + self._uploads.next_in_s(now) for _ in requests)
            return [
                (device, Refusal(one.id, "Its storage fails; see its log.", wait_s))
                for (device, one), wait_s in zip(requests, waits_s, strict=True)
            ]
        except Exception:
            if len(requests) > 1:  # Keep whichever is to blame from failing the others.
                return [answer for one in requests for answer in self._serve_safely([one], now)]
            ((device, one),) = requests
            log.exception("A request from %s could not be served.", device)
            return [(device, Refusal(one.id, "The request made the server fail; see its log."))]

    def _serve(self, requests: Sequence[tuple[str, Request]], now: float) -> Answers:
        share_plan(self._plans, self._access, self._database)
        syncs = [(device, one) for device, one in requests if isinstance(one, SyncRequest)]
        others = [(device, one) for device, one in requests if not isinstance(one, SyncRequest)]
        answers = self._transfer(others) if others else []
        return answers + (self._sync(syncs, now) if syncs else [])

    def _transfer(
        self, requests: Sequence[tuple[str, Hello | FetchRequest | RoundRequest | PutRequest]]
    ) -> Answers:
        with self._database.reading() as transaction:
            revoked = self._revoked(transaction, requests)
        answers: Answers = []
        for device, request in requests:
            if device in revoked:
                reply: Reply = Refusal(request.id, _REVOKED)
            elif isinstance(request, Hello):
                reply = self._welcome(request)
            elif isinstance(request, FetchRequest):
                reply = self._fetch(request)
            elif self._rounds is None:
                reply = Refusal(request.id, "It holds no training rounds.")
            else:
                reply = self._rounds.serve(
                    device, request, quota_bytes=self._quota_bytes, now=time.time()
                )
            answers.append((device, reply))
        return answers

    def _welcome(self, hello: Hello) -> Welcome:
        with self._database.reading() as transaction:
            # A home of version 0.1.0 has only a receipt, which it may have got by another name.
            receipts = transaction.receipts() if hello.receipt and not hello.fleet else []
            identity = transaction.identity
        known = any(Receipts(one).edits_given(hello.receipt) is not None for one in receipts)
        return Welcome(hello.id, identity.id, known or hello.fleet in identity.ids)

    def _sync(self, requests: Sequence[tuple[str, SyncRequest]], now: float) -> Answers:
        body = self._plans.read() or self._adopt_plan(requests)
        plan = Plan.decode(body) if body else None
        uploads = [Upload.check(device, request, plan) for device, request in requests]
        answers: Answers = []
        welcome = []
        with self._database.writing() as transaction:
            # Asked under the lock, so that nothing slips in after `revoke --withdraw` has looked.
            revoked = self._revoked(transaction, requests)
            identity = transaction.identity
            ids = _continue_fleet(transaction, [one for one in requests if one[0] not in revoked])
            for upload in uploads:
                device, request = upload.device, upload.request
                if device in revoked:
                    answers.append((device, Refusal(request.id, _REVOKED)))
                elif request.fleet and request.fleet not in ids:
                    answers.append((device, Refusal(request.id, _FOREIGN)))
                elif plan and request.space and request.space.id not in plan.spaces:
                    reason = f"The fleet works in space {plan.active.id}, not {request.space.id}."
                    answers.append((device, Refusal(request.id, reason, plan=body)))
                else:
                    welcome.append(upload)
            postpone = partial(self._downloads.next_in_s, now)
            exchange = Exchange(transaction, body, self._quota_bytes, self._chance, postpone)
            replies = exchange.serve(welcome, time.time())
        if identity != transaction.identity:
            self._database.keep_identity()
        if self._fault:
            self._fault = None
            log.info("The storage works again.")
        return answers + self._complete(welcome, replies, plan)

    def _adopt_plan(self, requests: Sequence[tuple[str, SyncRequest]]) -> bytes | None:
        with self._database.reading() as transaction:
            revoked, ids = self._revoked(transaction, requests), transaction.identity.ids
        for device, request in requests:
            stranger = request.fleet and request.fleet not in ids and not request.receipt
            if request.space and device not in revoked and not stranger:
                self._plans.adopt(replace(request.space, copies=()))
                share_plan(self._plans, self._access, self._database)
                log.info("%s is the first device, and works in space %s.", device, request.space.id)
                break
        return self._plans.read()

    def _revoked(
        self, transaction: Transaction, requests: Sequence[tuple[str, Request]]
    ) -> set[str]:
        return revoked_among({device for device, _ in requests}, self._access, transaction)

    def _complete(
        self, uploads: Sequence[Upload], replies: Sequence[SyncReply], plan: Plan | None
    ) -> Answers:
        """After the commit: log what is amiss, and name the files in each download's last page."""
        answers: Answers = []
        spaces = plan.spaces.values() if plan and any(reply.hash for reply in replies) else ()
        metrics = self._metrics.current(spaces) if spaces else {}
        results = self._results.current() if spaces else {}
        for upload, reply in zip(uploads, replies, strict=True):
            if refusals := set(filter(None, upload.verdicts)):
                log.warning("Refused items from %s. %s", upload.device, min(refusals))
            if reply.twin:
                log.warning("Two devices use the name %s.", upload.device)
            if (space := upload.request.space) and reply.hash:
                reply = replace(reply, metric=metrics.get(space.id), results=results)
            answers.append((upload.device, reply))
        return answers

    def _fetch(self, request: FetchRequest) -> Reply:
        chunks = (read(request.sha256, request.offset) for read in self._sources)
        if not (data := next((one for one in chunks if one is not None), None)):
            return Refusal(
                request.id,
                f"It has no such part of a file {request.sha256.hex()}. If that is an encoder, "
                "`broker-server rollout status` says whether it is damaged.",
            )
        return Chunk(request.id, data[: request.limit])

    def _read_published(self, sha256: bytes, offset: int) -> bytes | None:
        content = self._metrics.content(sha256) or self._results.content(sha256)
        return content and content[offset : offset + CHUNK_BYTES]


def _continue_fleet(
    transaction: Transaction, requests: Sequence[tuple[str, SyncRequest]]
) -> set[bytes]:
    """Gives the ids of the fleets that belong here.

    A device with a receipt has synced at this address before. If the server is blank all the
    same, or has told its id to nobody, it has lost its key, and goes on as that device's fleet.
    """
    identity = transaction.identity
    ids = identity.ids
    for device, request in requests:
        if request.fleet and request.receipt and request.fleet not in ids:
            if not identity.forebears and (transaction.is_blank() or not transaction.has_told_id()):
                log.warning("This server lacks the key of %s's fleet, and continues that.", device)
                transaction.save_identity(identity.continuing(request.fleet))
                return transaction.identity.ids
            break
    return ids


def _teaches(request: Request) -> bool:
    return isinstance(request, SyncRequest) and bool(request.items)
