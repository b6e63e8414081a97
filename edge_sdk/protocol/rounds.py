"""What participants and the server tell each other about federated training.

docs/internals/federated-protocol.md describes each field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.recipe import Recipe, Share
from edge_sdk.protocol.schema import Digest, between, convert, plain, sized
from edge_sdk.protocol.wire import Fields, encode

RUN_ID_BYTES = 8
MAX_ROUNDS = 100_000
MAX_EXAMPLES = 10**9
MAX_LABEL_BYTES = 40_000
"""For a list of labels, which has to fit one message."""
MAX_ARCHITECTURES = 16

RunState = Literal["none", "running", "finished", "stopped"]
_RunId = Annotated[bytes, sized(RUN_ID_BYTES)]
_Rounds = Annotated[int, between(0, MAX_ROUNDS)]
_Examples = Annotated[int, between(1, MAX_EXAMPLES)]


def labels_fit(labels: Sequence[str]) -> bool:
    return len(encode(labels=labels)) <= MAX_LABEL_BYTES


def _check_labels(labels: Sequence[str], fields: Fields) -> None:
    if len(set(labels)) < max(2, len(labels)) or not labels_fit(labels):
        raise fields.wrong("labels", "holds too few labels, too many, or one twice")
    for label in labels:
        Fields({"labels": label}, fields.what).label("labels")


@dataclass(frozen=True)
class Offer:
    """What a participant can train, and on which classes."""

    architectures: Annotated[tuple[str, ...], Meta(max_length=MAX_ARCHITECTURES)]
    labels: tuple[str, ...]
    examples: _Examples

    def encode(self) -> bytes:
        return encode(**plain(self))

    @classmethod
    def decode(cls, body: bytes) -> "Offer":
        offer = convert(fields := Fields.decode(body, "offer"), cls)
        _check_labels(offer.labels, fields)
        return offer


@dataclass(frozen=True)
class Task:
    """One participant's work in a round. It tells nothing about who else takes part."""

    run: _RunId
    round: Annotated[int, between(1, MAX_ROUNDS)]
    recipe: Recipe
    labels: tuple[str, ...]
    """Those that the participant offered, in the order of its classifier's rows."""
    weights: FileRef | None = None
    """The last round's average; in round 1, the operator's checkpoint, if there is one."""

    def encode(self) -> bytes:
        return encode(**plain(self))

    @classmethod
    def decode(cls, body: bytes) -> "Task":
        task = convert(fields := Fields.decode(body, "task"), cls)
        _check_labels(task.labels, fields)
        if task.weights:
            task.weights.check()
        return task


@dataclass(frozen=True)
class Standing:
    """Where the run stands, as one participant is told."""

    state: RunState = "none"
    run: _RunId | None = None
    rounds_done: _Rounds = 0
    rounds: _Rounds = 0
    task_hash: Digest | None = None
    """Present while the server waits for this participant's update."""
    note: str | None = None
    """Why it cannot take part, or why its update was refused."""

    @property
    def over(self) -> bool:
        return self.state in ("finished", "stopped")

    def encode(self) -> bytes:
        return encode(**plain(self))

    @classmethod
    def decode(cls, body: bytes) -> "Standing":
        return convert(Fields.decode(body, "standing"), cls)


@dataclass(frozen=True)
class Update:
    """Describes the weights that a participant has trained."""

    task_hash: Digest
    file: FileRef
    examples: _Examples
    loss: Annotated[float, between(0, 1e30)]
    accuracy: Share
    """This and the loss are those met while training, in the last epoch."""

    def encode(self) -> bytes:
        return encode(**plain(self))

    @classmethod
    def decode(cls, body: bytes) -> "Update":
        update = convert(Fields.decode(body, "update"), cls)
        update.file.check()
        return update
