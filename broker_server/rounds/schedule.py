"""When a round opens and ends, and who is invited. Pure rules: no file and no clock."""

import random
from collections.abc import Mapping
from dataclasses import replace

from broker_server.rounds.run import Round, Run
from edge_sdk.protocol.rounds import Offer, labels_fit


def obstacle(run: Run, offer: Offer) -> str | None:
    """Why a participant cannot be invited."""
    if run.recipe.architecture not in offer.architectures:
        return f"The run trains {run.recipe.architecture}, which this participant was not given."
    if not labels_fit(_extended(run.labels, offer)):
        return "The run's list of labels has no room for this participant's."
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

    New labels change the task, so those who have answered the old one must train again.
    At the deadline, those who were refused get another chance.
    """
    invited = run.open.invited if run.open else ()
    candidates = sorted(present.keys() - set(invited))
    random.Random(f"{run.recipe.seed} {run.rounds_done} {len(invited)}").shuffle(candidates)
    grown, chosen = run, list[str]()
    for name in candidates:
        if len(chosen) < run.rules.sample and not obstacle(grown, present[name]):
            grown = replace(grown, labels=_extended(grown.labels, present[name]))
            chosen.append(name)
    forgiving = bool(run.open and run.open.refused and now >= run.open.deadline_at)
    if len(chosen) < (1 if run.open else run.rules.quorum) and not forgiving:
        return run
    labels = (*run.labels, *sorted(grown.labels[len(run.labels) :]))
    opened_at = run.open.opened_at if run.open else now
    round_ = Round(opened_at, now + run.rules.deadline_s, (*invited, *sorted(chosen)))
    if run.open and labels == run.labels:
        refused = {} if forgiving else run.open.refused
        round_ = replace(round_, received=run.open.received, refused=refused)
    return replace(run, labels=labels, open=round_)


def _extended(labels: tuple[str, ...], offer: Offer) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*labels, *offer.labels)))
