"""The fleet's devices at one moment."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from broker_server.access import Access
from broker_server.admin.obstacles import has_caught_up, space_of
from broker_server.admin.reports import Admission, admission_of, drift_of, is_refused, warning_of
from broker_server.dashboard.listing import Listing
from broker_server.database.survey import Contact
from edge_sdk.protocol import DriftReport, Plan

RECENT_S = 600
"""A connected device speaks at least every five minutes."""

State = Literal["active", "silent", "refused", "unseen", "revoked"]
STATES: tuple[State, ...] = get_args(State)


class Member(NamedTuple):
    contact: Contact
    access: Admission
    state: State
    warning: str | None
    space: str | None

    @classmethod
    def of(
        cls, contact: Contact, access: Admission, refusals: Mapping[str, float], now: float
    ) -> "Member":
        space = space_of(contact)
        if access == "revoked":
            return cls(contact, access, "revoked", None, space)
        state: State = "active" if now - contact.last_seen < RECENT_S else "silent"
        if refused := is_refused(contact, access, refusals):
            state = "refused"
        elif not contact.last_seen:
            state = "unseen"
        return cls(contact, access, state, warning_of(contact, refused=refused), space)

    @property
    def drift(self) -> DriftReport:
        return drift_of(self.contact) if self.state != "revoked" else DriftReport()

    @property
    def takes_part(self) -> bool:
        return self.state != "revoked" and self.contact.last_seen > 0

    def has_caught_up(self, plan: Plan | None) -> bool:
        return plan is not None and has_caught_up(self.space, self.contact.ready, plan)


class Roster:
    def __init__(
        self,
        contacts: Iterable[Contact],
        admissions: Mapping[str, Admission],
        refusals: Mapping[str, float],
        now: float,
    ) -> None:
        heard = {one.name: one for one in contacts}
        unheard = map(Contact, admissions.keys() - heard.keys())
        self.members = {
            one.name: Member.of(one, admissions.get(one.name, "anonymous"), refusals, now)
            for one in (*heard.values(), *unheard)
        }
        self.states = Counter(one.state for one in self.members.values())
        self.warnings = sum(1 for one in self.members.values() if one.warning)
        self._spaces = Counter(
            (one.space, one.contact.ready) for one in self.members.values() if one.takes_part
        )

    @cached_property
    def listing(self) -> Listing[Member]:
        return Listing(
            self.members.values(),
            name=lambda one: one.contact.name,
            text=lambda one: f"{one.contact.name} {one.space or ''} {one.warning or ''}",
            orders={
                "seen": lambda one: one.contact.last_seen,
                "space": lambda one: one.space or "",
                "warning": lambda one: bool(one.warning),
            },
        )

    def taking_part(self) -> int:
        return self._spaces.total()

    def caught_up(self, plan: Plan) -> int:
        return sum(count for spaces, count in self._spaces.items() if has_caught_up(*spaces, plan))


class Admissions:
    """Follows the enrolments, reading only the files that have changed. For one thread."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._stamps: dict[str, tuple[int, int]] = {}
        self._known: dict[str, Admission] = {}

    def version(self) -> int:
        """Enrolling and revoking rename a file into the folder, which marks the folder."""
        folder = self._access.folder
        return folder.stat().st_mtime_ns if folder.exists() else 0

    def read(self) -> dict[str, Admission]:
        stamps = {}
        with suppress(FileNotFoundError), os.scandir(self._access.folder) as files:
            for file in files:
                if file.name.endswith(".json") and not file.name.startswith("."):
                    with suppress(FileNotFoundError):
                        stamps[file.name[:-5]] = file.inode(), file.stat().st_mtime_ns
        self._known = {
            name: self._known[name]
            if self._stamps.get(name) == stamp
            else admission_of(self._access.find(name))
            for name, stamp in stamps.items()
        }
        self._stamps = stamps
        return {name: access for name, access in self._known.items() if access != "anonymous"}
