"""Giving a server something to show."""

import time
from dataclasses import replace

from broker_server.plan.plans import Plans
from broker_server.rounds.run import Record, Round, Rules, Run
from broker_server.rounds.shelf import Shelf
from edge_sdk.protocol.plan import Plan, Space
from edge_sdk.protocol.recipe import Recipe
from edge_sdk.protocol.rounds import RUN_ID_BYTES
from tests.broker_server.requests import SPACE, ask, seal, sync, unit_vectors

NEXT = Space("bbbb", 8, normalised=True)


def lesson(label, examples=3, *, seed=0, variant="", space=SPACE):
    sealed = seal(label, unit_vectors(examples, seed, space), space)
    return replace(sealed, batch=replace(sealed.batch, variant=variant))


def send(worker, device, *lessons, **fields):
    reply = ask(worker, sync(*lessons, **fields), device, time.monotonic())
    assert not any(reply.verdicts)


def stage(home):
    Plans(home)._change(lambda _: Plan(SPACE, NEXT))


def train(home, done, *, rounds=10, reason="It arrived damaged."):
    """A run whose loss after round n is 1 / n, and whose open round waits for till-1."""
    shelf = Shelf(home)
    for n in range(1, done + 1):
        shelf.keep_record(
            Record(n, ["till-1"], ["till-2"], {"till-3": reason}, 40, 1 / n, 1 - 1 / n, 70, 30, 2.0)
        )
    waiting = Round(time.time(), time.time() + 600, ("till-1",))
    recipe, rules = Recipe(architecture="conv4"), Rules(rounds=rounds)
    shelf.commit(Run(bytes(RUN_ID_BYTES), recipe, rules, rounds_done=done, open=waiting))
