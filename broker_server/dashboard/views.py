"""The JSON behind each part of the page. It is internal, and changes with the page."""

import heapq
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from typing import Any

from broker_server.admin.lessons import Lesson
from broker_server.dashboard.atlas import Atlas, Pair
from broker_server.dashboard.fleet import MOST_LISTED, MOST_MAPPED, Fleet, Moment
from broker_server.dashboard.listing import Query
from broker_server.dashboard.roster import STATES, Member
from broker_server.database.survey import Effort, Foremost
from broker_server.rounds.run import Record, Run
from edge_sdk.protocol import Space, variant_of

Json = dict[str, Any]

_NAMES_SHOWN = 3
_MOST_VARIANTS = 100
_MOST_STRAYS = 5
_MOST_OBSTACLES = 50
_MOST_POINTS = 500
_LAST_ROUNDS = 10
# In spreads. With the default encoder, grocery classes closer than the first take each other's
# photos about one time in six, and those beyond the second hardly ever.
_RISKY_GAP, _FAR_GAP = 0.5, 1.25


def summary(fleet: Fleet, at: Moment) -> Json:
    catalogue, roster, run = fleet.catalogue(at), fleet.roster(at), fleet.run_if_readable()
    plan = at.plan
    return {
        "classes": len(catalogue.classes),
        "prototypes": catalogue.prototypes,
        "examples": catalogue.examples,
        "frames": fleet.frames(at).total(),
        "devices": {state: roster.states[state] for state in STATES},
        "seen": roster.taking_part(),
        "warnings": roster.warnings,
        "active": at.plan and _space(at.plan.active),
        "staged": plan and plan.staged and {"ready": roster.caught_up(plan)},
        "run": run and {"state": run.state, "done": run.rounds_done, "rounds": run.rules.rounds},
    }


def classes(fleet: Fleet, at: Moment, query: Query) -> Json:
    page = fleet.catalogue(at).listing.page(query)
    teachers = fleet.chief_teachers(at, [one.label for one in page.rows], _NAMES_SHOWN)
    return page.fields(
        {
            "label": one.label,
            "examples": one.examples,
            "variants": _foremost(one.variants, _NAMES_SHOWN),
            "teachers": teachers[one.label]._asdict(),
            "retired": fleet.entry(at, one.label).retired,
        }
        for one in page.rows
    )


def strays(fleet: Fleet, at: Moment) -> Json:
    found = fleet.strays(at)
    return {"first": list(map(asdict, found[:_MOST_STRAYS])), "total": len(found)}


def one_class(fleet: Fleet, at: Moment, label: str, query: Query) -> Json:
    found = fleet.catalogue(at).classes.get(label)
    if found is None:
        return {"gone": True}
    page = fleet.teachers(at, label).page(query)
    return {
        "examples": found.examples,
        "variants": _foremost(found.variants, _MOST_VARIANTS),
        **asdict(fleet.entry(at, label)),
        **page.fields(page.rows),
    }


def gone_from(atlas: Atlas, fleet: Fleet, at: Moment) -> frozenset[str]:
    """The classes that have left the table since the atlas was made."""
    return frozenset({label for label, _ in atlas.keys} - fleet.catalogue(at).classes.keys())


def near(atlas: Atlas, gone: Collection[str], label: str) -> Json:
    return {"pairs": _pairs(atlas, gone, atlas.near(label))}


def chart(atlas: Atlas, gone: Collection[str], *, behind: bool) -> Json:
    """The map, as columns, and the closest pairs."""
    rows = [row for row, (label, _) in enumerate(atlas.keys) if label not in gone]
    return {
        "rows": rows,
        "labels": [atlas.keys[row][0] for row in rows],
        "variants": [_look(atlas.keys[row][1]) for row in rows],
        "counts": [atlas.counts[row] for row in rows],
        "x": (atlas.places[rows].real * 1000).astype(int).tolist(),
        "y": (atlas.places[rows].imag * 1000).astype(int).tolist(),
        "pairs": _pairs(atlas, gone, atlas.pairs),
        "behind": behind,
        "complete": len(atlas.keys) < MOST_MAPPED,
        "learned": atlas.spread is not None,
    }


def devices(fleet: Fleet, at: Moment, query: Query, only: str) -> Json:
    filters: dict[str, Callable[[Member], bool]] = {
        **dict.fromkeys(STATES, lambda one: one.state == only),
        "warning": lambda one: bool(one.warning),
        "behind": lambda one: (
            one.takes_part and (one.warning != one.drift.alarm or not one.has_caught_up(at.plan))
        ),
    }
    page = fleet.roster(at).listing.page(query, filters.get(only))
    efforts = fleet.efforts(at, [one.contact.name for one in page.rows])
    return page.fields(_device(at, one, efforts[one.contact.name]) for one in page.rows)


def one_device(fleet: Fleet, at: Moment, name: str, query: Query) -> Json:
    found = fleet.roster(at).members.get(name)
    if found is None:
        return {"gone": True}
    taught = fleet.taught(at, name)
    page, effort = taught.page(query), Effort(len(taught.rows), sum(n for _, n in taught.rows))
    return {
        **_device(at, found, effort),
        "frames": fleet.frames(at)[name],
        "answers": found.drift.answers or None,
        **page.fields(page.rows),
    }


def lessons(fleet: Fleet, at: Moment, query: Query, only: str) -> Json:
    filters: dict[str, Callable[[Lesson], bool]] = {
        "waiting": lambda one: one.waiting,
        "suspended": lambda one: one.state == "suspended" and not one.waiting,
    }
    listing = fleet.lessons(at)
    page = listing.page(query, filters.get(only))
    rows = (
        {**vars(one), "taught_at": one.taught_at and one.taught_at.timestamp()} for one in page.rows
    )
    counts = {name: sum(map(keeps, listing.rows)) for name, keeps in filters.items()}
    return {**page.fields(rows), "counts": counts, "most": MOST_LISTED}


def actions(fleet: Fleet, at: Moment, query: Query) -> Json:
    page = fleet.actions(at).page(query)
    return page.fields(
        {"at": one.at.timestamp(), "by": one.by, "action": one.action, "summary": one.summary}
        for one in page.rows
    )


def rollout(fleet: Fleet, at: Moment) -> Json:
    if at.plan is None:
        return {}
    carryover, roster, verdict = fleet.carryover(at), fleet.roster(at), fleet.verdict(at, at.plan)
    source, target = at.move or (None, at.plan.active)
    return {
        "source": source and _space(source),
        "target": _space(target),
        "staged": target.id != at.active,
        "devices": roster.taking_part(),
        "ready": roster.caught_up(at.plan),
        "verdict": {
            "clear": verdict.clear,
            "headline": verdict.headline,
            "obstacles": [[one.device, one.problem] for one in verdict.obstacles[:_MOST_OBSTACLES]],
            "total": len(verdict.obstacles),
            "damage": verdict.damage,
            "advice": verdict.advice,
        },
        **(carryover.totals if carryover else {}),
    }


def coverage(fleet: Fleet, at: Moment, query: Query) -> Json:
    carryover = fleet.carryover(at)
    if carryover is None:
        return {"total": 0}
    page = carryover.listing.page(query)
    return page.fields(map(asdict, page.rows))


def training(fleet: Fleet) -> Json:
    run = fleet.run()
    if run is None:
        return {"state": "none"}
    history = fleet.history(run)
    stride = math.ceil(len(history) / _MOST_POINTS) or 1
    return {
        "state": run.state,
        "strategy": run.recipe.strategy,
        "architecture": run.recipe.architecture,
        "done": run.rounds_done,
        "rounds": run.rules.rounds,
        "quorum": run.rules.quorum,
        "labels": len(run.labels),
        "bytes": sum(one.bytes_down + one.bytes_up for one in history),
        "open": _open_round(run),
        "curve": [[one.round, one.loss, one.accuracy] for one in history[::-stride][::-1]],
        "last": [_round(one) for one in history[::-1][:_LAST_ROUNDS]],
    }


def _foremost(counts: Mapping[str, int], most: int) -> Json:
    first = heapq.nsmallest(most, counts.items(), key=lambda item: (-item[1], item[0]))
    return Foremost(first, len(counts))._asdict()


def _look(look: str) -> str:
    variant = variant_of(look)
    return look if look == variant else f"{variant} (look {look[-1]})".lstrip()


def _pairs(atlas: Atlas, gone: Collection[str], pairs: list[Pair]) -> list[Json]:
    def is_present(pair: Pair) -> bool:
        return not any(atlas.keys[row][0] in gone for row in (pair.first, pair.second))

    return [_pair(atlas, pair) for pair in filter(is_present, pairs)]


def _pair(atlas: Atlas, pair: Pair) -> Json:
    gap = pair.distance / (atlas.spread or 1)
    keys = atlas.keys[pair.first], atlas.keys[pair.second]
    return {
        "rows": [pair.first, pair.second],
        "keys": [(label, _look(variant)) for label, variant in keys],
        "gap": gap,
        "closeness": atlas.spread and max(0, 1 - gap / _FAR_GAP),
        "risky": atlas.spread is not None and gap < _RISKY_GAP,
    }


def _space(space: Space) -> Json:
    copies = [[copy.target or copy.precision, copy.file.size] for copy in space.copies]
    return {"id": space.id, "dimensions": space.dimensions, "copies": copies}


def _device(at: Moment, member: Member, effort: Effort) -> Json:
    contact, staged = member.contact, at.plan.staged if at.plan else None
    return {
        "name": contact.name,
        "access": member.access,
        "state": member.state,
        "silence_s": max(0, round(at.now - contact.last_seen)) if contact.last_seen else None,
        "last_seen": contact.last_seen,
        "space": member.space,
        "current": member.space == at.active,
        "prepared": staged is not None and member.has_caught_up(at.plan),
        "warning": member.warning,
        "stored_bytes": contact.stored_bytes,
        **effort._asdict(),
    }


def _open_round(run: Run) -> Json | None:
    if run.open is None:
        return None
    return {
        "invited": len(run.open.invited),
        "received": len(run.open.received),
        "awaited": run.open.awaited,
        "refused": list(run.open.refused.items()),
    }


def _round(record: Record) -> Json:
    return {
        **asdict(record),
        "participants": len(record.participants),
        "refused": list(record.refused.items()),
    }
