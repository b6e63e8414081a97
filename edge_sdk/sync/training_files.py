"""The folder in a home through which a participant and the connection's holder pass files.

They may be two processes. Each file has one writer, and is replaced in one step.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from edge_sdk.base.files import sweep_scratch, write_file
from edge_sdk.errors import SyncError
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.rounds import Offer, Standing, Update
from edge_sdk.protocol.wire import Fields, digest, encode
from edge_sdk.store.layout import Home

# The connection's holder takes the lock for an instant whenever it looks whether anybody does.
_LOCK_TIMEOUT_S = 1.0


@dataclass(frozen=True)
class Outcome:
    """How a participant's work on a task ended: with an update, or else with trouble."""

    task_hash: bytes
    update: Update | None = None
    trouble: str | None = None


class TrainingFiles:
    def __init__(self, home: Home) -> None:
        self.folder = home.path / "rounds"
        self.classifier_file = self.folder / "classifier.safetensors"
        """For the participant alone."""

    # Written by the participant

    @contextlib.contextmanager
    def taking_part(self) -> Iterator[None]:
        """Opt in. That is a lock, so it ends with its process, however that ends."""
        self.folder.mkdir(exist_ok=True)
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(self._lock(_LOCK_TIMEOUT_S))
            except Timeout:
                raise SyncError(f"Another process takes part for {self.folder.parent}.") from None
            for name in ("offer", "standing"):
                self._path(name).unlink(missing_ok=True)
            self.forget_trouble()
            sweep_scratch(self.folder)
            held.callback(self._path("offer").unlink, missing_ok=True)
            yield

    def post_offer(self, offer: Offer) -> None:
        self._write("offer", offer.encode())

    def post_outcome(self, outcome: Outcome) -> None:
        """An update's file must be at `update_file` by now."""
        update = outcome.update and outcome.update.encode()
        body = encode(task_hash=outcome.task_hash, update=update, trouble=outcome.trouble)
        self._write("outcome", body)
        self._keep_only("update", outcome.update.file if outcome.update else None)

    def forget_trouble(self) -> None:
        """Try the task again if it is set again: what was wrong may have been mended."""
        if (outcome := self.outcome()) and outcome.trouble:
            self._path("outcome").unlink()

    def offer(self) -> bytes | None:
        """None unless a participant is running."""
        if body := self._read("offer"):
            try:
                with self._lock(0):
                    return None
            except Timeout:
                pass
        return body

    def outcome(self) -> Outcome | None:
        if not (body := self._read("outcome")):
            return None
        fields = Fields.decode(body, "outcome")
        update = Update.decode(fields.get("update", bytes)) if "update" in fields else None
        if update and not self.update_file(update.file).exists():
            return None
        return Outcome(
            fields.get("task_hash", bytes), update, fields.get("trouble", str, "") or None
        )

    def update_file(self, file: FileRef) -> Path:
        return self.folder / f"update-{file.sha256.hex()}.safetensors"

    # Written by the connection's holder

    def post_standing(self, standing: Standing) -> None:
        self._write("standing", standing.encode())

    def post_task(self, task: bytes, weights: FileRef | None) -> None:
        self._write("task", task)
        self._keep_only("weights", weights)

    def standing(self) -> Standing:
        body = self._read("standing")
        return Standing.decode(body) if body else Standing()

    def task(self, task_hash: bytes | None) -> bytes | None:
        """The task of this hash, if it has arrived."""
        body = self._read("task")
        return body if body and digest(body) == task_hash else None

    def weights_file(self, file: FileRef) -> Path:
        """It exists once it is whole."""
        return self.folder / f"weights-{file.sha256.hex()}.safetensors"

    def _keep_only(self, kind: str, file: FileRef | None) -> None:
        for path in self.folder.glob(f"{kind}-*"):
            if not (file and file.sha256.hex() in path.name):
                path.unlink(missing_ok=True)

    def _lock(self, timeout_s: float) -> FileLock:
        return FileLock(self.folder / "participant.lock", timeout=timeout_s)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.msgpack"

    def _read(self, name: str) -> bytes | None:
        try:
            return self._path(name).read_bytes()
        except FileNotFoundError:
            return None

    def _write(self, name: str, body: bytes) -> None:
        if body != self._read(name):
            write_file(self._path(name), body)
