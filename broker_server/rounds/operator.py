"""What the operator does with a run. All of it works while the server runs, or while it is down."""

import secrets
import shutil
import time
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

from broker_server.home import ServerHome
from broker_server.rounds.coordinator import Coordinator
from broker_server.rounds.run import Record, Rules, Run
from broker_server.rounds.shelf import Shelf
from broker_server.rounds.weights import read_layout
from edge_sdk import FormatError, InputError
from edge_sdk.base import replacing, require_regular
from edge_sdk.protocol import (
    BUILT_IN,
    CONVOLUTIONAL,
    MAX_FILE_BYTES,
    RUN_ID_BYTES,
    Recipe,
    RunState,
)


@dataclass(frozen=True)
class Participant:
    name: str
    classes: int
    examples: int


@dataclass(frozen=True)
class Report:
    state: RunState
    participants: list[Participant]
    """Those heard from in the last minute."""
    recipe: Recipe | None = None
    rules: Rules | None = None
    rounds_done: int = 0
    labels: tuple[str, ...] = ()
    deadline: datetime | None = None
    """This and the next three are about the open round."""
    received: list[str] = field(default_factory=list)
    awaited: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    history: list[Record] = field(default_factory=list)


def start_run(home: ServerHome, recipe: Recipe, rules: Rules, checkpoint: Path | None) -> Run:
    """This replaces the last run and its result. Raises `InputError` if that is still going."""
    run = _checked(Run(secrets.token_bytes(RUN_ID_BYTES), recipe, rules))
    if checkpoint:
        _check_checkpoint(checkpoint)
    shelf = Shelf(home)
    with shelf.lock():
        if (last := shelf.run()) and last.state == "running":
            raise InputError("A run is under way. Wait for it, or `broker-server rounds stop` it.")
        if checkpoint:
            run = shelf.share(replace(run, weights=shelf.keep_weights(checkpoint.read_bytes())))
        shelf.commit(run)
    return run


def stop_run(home: ServerHome) -> Run:
    """Drop the open round, and keep the result of the last finished one."""
    shelf = Shelf(home)
    with shelf.lock():
        run = shelf.run()
        if run is None:
            raise InputError("No run has been started.")
        shelf.commit(run := replace(run, stopped=True, open=None))
    return run


def current_run(home: ServerHome) -> Run | None:
    """Cheap enough to ask often, since it reads no history."""
    coordinator = Coordinator.of(home)
    with coordinator.shelf.lock():
        return coordinator.advance(time.time())


def describe_run(home: ServerHome) -> Report:
    coordinator, now = Coordinator.of(home), time.time()
    with coordinator.shelf.lock():
        run = coordinator.advance(now)  # In case no participant is left to ask.
        present = [
            Participant(name, len(offer.labels), offer.examples)
            for name, offer in coordinator.present(now).items()
        ]
    if run is None:
        return Report("none", present)
    history = coordinator.shelf.history(run)  # It may be long, and workers wait for the lock.
    report = Report(
        run.state, present, run.recipe, run.rules, run.rounds_done, run.labels, history=history
    )
    if run.open is None:
        return report
    return replace(
        report,
        deadline=datetime.fromtimestamp(run.open.deadline_at, timezone.utc),
        received=sorted(run.open.received),
        awaited=run.open.awaited,
        refused=dict(run.open.refused),
    )


def write_result(home: ServerHome, output: Path) -> Run:
    """Copy out the global weights of the last finished round."""
    coordinator = Coordinator.of(home)
    with coordinator.shelf.lock():
        run = coordinator.advance(time.time())
        weights = coordinator.shelf.weights_of(run) if run and run.rounds_done else None
        if run is None or weights is None:
            raise InputError("No round has finished. See `broker-server rounds status`.")
        with replacing(output, private=False) as scratch:
            shutil.copyfile(weights, scratch)
    return run


def _checked(run: Run) -> Run:
    recipe, rules = run.recipe, run.rules
    if rules.quorum > rules.sample:
        raise InputError(
            f"A sample of {rules.sample} cannot make a quorum of {rules.quorum}. "
            "Raise --sample, or lower --quorum."
        )
    if recipe.strategy != "fedavg" and recipe.architecture not in CONVOLUTIONAL:
        raise InputError(f"Fusion needs one of {', '.join(CONVOLUTIONAL)}. Use fedavg for others.")
    if recipe.architecture not in (*BUILT_IN, "dinov2-small") and ":" not in recipe.architecture:
        raise InputError(
            f"The architecture {recipe.architecture!r} is unknown. Use one of "
            f"{', '.join(BUILT_IN)}, or what participants give to `exporter federate --backbone`."
        )
    try:
        return Run.decode(run.encode())
    except FormatError as error:
        raise InputError(str(error)) from error


def _check_checkpoint(checkpoint: Path) -> None:
    try:
        require_regular(checkpoint)
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {checkpoint}: {error.strerror}.") from error
    if checkpoint.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{checkpoint} is over the limit of {MAX_FILE_BYTES:,} bytes.")
    try:
        read_layout(checkpoint)
    except FormatError as error:
        raise InputError(
            f"Cannot start from {checkpoint}. {error} Only safetensors travel, since other "
            "checkpoints can hold code. `exporter train` writes them, and so does "
            "safetensors.torch.save_file(model.state_dict(), FILE)."
        ) from error
