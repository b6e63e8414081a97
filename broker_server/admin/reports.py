"""What the operator is told about the fleet."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

from broker_server.access import Access, Enrolment
from broker_server.admin.catalogue import Catalogue
from broker_server.admin.obstacles import (
    Obstacle,
    find_obstacles,
    has_caught_up,
    space_of,
    staying_in,
    trouble_of,
)
from broker_server.admin.verdict import Verdict, judge
from broker_server.broker.refusals import last_refusals
from broker_server.database import Database
from broker_server.database.queries import Transaction
from broker_server.database.sketches import Sketches
from broker_server.database.survey import Contact, Survey
from broker_server.home import ServerHome
from broker_server.merging.strays import Stray, find_strays
from broker_server.plan.plans import Coverage, Plans, coverage
from edge_sdk import FormatError
from edge_sdk.protocol import DriftReport, Entry, is_name, variant_of

_TWIN_WARNING_S = 3600

Admission = Literal["enrolled", "revoked", "anonymous"]


@dataclass(frozen=True)
class ClassReport:
    label: str
    count: int
    variants: dict[str, int]
    """The examples of each named variant."""
    devices: dict[str, int]
    """The examples that each device sent. A clone or a pack makes two devices send the same."""
    apart: list[Stray]
    details: dict[str, str]
    retired: bool


@dataclass(frozen=True)
class DeviceReport:
    name: str
    access: Admission
    last_seen: datetime | None
    space: str | None
    ready: str | None
    """The staged space, once the device has prepared for it."""
    taught: dict[str, int]
    stored_bytes: int
    warning: str | None
    frames: int


@dataclass(frozen=True)
class RolloutReport:
    active: str | None = None
    staged: str | None = None
    previous: str | None = None
    devices: int = 0
    devices_ready: int = 0
    """Those prepared for the staged space or, if there is none, working in the active one."""
    troubles: dict[str, str] = field(default_factory=dict)
    coverage: list[Coverage] = field(default_factory=list)
    """From the active space to the staged one or, if there is none, the previous to the active."""
    obstacles: list[Obstacle] = field(default_factory=list)
    """To activating the staged space or, if there is none, to a rollback."""


def list_classes(home: ServerHome, database: Database) -> list[ClassReport]:
    space, teachers = active_space(home), defaultdict[str, dict[str, int]](dict)
    with database.reading() as transaction:
        for teaching in Survey(transaction).teachings(space):
            teachers[teaching.label][teaching.device] = teaching.examples
        return _class_reports(transaction, space, None, teachers)


def describe_class(home: ServerHome, database: Database, label: str) -> ClassReport | None:
    space = active_space(home)
    with database.reading() as transaction:
        teachers = {label: Survey(transaction).teachers(space, label)}
        reports = _class_reports(transaction, space, label, teachers)
    return reports[0] if reports else None


def list_devices(home: ServerHome, database: Database) -> list[DeviceReport]:
    enrolments = {one.name: one for one in Access(home.access).all()}
    taught, refusals = defaultdict[str, dict[str, int]](dict), last_refusals(home)
    with database.reading() as transaction:
        contacts = {one.name: one for one in Survey(transaction).contacts()}
        frames = Sketches(transaction).frame_counts()
        for teaching in Survey(transaction).teachings(active_space(home)):
            taught[teaching.device][teaching.label] = teaching.examples
    return [
        _device_report(
            contacts.get(name) or Contact(name),
            enrolments.get(name),
            taught[name],
            frames[name],
            refusals,
        )
        for name in sorted(contacts.keys() | enrolments.keys())
    ]


def describe_device(home: ServerHome, database: Database, name: str) -> DeviceReport | None:
    if not is_name(name):
        return None
    enrolment = Access(home.access).find(name)
    with database.reading() as transaction:
        survey = Survey(transaction)
        contacts = survey.contacts(name)
        taught = survey.taught(active_space(home), name)
        frames = Sketches(transaction).frame_counts()[name]
    if not (contacts or enrolment):
        return None
    contact = contacts[0] if contacts else Contact(name)
    return _device_report(contact, enrolment, taught, frames, last_refusals(home))


def describe_rollout(home: ServerHome, database: Database) -> tuple[RolloutReport, Verdict]:
    plans = Plans(home)
    if (plan := plans.current()) is None:
        return RolloutReport(), Verdict(
            "The fleet has no encoder yet: it takes that of its first device, or a staged one."
        )
    verdict = judge(home, database, plan, plans.files)
    obstacles = (
        verdict.obstacles if plan.staged else find_obstacles(home, database, plan, plans.files)
    )
    devices = _taking_part(home, database)
    source, target = (plan.active, plan.staged) if plan.staged else (plan.previous, plan.active)
    report = RolloutReport(
        plan.active.id,
        plan.staged.id if plan.staged else None,
        plan.previous.id if plan.previous else None,
        len(devices),
        sum(has_caught_up(space_of(row), row.ready, plan) for row in devices),
        {row.name: trouble for row in devices if (trouble := trouble_of(row))},
        coverage(database, source, target) if source else [],
        list(obstacles),
    )
    return report, verdict


def spaces_stayed_in(home: ServerHome, database: Database) -> list[str]:
    """Those that some device will not leave, since it would lose teaching."""
    return sorted(set(filter(None, map(staying_in, _taking_part(home, database)))))


def outdated_devices(home: ServerHome, database: Database) -> list[str]:
    """Those that last spoke as version 0.1.0, which sends no outlook."""
    return [one.name for one in _taking_part(home, database) if one.outlook is None]


def drift_of(contact: Contact) -> DriftReport:
    with suppress(FormatError):
        return DriftReport.of(contact.drift)
    return DriftReport()


def admission_of(enrolment: Enrolment | None) -> Admission:
    if enrolment is None:
        return "anonymous"
    return "revoked" if enrolment.revoked else "enrolled"


def is_refused(contact: Contact, access: Admission, refusals: Mapping[str, float]) -> bool:
    """Whether the broker has turned it away since it last spoke, though it is not revoked."""
    return access != "revoked" and refusals.get(contact.name, 0) > contact.last_seen


def warning_of(contact: Contact, *, refused: bool) -> str | None:
    if refused:
        return "Its login was refused for a wrong or missing secret. Enroll it, and join again."
    twin = contact.twin_at is not None and time.time() - contact.twin_at < _TWIN_WARNING_S
    said = "Two devices use this name." if twin else trouble_of(contact), drift_of(contact).alarm
    return " ".join(filter(None, said)) or None


def _taking_part(home: ServerHome, database: Database) -> list[Contact]:
    revoked = {one.name for one in Access(home.access).all() if one.revoked}
    with database.reading() as transaction:
        return sorted(one for one in Survey(transaction).contacts() if one.name not in revoked)


def _class_reports(
    transaction: Transaction, space: str, only: str | None, teachers: Mapping[str, dict[str, int]]
) -> list[ClassReport]:
    survey, entries = Survey(transaction), Catalogue(transaction).entries
    tallies = sorted(survey.tallies(space, only))
    classes, strays = defaultdict[str, Counter[str]](Counter), defaultdict[str, list[Stray]](list)
    for label, look, examples in tallies:
        classes[label][variant_of(look)] += examples
    for stray in find_strays(survey, space, tallies):
        strays[stray.label].append(stray)
    return [
        ClassReport(
            label,
            variants.total(),
            {variant: count for variant, count in variants.items() if variant},
            teachers[label],
            strays[label],
            **vars(entries.get(label, Entry())),
        )
        for label, variants in classes.items()
    ]


def _device_report(
    contact: Contact,
    enrolment: Enrolment | None,
    taught: dict[str, int],
    frames: int,
    refusals: Mapping[str, float],
) -> DeviceReport:
    return DeviceReport(
        contact.name,
        admission_of(enrolment),
        datetime.fromtimestamp(contact.last_seen, timezone.utc) if contact.last_seen else None,
        space_of(contact),
        contact.ready,
        taught,
        contact.stored_bytes,
        warning_of(contact, refused=is_refused(contact, admission_of(enrolment), refusals)),
        frames,
    )


def active_space(home: ServerHome) -> str:
    plan = Plans(home).current()
    return plan.active.id if plan else ""
