"""The only code that says which space a home works in. Call these inside a writing transaction.

A home takes the first space that it meets. After that, it moves only when its user switches, or
when it has prepared for the fleet's space and has downloaded that space's merged set.
"""

from edge_sdk.home.spaces import crossing
from edge_sdk.protocol.plan import Plan, Space
from edge_sdk.store import Store


def meet(store: Store, space: Space) -> str:
    """An encoder, a pack or a plan has brought this space. Gives the home's own."""
    store.spaces.add(space)
    own = store.state.get().space or space.id
    store.state.set_spaces(space=own)
    store.state.touch()
    return own


def switch(store: Store, space: str) -> None:
    store.state.set_spaces(space=space, next_space=None)
    store.state.touch()


def take_plan(store: Store, body: bytes | None) -> None:
    """A new plan, or the end of having one, calls off whatever move was prepared."""
    store.state.set_spaces(plan=body, next_space=None)
    if body:
        plan = Plan.decode(body)
        for space in plan.spaces.values():
            store.spaces.add(space)
        meet(store, plan.active)


def prepare_for(store: Store, space: str) -> None:
    """The device has the space's encoder and vectors, so syncing turns to its merged set."""
    store.state.set_spaces(next_space=space)


def arrive(store: Store, space: str) -> None:
    """The merged set is here. Move, unless that would lose what the device knows."""
    if store.state.get().space != space and crossing.may_follow(store, space):
        switch(store, space)
