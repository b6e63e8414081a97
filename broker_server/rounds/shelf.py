"""The files of federated training in a server's home. They are all of its state."""

import logging
import os
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock

from broker_server.home import ServerHome
from broker_server.rounds.run import Record, Round, Run
from broker_server.rounds.weights import for_participants
from edge_sdk import FormatError
from edge_sdk.base import read_record, write_file, write_record
from edge_sdk.protocol import CHUNK_BYTES, FileRef, Offer, convert, digest

PRESENT_FOR_S = 60.0
_LOCK_TIMEOUT_S = 600.0  # Averaging large weights takes minutes.

log = logging.getLogger(__name__)


class Shelf:
    """Hold `lock` for all but `read_chunk` and `history`. Writing the run commits what it names."""

    def __init__(self, home: ServerHome) -> None:
        self._home = home
        self._folder = home.path / "rounds"
        self._run = self._folder / "run.msgpack"
        self._offers = self._folder / "offers"

    def lock(self, *, timeout_s: float = _LOCK_TIMEOUT_S) -> FileLock:
        return self._home.lock("rounds", timeout_s=timeout_s)

    def run(self) -> Run | None:
        try:
            return Run.decode(self._run.read_bytes()) if self._run.exists() else None
        except FormatError as error:
            raise FormatError(
                f"{self._run} is damaged. {error}\nThe last finished round's weights are in "
                f"{self._folder / 'weights'}. Copy them out, delete that file, and give them to "
                "`broker-server rounds start --checkpoint`."
            ) from error

    def commit(self, run: Run) -> None:
        """Write the run, then delete the weights that it no longer needs."""
        write_file(self._run, run.encode())
        weights = [self.weights_file(file.sha256) for file in (run.weights, run.shared) if file]
        for path in self._folder.glob("weights/*"):
            if path not in weights:
                path.unlink()
        updates = set(map(self._updates, run.open.tasks.values())) if run.open else set()
        for path in self._folder.glob("updates/*"):
            if path not in updates:
                shutil.rmtree(path, ignore_errors=True)

    def files(self) -> list[Path]:
        """What a backup needs."""
        patterns = ("run.msgpack", "history/[!.]*", "weights/[!.]*", "updates/*/*/*.safetensors")
        return [path for pattern in patterns for path in self._folder.glob(pattern)]

    # Weights

    def weights_file(self, sha256: bytes) -> Path:
        return self._folder / "weights" / f"{sha256.hex()}.safetensors"

    def weights_of(self, run: Run) -> Path | None:
        return self.weights_file(run.weights.sha256) if run.weights else None

    def keep_weights(self, content: bytes) -> FileRef:
        file = FileRef.of(content)
        write_file(self.weights_file(file.sha256), content)
        return file

    def share(self, run: Run) -> Run:
        """Keep the run's weights as participants get them, if a round is to start from them."""
        if run.shared or run.state != "running" or not (weights := self.weights_of(run)):
            return run
        content = for_participants(weights)
        return replace(run, shared=self.keep_weights(content) if content else run.weights)

    def read_chunk(self, sha256: bytes, offset: int) -> bytes | None:
        """Only a task tells the hash of weights. A participant's update is never handed out."""
        try:
            with self.weights_file(sha256).open("rb") as file:
                file.seek(offset)
                return file.read(CHUNK_BYTES)
        except OSError:  # Every fetch looks here, and must not fail for a fault of the rounds.
            return None

    def update_file(self, round_: Round, name: str, file: FileRef) -> Path:
        return self._updates(round_.tasks[name]) / name / f"{file.sha256.hex()}.safetensors"

    def _updates(self, task: bytes) -> Path:
        return self._folder / "updates" / digest(task).hex()

    # Participants. An offer's modification time is when its sender was last heard.

    def offer_of(self, name: str) -> bytes | None:
        path = self._offer_file(name)
        return path.read_bytes() if path.exists() else None

    def keep_offer(self, name: str, body: bytes) -> None:
        write_file(self._offer_file(name), body)

    def mark_present(self, name: str, now: float) -> None:
        os.utime(self._offer_file(name), (now, now))

    def mark_absent(self, name: str) -> None:
        self._offer_file(name).unlink(missing_ok=True)

    def present(self, now: float) -> dict[str, Offer]:
        offers = {}
        for path in sorted(self._offers.glob("[!.]*.msgpack")):
            if abs(now - path.stat().st_mtime) < PRESENT_FOR_S:
                offers[path.stem] = Offer.decode(path.read_bytes())
            else:
                path.unlink()
        return offers

    def _offer_file(self, name: str) -> Path:
        return self._offers / f"{name}.msgpack"

    # History

    def keep_record(self, record: Record) -> None:
        write_record(self._record_file(record.round), **asdict(record))

    def history(self, run: Run) -> list[Record]:
        """Records past `rounds_done` are an earlier run's, and will be overwritten."""
        records = []
        for file in map(self._record_file, range(1, run.rounds_done + 1)):
            try:
                records += [convert(fields, Record)] if (fields := read_record(file)) else []
            except FormatError as error:
                log.warning("Leaving out a round. %s", error)
        return records

    def _record_file(self, round_: int) -> Path:
        return self._folder / "history" / f"{round_}.json"
