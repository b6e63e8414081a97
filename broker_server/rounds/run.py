"""A run's state, as it is stored. Times are the server's wall clock, which workers share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from broker_server.rounds.hiding import HIDING_QUORUM
from edge_sdk.protocol import (
    MAX_ROUNDS,
    RUN_ID_BYTES,
    Fields,
    FileRef,
    Recipe,
    RunState,
    Task,
    Update,
    between,
    convert,
    encode,
    plain,
)

MAX_SAMPLE = 1000
MAX_DEADLINE_S = 30 * 86_400.0
_VERSION = 2
_MAX_RUN_BYTES = 2**28
_END_OF_TIME = 1e12


@dataclass(frozen=True, kw_only=True)
class Rules:
    rounds: Annotated[int, between(1, MAX_ROUNDS)] = 20
    quorum: Annotated[int, between(1, MAX_SAMPLE)] = HIDING_QUORUM
    """The fewest updates that make a round."""
    sample: Annotated[int, between(1, MAX_SAMPLE)] = 10
    """The most participants that are invited at once."""
    deadline_s: Annotated[float, between(0, MAX_DEADLINE_S)] = 600.0


@dataclass(frozen=True)
class Received:
    update: Update
    layout: bytes
    """Equal for updates that can be averaged."""


@dataclass(frozen=True)
class Round:
    opened_at: float
    deadline_at: float
    """Moves on whenever more are invited. After the first, a quorum ends the round at once."""
    invited: tuple[str, ...]
    received: Mapping[str, Received] = field(default_factory=dict)
    refused: Mapping[str, str] = field(default_factory=dict)
    """With the reason."""
    tasks: Mapping[str, bytes] = field(default_factory=dict)
    """Each invited participant's own, as it is sent."""

    def labels_of(self, name: str) -> tuple[str, ...]:
        return Task.decode(self.tasks[name]).labels

    @property
    def awaited(self) -> list[str]:
        return [
            name for name in self.invited if not (name in self.received or name in self.refused)
        ]

    @property
    def agreeing(self) -> dict[str, Update]:
        """The largest group of updates with one layout. Only in round 1 can there be others."""
        groups: dict[bytes, dict[str, Update]] = {}
        for name, one in sorted(self.received.items()):
            groups.setdefault(one.layout, {})[name] = one.update
        return max(groups.values(), key=len, default={})

    def fields(self) -> dict[str, object]:
        return {
            "opened_at": self.opened_at,
            "deadline_at": self.deadline_at,
            "invited": self.invited,
            "received": [
                {"name": name, "update": one.update.encode(), "layout": one.layout}
                for name, one in self.received.items()
            ],
            "refused": [{"name": name, "reason": reason} for name, reason in self.refused.items()],
            "tasks": [{"name": name, "task": task} for name, task in self.tasks.items()],
        }

    @classmethod
    def read(cls, fields: Fields) -> "Round":
        return cls(
            fields.number("opened_at", 0, _END_OF_TIME),
            fields.number("deadline_at", 0, _END_OF_TIME),
            tuple(fields.items("invited", str)),
            {
                one.get("name", str): Received(
                    Update.decode(one.get("update", bytes)), one.get("layout", bytes)
                )
                for one in fields.children("received")
            },
            {one.get("name", str): one.get("reason", str) for one in fields.children("refused")},
            {one.get("name", str): one.get("task", bytes) for one in fields.children("tasks")},
        )


@dataclass(frozen=True)
class Run:
    id: bytes
    recipe: Recipe
    rules: Rules
    weights: FileRef | None = None
    """The checkpoint, and after a round the result. This and the labels are for the operator."""
    labels: tuple[str, ...] = ()
    """Of the latest round's participants."""
    rounds_done: int = 0
    stopped: bool = False
    open: Round | None = None
    shared: FileRef | None = None
    """The weights as participants get them."""

    @property
    def state(self) -> RunState:
        if self.rounds_done >= self.rules.rounds:
            return "finished"
        return "stopped" if self.stopped else "running"

    def task(self, labels: tuple[str, ...]) -> bytes:
        """The next round's, for a participant with these labels."""
        return Task(self.id, self.rounds_done + 1, self.recipe, labels, self.shared).encode()

    def encode(self) -> bytes:
        return encode(
            v=_VERSION,
            id=self.id,
            recipe=plain(self.recipe),
            rules=plain(self.rules),
            weights=self.weights and self.weights.fields(),
            labels=self.labels,
            rounds_done=self.rounds_done,
            stopped=self.stopped,
            open=self.open and self.open.fields(),
            shared=self.shared and self.shared.fields(),
        )

    @classmethod
    def decode(cls, body: bytes) -> "Run":
        fields = Fields.unpack(body, "run", limit=_MAX_RUN_BYTES)
        version = fields.integer("v", 1, _VERSION)
        run = cls(
            fields.token("id", RUN_ID_BYTES),
            convert(fields.child("recipe"), Recipe),
            convert(fields.child("rules"), Rules),
            FileRef.read(fields.child("weights")) if "weights" in fields else None,
            tuple(fields.items("labels", str)),
            fields.integer("rounds_done"),
            fields.get("stopped", bool),
            Round.read(fields.child("open")) if "open" in fields else None,
            FileRef.read(fields.child("shared")) if "shared" in fields else None,
        )
        return _from_version_1(run) if version == 1 else run


def _from_version_1(run: Run) -> Run:
    """That version gave everybody one task, and had a default quorum of 2.

    An open round's participants keep their task, so that their work is not lost. Only round 1
    starts again, since its layouts do not compare with ours. The quorum rises if an average has
    yet to go out to participants.
    """
    rules, round_ = run.rules, run.open if run.rounds_done else None
    if round_:
        task = replace(run, shared=run.weights).task(run.labels)
        received = {name: Received(one.update, b"") for name, one in round_.received.items()}
        round_ = replace(round_, received=received, tasks=dict.fromkeys(round_.invited, task))
    if run.state == "running" and rules.quorum == 2 and run.rounds_done + 1 < rules.rounds:
        rules = replace(rules, quorum=HIDING_QUORUM, sample=max(rules.sample, HIDING_QUORUM))
    return replace(run, rules=rules, open=round_)


@dataclass(frozen=True)
class Record:
    """What a finished round leaves. Loss and accuracy are means, weighted by example count."""

    round: int
    participants: list[str]
    missed: list[str]
    refused: dict[str, str]
    examples: int
    loss: float
    accuracy: float
    bytes_down: int
    """The size of the round's weights, for each participant that was invited."""
    bytes_up: int
    """Of the updates that passed the checks."""
    seconds: float

    @classmethod
    def of(cls, run: Run, ended: Round, now: float) -> "Record":
        updates = ended.agreeing
        examples = sum(one.examples for one in updates.values())
        odd = sorted(ended.received.keys() - updates.keys())
        return cls(
            run.rounds_done + 1,
            list(updates),
            ended.awaited,
            {**ended.refused, **dict.fromkeys(odd, "Its tensors are unlike the others'.")},
            examples,
            sum(one.loss * one.examples for one in updates.values()) / examples,
            sum(one.accuracy * one.examples for one in updates.values()) / examples,
            run.shared.size * len(ended.invited) if run.shared else 0,
            sum(one.update.file.size for one in ended.received.values()),
            round(now - ended.opened_at, 3),
        )
