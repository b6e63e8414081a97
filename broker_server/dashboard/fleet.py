"""What the dashboard knows of the fleet: pictures of it, retaken when asked for and out of date."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import TypeVar, cast

import numpy as np

from broker_server.access import Access
from broker_server.admin.catalogue import entries_of
from broker_server.admin.history import Action, list_actions
from broker_server.admin.lessons import Lesson, list_lessons
from broker_server.admin.reports import Admission
from broker_server.admin.verdict import Verdict, judge
from broker_server.broker.refusals import last_refusals
from broker_server.dashboard.atlas import Atlas
from broker_server.dashboard.catalogue import Carryover, Catalogue
from broker_server.dashboard.listing import Listing
from broker_server.dashboard.memo import Memo
from broker_server.dashboard.roster import Admissions, Roster
from broker_server.database import Database
from broker_server.database.history.lessons import Batches, Filters
from broker_server.database.rows import SpaceRow
from broker_server.database.sketches import Sketches
from broker_server.database.survey import Effort, Foremost, Survey
from broker_server.home import ServerHome
from broker_server.merging.strays import Stray, find_strays
from broker_server.plan.plans import Plans
from broker_server.rounds.run import Record, Run
from broker_server.rounds.shelf import Shelf
from edge_sdk import EdgeError
from edge_sdk.protocol import Entry, Fields, Key, Metric, Plan, Space

MOST_MAPPED = 20_000
"""The neighbours of n prototypes take n squared distances."""
MOST_LISTED = 2000
# Of the time, for each kind of work, however many pages are open.
_SHARE, _SMALL_SHARE = 0.02, 0.01
# A map costs far more than a table, and should keep up with it through a burst of lessons.
_ATLAS_CREDIT_S = 120.0
_PAGES_KEPT = 16
# A few changes raise no revision, such as a second sender of one contribution.
_RECHECK_S = 60

_T = TypeVar("_T")
Teachings = Listing[tuple[str, int]]
"""Devices or classes, each with its examples."""


@dataclass(frozen=True)
class Moment:
    """The little that is read for every request, and that tells whether the rest has changed."""

    plan: Plan | None
    spaces: dict[str, SpaceRow]
    now: float
    edits: int = 0

    @property
    def active(self) -> str:
        return self.plan.active.id if self.plan else ""

    @property
    def move(self) -> tuple[Space, Space] | None:
        """From the active space to the staged one or, if there is none, the last roll-out."""
        if self.plan and self.plan.staged:
            return self.plan.active, self.plan.staged
        return (self.plan.previous, self.plan.active) if self.plan and self.plan.previous else None


class Fleet:
    """Thread-safe. It writes nothing, and takes none of the server's locks."""

    def __init__(self, home: ServerHome, database: Database) -> None:
        self._home = home
        self._database = database
        self._plans = Plans(home)
        self._shelf = Shelf(home)
        self._enrolments = Admissions(Access(home.access))
        self._places: dict[str, dict[Key, complex]] = {}
        self._admissions = Memo[dict[str, Admission]](_SMALL_SHARE)
        self._rosters = Memo[Roster](_SHARE)
        self._catalogues = Memo[Catalogue](_SHARE)
        self._entries = Memo[dict[str, Entry]](_SMALL_SHARE)
        self._carryovers = Memo[Carryover](_SMALL_SHARE)
        self._teachings = Memo[object](_SHARE, keep=_PAGES_KEPT)
        self._frames = Memo[Counter[str]](_SMALL_SHARE)
        self._atlases = Memo[Atlas](_SMALL_SHARE, credit_s=_ATLAS_CREDIT_S)
        self._lessons = Memo[Listing[Lesson]](_SHARE)
        self._actions = Memo[Listing[Action]](_SMALL_SHARE)
        self._verdicts = Memo[Verdict](_SHARE)
        self._histories = Memo[list[Record]](_SMALL_SHARE)

    def moment(self) -> Moment:
        """Raises `StorageError` while the database is away."""
        with self._database.reading() as transaction:
            spaces, edits = transaction.spaces(), transaction.fleet.edits
            return Moment(self._plans.current(), spaces, time.time(), edits)

    def roster(self, at: Moment) -> Roster:
        version = self._enrolments.version(), at.now // _RECHECK_S
        admissions = self._admissions.get(None, version, self._enrolments.read)

        def take() -> Roster:
            with self._database.reading() as transaction:
                contacts = Survey(transaction).contacts()
            return Roster(contacts, admissions, last_refusals(self._home), at.now)

        return self._rosters.get(None, at.now, take)  # No revision counts the contacts.

    def catalogue(self, at: Moment) -> Catalogue:
        version = at.spaces.get(at.active)
        return self._catalogues.get(at.active, version, lambda: self._catalogue(at.active))

    def entry(self, at: Moment, label: str) -> Entry:
        entries = self._entries.get(None, at.edits, lambda: entries_of(self._database))
        return entries.get(label, Entry())

    def carryover(self, at: Moment) -> Carryover | None:
        if at.move is None:
            return None
        ids = tuple(space.id for space in at.move)
        version = [at.spaces.get(id_) for id_ in ids]
        return self._carryovers.get(ids, version, lambda: Carryover(*map(self._catalogue, ids)))

    def verdict(self, at: Moment, plan: Plan) -> Verdict:
        take = partial(judge, self._home, self._database, plan, self._plans.files)
        return self._verdicts.get(plan.serial, at.now, take)

    def chief_teachers(self, at: Moment, labels: Collection[str], most: int) -> dict[str, Foremost]:
        return self._surveyed(at, Survey.chief_teachers, frozenset(labels), most)

    def efforts(self, at: Moment, names: Collection[str]) -> dict[str, Effort]:
        return self._surveyed(at, Survey.efforts, frozenset(names))

    def frames(self, at: Moment) -> Counter[str]:
        """Those that the finder was taught from, by device."""

        def count() -> Counter[str]:
            with self._database.reading() as transaction:
                return Sketches(transaction).frame_counts()

        return self._frames.get(None, at.now, count)

    def lessons(self, at: Moment) -> Listing[Lesson]:
        """The latest, and those that are suspended."""

        def take() -> Listing[Lesson]:
            wanted = Filters(only_suspended=True), Filters()
            found = (list_lessons(self._database, one, latest=MOST_LISTED) for one in wanted)
            return Listing(
                {one.id: one for some in found for one in some}.values(),
                name=lambda one: one.id,
                text=lambda one: " ".join(
                    filter(None, (one.id, one.device, one.label, one.by, one.note))
                ),
                orders={"time": lambda one: one.taught_at.timestamp() if one.taught_at else 0},
            )

        return self._lessons.get(None, at.now, take)  # Frames raise no revision.

    def actions(self, at: Moment) -> Listing[Action]:
        def take() -> Listing[Action]:
            return Listing(
                list_actions(self._home, self._database),
                name=lambda one: one.id,
                text=lambda one: " ".join([one.by or "", one.action, one.summary, *one.subjects]),
                orders={"time": lambda one: one.at},
            )

        return self._actions.get(None, at.now, take)

    def waiting_lessons(self) -> int:
        with self._database.reading() as transaction:
            return Batches(transaction).waiting()

    def strays(self, at: Moment) -> list[Stray]:
        return self._surveyed(at, _strays)

    def teachers(self, at: Moment, label: str) -> Teachings:
        return self._surveyed(at, _teachers, label)

    def taught(self, at: Moment, name: str) -> Teachings:
        return self._surveyed(at, _taught, name)

    def atlas(self, at: Moment) -> Atlas | None:
        """None while the first is being made: that takes seconds, and few threads may wait."""
        if self._atlases.is_preparing(at.active):
            return None
        version = self.atlas_version(at)
        return self._atlases.get(at.active, version, lambda: self._atlas(at, version))

    def atlas_version(self, at: Moment) -> object:
        """That of an atlas which is up to date."""
        with self._database.reading() as transaction:
            fitted = transaction.metrics().get(at.active)
        return at.spaces.get(at.active), fitted and fitted.sha256

    def run(self) -> Run | None:
        return self._shelf.run()

    def run_if_readable(self) -> Run | None:
        """For totals, which a fault of the training must not hide."""
        with suppress(EdgeError, OSError):
            return self.run()
        return None

    def history(self, run: Run) -> list[Record]:
        return self._histories.get(run.id, run.rounds_done, lambda: self._shelf.history(run))

    def _catalogue(self, space: str) -> Catalogue:
        with self._database.reading() as transaction:
            tallies = Survey(transaction).tallies(space)
        return Catalogue(tallies)

    def _surveyed(self, at: Moment, question: Callable[..., _T], *about: Hashable) -> _T:
        def ask() -> _T:
            with self._database.reading() as transaction:
                return question(Survey(transaction), at.active, *about)

        version = at.spaces.get(at.active), at.now // _RECHECK_S
        return cast(_T, self._teachings.get((question, at.active, about), version, ask))

    def _atlas(self, at: Moment, version: object) -> Atlas:
        with self._database.reading() as transaction:
            rows = sorted(Survey(transaction).largest_prototypes(at.active, MOST_MAPPED))
            fitted = transaction.metrics().get(at.active)
            content = transaction.metric(fitted.sha256) if fitted else None
        dimensions = at.plan.active.dimensions if at.plan else 1
        metric = Metric.decode(content, dimensions=dimensions) if content else None
        # `Prototype.decode` would check the server's own rows again, at five times the cost.
        halves = b"".join(Fields.decode(body, "prototype").get("mean", bytes) for _, body in rows)
        means = np.frombuffer(halves, "<f2").reshape(-1, dimensions).astype(np.float32)
        before = self._places.get(at.active, {})
        atlas = Atlas([one for one, _ in rows], means, metric, before, version)
        self._places = {at.active: dict(zip(atlas.keys, atlas.places.tolist(), strict=True))}
        return atlas


def _strays(survey: Survey, space: str) -> list[Stray]:
    return find_strays(survey, space, survey.tallies(space))


def _teachers(survey: Survey, space: str, label: str) -> Teachings:
    return _by_examples(survey.teachers(space, label))


def _taught(survey: Survey, space: str, name: str) -> Teachings:
    return _by_examples(survey.taught(space, name))


def _by_examples(counts: dict[str, int]) -> Teachings:
    return Listing(counts.items(), name=itemgetter(0), orders={"examples": itemgetter(1)})
