"""Serves participants. Their requests drive the run, so any worker may take any of them."""

import logging
import shutil
from dataclasses import replace

from filelock import Timeout

from broker_server.access import Access
from broker_server.home import ServerHome
from broker_server.rounds import schedule
from broker_server.rounds.run import Received, Record, Round, Run
from broker_server.rounds.shelf import Shelf
from broker_server.rounds.weights import Trained, average_files, check_update
from edge_sdk import FormatError
from edge_sdk.base import sha256_of
from edge_sdk.protocol import (
    FileDownload,
    Offer,
    PutRequest,
    Refusal,
    Reply,
    RoundReply,
    RoundRequest,
    Standing,
    Stored,
    Update,
    digest,
    shorten,
)

_RETRY_AFTER_FAULT_S = 5.0
# While one worker averages, the others must go on syncing classes instead of waiting for it.
_LOCK_WAIT_S = 0.5
_RETRY_AFTER_BUSY_S = 1.0

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, shelf: Shelf, access: Access) -> None:
        self.shelf = shelf
        self._access = access

    @classmethod
    def of(cls, home: ServerHome) -> "Coordinator":
        return cls(Shelf(home), Access(home.access))

    def serve(
        self, name: str, request: RoundRequest | PutRequest, *, quota_bytes: int, now: float
    ) -> Reply:
        """`now` is the wall clock's."""
        try:
            with self.shelf.lock(timeout_s=_LOCK_WAIT_S):
                if isinstance(request, PutRequest):
                    return self._put(name, request, quota_bytes, now)
                return self._tell(name, request, now)
        except Timeout:
            return Refusal(request.id, "It is busy with the run's weights.", _RETRY_AFTER_BUSY_S)
        except FormatError as error:
            return Refusal(request.id, str(error))
        except OSError as error:  # Caught here, so that the syncs served beside it go through.
            log.error("Rounds are held up. %s", error)
            return Refusal(request.id, f"Its storage fails. {error}", _RETRY_AFTER_FAULT_S)

    def advance(self, now: float) -> Run | None:
        """End the round and open the next, as far as the rules allow. Hold the shelf's lock."""
        before = run = self.shelf.run()
        if run and run.open and schedule.can_end(run, now):
            run = replace(run, open=self._still_valid(run.open))
        if run and run.open and schedule.can_end(run, now):
            run = self._end_round(run, run.open, now)
        if run and schedule.needs_participants(run, now):
            run = schedule.invite(self.shelf.share(run), self.present(now), now)
        if run and run != before:
            self.shelf.commit(run)
        return run

    def present(self, now: float) -> dict[str, Offer]:
        offers = self.shelf.present(now)
        return {name: offer for name, offer in offers.items() if not self._access.is_revoked(name)}

    def _tell(self, name: str, request: RoundRequest, now: float) -> RoundReply:
        offer = self._hear(name, request, now)
        run = self.shelf.run()
        if run and run.open and request.trouble and _awaits(run, name, request.task_hash):
            self._refuse(run, run.open, name, request.trouble)
        run = self.advance(now)
        if run is None:
            return RoundReply(request.id, Standing().encode(), introduce=offer is None)
        task = run.open.tasks[name] if run.open and name in run.open.awaited else None
        note = run.open.refused.get(name) if run.open else None
        if offer and run.state == "running":
            note = note or schedule.obstacle(run, offer)
        task_hash = digest(task) if task else None
        standing = Standing(run.state, run.id, run.rounds_done, run.rules.rounds, task_hash, note)
        news = None if task_hash == request.task_hash else task
        return RoundReply(request.id, standing.encode(), news, introduce=offer is None)

    def _hear(self, name: str, request: RoundRequest, now: float) -> Offer | None:
        """Note that a participant is present; None if it has yet to say what it offers."""
        body = request.offer or self.shelf.offer_of(name)
        if body is None or digest(body) != request.offer_hash:
            return None
        offer = Offer.decode(body)
        if request.offer:
            self.shelf.keep_offer(name, body)
        self.shelf.mark_present(name, now)
        return offer

    def _put(self, name: str, request: PutRequest, quota_bytes: int, now: float) -> Reply:
        update, run = Update.decode(request.update), self.shelf.run()
        received = run.open.received.get(name) if run and run.open else None
        if received and received.update == update:
            return Stored(request.id, update.file.size)
        if not (run and run.open and _awaits(run, name, update.task_hash)):
            return Refusal(request.id, "No open round waits for this update.")
        if update.file.size > quota_bytes:
            reason = f"It has {update.file.size:,} bytes, and a device's quota is {quota_bytes:,}."
            return Refusal(request.id, self._refuse(run, run.open, name, reason))

        path = self.shelf.update_file(run.open, name, update.file)
        upload = FileDownload(update.file, path)
        if upload.offset == 0 and path.parent.exists():  # One file a participant, at any time.
            shutil.rmtree(path.parent)
        if request.offset == upload.offset:
            upload.add(request.data[: update.file.size - upload.offset])
        if upload.offset < update.file.size:
            return Stored(request.id, upload.offset)
        if not _arrived_whole(upload):
            return Refusal(request.id, self._refuse(run, run.open, name, "It arrived damaged."))
        try:
            rows = len(run.open.labels_of(name))
            layout = check_update(path, rows, run, self.shelf.weights_of(run))
        except FormatError as error:
            path.unlink()
            return Refusal(request.id, self._refuse(run, run.open, name, str(error)))
        received_now = {**run.open.received, name: Received(update, layout)}
        self.shelf.commit(replace(run, open=replace(run.open, received=received_now)))
        self.advance(now)
        return Stored(request.id, update.file.size)

    def _refuse(self, run: Run, round_: Round, name: str, reason: str) -> str:
        reason = shorten(reason) or ""
        log.warning("Round %d goes without %s. %s", run.rounds_done + 1, name, reason)
        refused = {**round_.refused, name: reason}
        self.shelf.commit(replace(run, open=replace(round_, refused=refused)))
        return reason

    def _still_valid(self, round_: Round) -> Round:
        """Drop updates of devices revoked since. One that the disk lost is awaited again."""
        revoked = set(filter(self._access.is_revoked, round_.received))
        received = {}
        for name, one in round_.received.items():
            path = self.shelf.update_file(round_, name, one.update.file)
            if name not in revoked and path.exists() and sha256_of(path) == path.stem:
                received[name] = one
        refused = {**round_.refused, **dict.fromkeys(revoked, "It has been revoked.")}
        return replace(round_, received=received, refused=refused)

    def _end_round(self, run: Run, round_: Round, now: float) -> Run:
        updates = [
            Trained(
                self.shelf.update_file(round_, name, one.file), one.examples, round_.labels_of(name)
            )
            for name, one in round_.agreeing.items()
        ]
        weights = self.shelf.keep_weights(average_files(updates, run, self.shelf.weights_of(run)))
        record = Record.of(run, round_, now)
        self.shelf.keep_record(record)
        for name in record.missed:  # No round waits for it again until it is heard from.
            self.shelf.mark_absent(name)
        log.info("Round %d of %d: loss %.3f.", record.round, run.rules.rounds, record.loss)
        return replace(run, weights=weights, shared=None, rounds_done=record.round, open=None)


def _arrived_whole(upload: FileDownload) -> bool:
    try:
        upload.finish()
    except FormatError:
        return False
    return True


def _awaits(run: Run, name: str, task_hash: bytes | None) -> bool:
    if run.open is None or name not in run.open.awaited:
        return False
    return task_hash == digest(run.open.tasks[name])
