"""What a device would lose by crossing to another space. Call these inside a transaction.

Nothing is ever deleted for a crossing: vectors, contributions and spares stay in their own space.
"""

from collections import Counter
from typing import NamedTuple

from edge_sdk.home import sparing
from edge_sdk.home.knowledge import Knowledge
from edge_sdk.protocol.merging.inventory import Inventory, Lot, by_name, lots_of
from edge_sdk.protocol.outlook import Loss, Outlook
from edge_sdk.protocol.plan import Plan
from edge_sdk.store import Store

# With less than this left under the cap, the next lesson may lose some of its pictures.
_ROOM_FOR_A_LESSON = 10**6


class Losses(NamedTuple):
    """Examples by the name of their class or variant."""

    taught: Counter[str]
    """Taught here, and without pictures."""
    received: Counter[str]
    """From a pack, or from a fleet that will not bring them again."""
    unshared: Counter[str]
    """Of both kinds, those that no server has acknowledged."""

    @property
    def all(self) -> Counter[str]:
        return self.taught + self.received


def losses(store: Store, source: str, target: str, *, alone: bool = False) -> Losses:
    """What the target lacks, and re-embedding will not bring.

    A fleet answers for its merged set, so that counts only for a device that stands `alone`.
    """
    prospects = store.contributions.prospects(source, target)
    spares = _spared(store, source)
    merged = _merged(store, source) if alone else []
    lagging = [one for one in prospects if one.here > one.there]
    if not (lagging or spares or merged):
        return Losses(Counter(), Counter(), Counter())
    coming = [Lot(one.key, one.batch, one.there) for one in prospects]
    there = Inventory.of(coming, _merged(store, target), _spared(store, target))
    own = {one.batch for one in lagging if one.taught}
    acknowledged = {one.batch for one in lagging if one.acknowledged}
    held = Inventory.of([Lot(one.key, one.batch, one.here) for one in lagging], merged, spares)
    taught = Inventory({batch: held.listed.pop(batch) for batch in own})
    # Only a roster can show that another device has brought the examples that were taught here.
    lost = taught.beyond(Inventory(there.listed)), held.beyond(there)
    unshared = (lot for lots in lost for lot in lots if lot.batch not in acknowledged)
    return Losses(by_name(lost[0]), by_name(lost[1]), by_name(unshared))


def may_follow(store: Store, target: str) -> bool:
    """Whether to take up the fleet's space, whose merged set has just been downloaded.

    If not, the device answers with what it knew, and that is brought in line with the edits.
    """
    state = store.state.get()
    if not (state.space and _holding_back(store, state.space, target)):
        return True
    news = store.edits.unsettled(store.spaces.get(state.space).settled)
    sparing.outdate_merged(store, sparing.concerned(store, news), [state.space])
    return False


def outlook(store: Store) -> Outlook:
    state, encoders = store.state.get(), store.spaces.encoders()
    settings = store.settings.get()
    room = settings.picture_cap_mb * 10**6 - state.picture_bytes
    pictureless = not settings.keep_pictures or room < _ROOM_FOR_A_LESSON
    if state.space is None:
        return Outlook(pictureless=pictureless)
    plan = Plan.decode(state.plan) if state.plan else None
    target = plan and plan.after(state.space)
    lacks = [space for space in plan.spaces if not encoders[space]] if plan else []
    staying = None
    if state.next_space and (at_risk := _holding_back(store, state.space, state.next_space)):
        staying, unshared = state.space, Counter[str]()
    elif target:
        # Whether another teacher brings what was handed on is for the server to see.
        lost = losses(store, state.space, target.id)
        at_risk, unshared = lost.taught | lost.unshared, lost.unshared
    else:
        at_risk = unshared = by_name(_spared(store, state.space))
    return Outlook(
        tuple(lacks) if encoders[state.space] else (),  # Without any encoder, it needs none.
        pictureless,
        staying,
        Loss.of(at_risk),
        Loss.of(unshared),
        Loss.of(_left_behind(store, state.space, plan) if len(encoders) > 1 else {}),
        store.examples.total(),
    )


def _holding_back(store: Store, source: str, target: str) -> Counter[str]:
    """What following the fleet would lose, unless the operator has accepted that."""
    plan = store.state.get().plan
    waived = plan and source in Plan.decode(plan).forsaken
    return Counter() if waived else losses(store, source, target).all


def _left_behind(store: Store, space: str, plan: Plan | None) -> Counter[str]:
    left = Counter(store.examples.counts_without(space))
    if plan and plan.previous and space == plan.active.id:
        left += losses(store, plan.previous.id, space).received
    return left


def _merged(store: Store, space: str) -> list[Lot]:
    labels = {one.label for one in store.prototypes.all(space, "merged")}
    spares = sparing.of_merged(store, space, labels) if labels else []
    return [lot for one in spares for lot in lots_of(one.prototype.key, one.count, one.roster)]


def _spared(store: Store, space: str) -> list[Lot]:
    """The batches that spares add to, in full; or else as many examples as they surely add."""
    if space not in store.spares.spaces():
        return []
    labels = store.edits.renames().kin(spare.label for spare in store.spares.of(space))
    listed, unlisted = [], list[Lot]()
    for spare, rest in Knowledge.read(store, space, labels).remainders:
        if roster := spare.roster:
            listed.append(lots_of(rest.key, 0, {batch: roster[batch] for batch in rest.roster}))
        else:
            unlisted += lots_of(rest.key, rest.count, {})
    return [lot for lot in Inventory.of(*listed, unlisted).lots if lot.examples]
