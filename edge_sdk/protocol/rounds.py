"""What participants and the server tell each other about federated training.

docs/federated-protocol.md describes each field.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.recipe import Recipe, choice
from edge_sdk.protocol.wire import Fields, encode

RUN_ID_BYTES = 8
DIGEST_BYTES = 16
"""Offers and tasks are named by their `wire.digest`."""
MAX_ROUNDS = 100_000
MAX_EXAMPLES = 10**9
MAX_LABEL_BYTES = 40_000
"""For a list of labels, which has to fit one message."""
MAX_ARCHITECTURES = 16

RunState = Literal["none", "running", "finished", "stopped"]


def labels_fit(labels: Sequence[str]) -> bool:
    return len(encode(labels=labels)) <= MAX_LABEL_BYTES


def _read_labels(fields: Fields) -> tuple[str, ...]:
    labels = fields.items("labels", str)
    if len(set(labels)) < max(2, len(labels)) or not labels_fit(labels):
        raise fields.wrong("labels", "holds too few labels, too many, or one twice")
    return tuple(Fields({"labels": label}, fields.what).label("labels") for label in labels)


@dataclass(frozen=True)
class Offer:
    """What a participant can train, and on which classes."""

    architectures: tuple[str, ...]
    labels: tuple[str, ...]
    examples: int

    def encode(self) -> bytes:
        return encode(**asdict(self))

    @classmethod
    def decode(cls, body: bytes) -> "Offer":
        fields = Fields.decode(body, "offer")
        architectures = tuple(fields.items("architectures", str))
        if len(architectures) > MAX_ARCHITECTURES:
            raise fields.wrong("architectures", f"holds over {MAX_ARCHITECTURES}")
        return cls(architectures, _read_labels(fields), fields.integer("examples", 1, MAX_EXAMPLES))


@dataclass(frozen=True)
class Task:
    """One participant's work in a round. It tells nothing about who else takes part."""

    run: bytes
    round: int
    recipe: Recipe
    labels: tuple[str, ...]
    """Those that the participant offered, in the order of its classifier's rows."""
    weights: FileRef | None
    """The last round's average; in round 1, the operator's checkpoint, if there is one."""

    def encode(self) -> bytes:
        return encode(
            run=self.run,
            round=self.round,
            recipe=self.recipe.fields(),
            labels=self.labels,
            weights=self.weights and self.weights.fields(),
        )

    @classmethod
    def decode(cls, body: bytes) -> "Task":
        fields = Fields.decode(body, "task")
        return cls(
            fields.token("run", RUN_ID_BYTES),
            fields.integer("round", 1, MAX_ROUNDS),
            Recipe.read(fields.child("recipe")),
            _read_labels(fields),
            FileRef.read(fields.child("weights")) if "weights" in fields else None,
        )


@dataclass(frozen=True)
class Standing:
    """Where the run stands, as one participant is told."""

    state: RunState = "none"
    run: bytes | None = None
    rounds_done: int = 0
    rounds: int = 0
    task_hash: bytes | None = None
    """Present while the server waits for this participant's update."""
    note: str | None = None
    """Why it cannot take part, or why its update was refused."""

    @property
    def over(self) -> bool:
        return self.state in ("finished", "stopped")

    def encode(self) -> bytes:
        return encode(**asdict(self))

    @classmethod
    def decode(cls, body: bytes) -> "Standing":
        fields = Fields.decode(body, "standing")
        return cls(
            choice(fields, "state", RunState),
            fields.token("run", RUN_ID_BYTES) if "run" in fields else None,
            fields.integer("rounds_done", high=MAX_ROUNDS),
            fields.integer("rounds", high=MAX_ROUNDS),
            fields.token("task_hash", DIGEST_BYTES) if "task_hash" in fields else None,
            fields.get("note", str, "") or None,
        )


@dataclass(frozen=True)
class Update:
    """Describes the weights that a participant has trained."""

    task_hash: bytes
    file: FileRef
    examples: int
    loss: float
    accuracy: float
    """From 0 to 1. This and the loss are those met while training, in the last epoch."""

    def encode(self) -> bytes:
        return encode(**asdict(self))

    @classmethod
    def decode(cls, body: bytes) -> "Update":
        fields = Fields.decode(body, "update")
        return cls(
            fields.token("task_hash", DIGEST_BYTES),
            FileRef.read(fields.child("file")),
            fields.integer("examples", 1, MAX_EXAMPLES),
            fields.number("loss", 0, 1e30),
            fields.number("accuracy", 0, 1),
        )
