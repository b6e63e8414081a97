"""When a round opens and ends, and who is invited. Pure rules: no file and no clock."""

import random
from collections.abc import Mapping
from dataclasses import replace

from broker_server.rounds.run import Round, Run
from edge_sdk.protocol import Offer


def obstacle(run: Run, offer: Offer) -> str | None:
    """Why a participant cannot be invited."""
    if run.recipe.architecture not in offer.architectures:
        return f"The run trains {run.recipe.architecture}, which this participant was not given."
    return None


def can_end(run: Run, now: float) -> bool:
    if run.open is None or len(run.open.agreeing) < run.rules.quorum:
        return False
    return now >= run.open.opened_at + run.rules.deadline_s or not run.open.awaited


def needs_participants(run: Run, now: float) -> bool:
    if run.open is None:
        return run.state == "running"
    hopeless = len(run.open.agreeing) + len(run.open.awaited) < run.rules.quorum
    return hopeless or now >= run.open.deadline_at


def invite(run: Run, present: Mapping[str, Offer], now: float) -> Run:
    """Open a round if a quorum is present, or add to one that is short of its quorum.

    At the deadline, those who were refused get another chance.
    """
    before = run.open or Round(now, now, ())
    able = (name for name, offer in present.items() if not obstacle(run, offer))
    candidates = sorted(set(able) - set(before.invited))
    random.Random(f"{run.recipe.seed} {run.rounds_done} {len(before.invited)}").shuffle(candidates)
    chosen = sorted(candidates[: run.rules.sample])
    forgiving = bool(before.refused and now >= before.deadline_at)
    if len(chosen) < (1 if run.open else run.rules.quorum) and not forgiving:
        return run
    forgiven = sorted(before.refused.keys() & present.keys()) if forgiving else []
    offered = {name: present[name].labels for name in (*chosen, *forgiven)}
    round_ = replace(
        before,
        deadline_at=now + run.rules.deadline_s,
        invited=(*before.invited, *chosen),
        refused={} if forgiving else before.refused,
        tasks={**before.tasks, **{name: run.task(labels) for name, labels in offered.items()}},
    )
    labels = set(run.labels if run.open else ()).union(*offered.values())
    return replace(run, labels=tuple(sorted(labels)), open=round_)
