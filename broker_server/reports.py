"""What the operator is told about the fleet."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

from broker_server.access import Access
from broker_server.database import Database
from broker_server.database.rows import DeviceRow
from broker_server.home import ServerHome
from broker_server.rollout import Coverage, Plans, coverage

_TWIN_WARNING_S = 3600


@dataclass(frozen=True)
class ClassReport:
    label: str
    count: int
    variants: dict[str, int]
    """The examples of each named variant."""
    devices: dict[str, int]
    """The examples that each device sent. A clone or a pack makes two devices send the same."""


@dataclass(frozen=True)
class DeviceReport:
    name: str
    access: Literal["enrolled", "revoked", "anonymous"]
    last_seen: datetime | None
    space: str | None
    ready: str | None
    """The staged space, once the device has prepared for it."""
    taught: dict[str, int]
    stored_bytes: int
    warning: str | None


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


def list_classes(home: ServerHome, database: Database) -> list[ClassReport]:
    space, teachers = _active_space(home), defaultdict[str, dict[str, int]](dict)
    with database.reading() as transaction:
        classes = transaction.classes(space)
        for teaching in transaction.teachings(space):
            teachers[teaching.label][teaching.device] = teaching.examples
    return [
        ClassReport(
            label,
            sum(variants.values()),
            {variant: count for variant, count in variants.items() if variant},
            teachers[label],
        )
        for label, variants in classes.items()
    ]


def list_devices(home: ServerHome, database: Database) -> list[DeviceReport]:
    enrolments = {one.name: one for one in Access(home.access).all()}
    taught = defaultdict[str, dict[str, int]](dict)
    with database.reading() as transaction:
        rows = {name: DeviceRow(name) for name in enrolments} | transaction.devices()
        for teaching in transaction.teachings(_active_space(home)):
            taught[teaching.device][teaching.label] = teaching.examples
    reports = []
    for name, row in sorted(rows.items()):
        enrolment = enrolments.get(name)
        twin = row.twin_at is not None and time.time() - row.twin_at < _TWIN_WARNING_S
        reports.append(
            DeviceReport(
                name,
                "anonymous"
                if enrolment is None
                else "revoked"
                if enrolment.revoked
                else "enrolled",
                datetime.fromtimestamp(row.last_seen, timezone.utc) if row.last_seen else None,
                row.space,
                row.ready,
                taught[name],
                row.stored_bytes,
                "Two devices use this name." if twin else row.trouble,
            )
        )
    return reports


def describe_rollout(home: ServerHome, database: Database) -> RolloutReport:
    plan = Plans(home).current()
    if plan is None:
        return RolloutReport()
    revoked = {one.name for one in Access(home.access).all() if one.revoked}
    with database.reading() as transaction:
        devices = [row for row in transaction.devices().values() if row.name not in revoked]
    source, target = (plan.active, plan.staged) if plan.staged else (plan.previous, plan.active)
    return RolloutReport(
        plan.active.id,
        plan.staged.id if plan.staged else None,
        plan.previous.id if plan.previous else None,
        len(devices),
        sum(target.id in (row.ready, row.space) for row in devices),
        {row.name: row.trouble for row in devices if row.trouble},
        coverage(database, source, target) if source else [],
    )


def _active_space(home: ServerHome) -> str:
    plan = Plans(home).current()
    return plan.active.id if plan else ""
