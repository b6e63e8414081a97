"""The fleet's plan and its encoder files. They are the operator's, and outlive the database."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.encoder_files import EncoderFiles
from broker_server.plan.lost_plan import Traces
from broker_server.plan.plan_file import PlanFile, PlanLostError, serial_of
from edge_sdk import InputError
from edge_sdk.base import BusyError, NoRoomError
from edge_sdk.protocol import MAX_COPIES, MAX_FORSAKEN, Copy, Plan, Space

log = logging.getLogger(__name__)


class Plans:
    def __init__(self, home: ServerHome, database: Database | None = None) -> None:
        """If the plan is ever lost, `database` tells in which spaces the devices last worked."""
        self._home = home
        self._database = database
        self._file = PlanFile(home)
        self.files = EncoderFiles(home.encoders)

    def read(self) -> bytes | None:
        """The plan as devices get it; None until a device or the operator names a space.

        A damaged file is put back from its spare. Without one, this raises `PlanLostError`.
        """
        body, in_order = self._file.read()
        if not in_order:
            # Whoever holds the lock may be between the two writes. The next read will see to it.
            with suppress(OSError), self._lock.acquire(timeout=0):
                self._mend()
        return body

    def current(self) -> Plan | None:
        body = self.read()
        return Plan.decode(body) if body else None

    def adopt(self, space: Space) -> bytes:
        """A fleet without a plan works in the space of the first device that it hears.

        One that has lost its plan does so only if there is no doubt that it did before.
        """
        with self.lock():
            if (body := self.read()) is None:
                traces = Traces.find(self._database)
                if traces.devices.keys() - {space.id}:
                    raise PlanLostError(self._file.path, "is missing")
                self._write(body := traces.plan_for(space, self.files).encode())
        return body

    def read_chunk(self, sha256: bytes, offset: int) -> bytes | None:
        """None unless the plan names the file, and it is whole."""
        with suppress(PlanLostError):
            if (plan := self.current()) and sha256 in plan.files:
                return self.files.read_chunk(sha256, offset)
        return None

    def damaged_files(self) -> list[Path]:
        """Those of the plan's encoders that are missing, or do not match their hashes."""
        named = sorted(plan.files) if (plan := self.current()) else []
        return [self.files.path(sha256) for sha256 in named if not self.files.is_whole(sha256)]

    def stage(self, files: Sequence[Path]) -> tuple[Plan, Space]:
        """Offer copies of one encoder. Those of the active space serve devices that lack one.

        Giving a damaged file's original repairs it, and changes no space's role.
        """
        from edge_sdk.encoder import read_info

        infos = {file: read_info(file) for file in files}
        first = infos[files[0]]
        for file, info in infos.items():
            if info.space != first.space:
                raise InputError(
                    f"{files[0]} is space {first.space}, but {file} is space {info.space}. "
                    "Stage one encoder, with the copies that `exporter quantize` made of it."
                )

        def with_files(plan: Plan) -> Plan:
            known = plan.spaces.get(first.space)
            repairing = known and not all(self.files.is_whole(c.file.sha256) for c in known.copies)
            copies = {(c.precision, c.target): c for c in known.copies} if known else {}
            for file, info in infos.items():
                kept = self.files.keep(file)
                copies[info.precision, info.target] = Copy(kept, info.precision, info.target)
            if len(copies) > MAX_COPIES:
                raise InputError(f"A space can have {MAX_COPIES} copies of its encoder.")
            space = Space(first.space, first.dimensions, first.normalised, tuple(copies.values()))
            if space.id == plan.active.id:
                return replace(plan, active=space)
            if repairing and plan.previous and space == plan.previous:
                return plan
            if plan.previous and plan.previous.id == space.id:
                plan = replace(plan, previous=space)  # So that calling it off keeps the way back.
            return replace(plan, staged=space)

        with self.lock():
            bare = Space(first.space, first.dimensions, first.normalised)
            before = self._current_or_rebuilt(bare, files[0])
            plan = self._follow(before, with_files(before))
        return plan, plan.spaces[first.space]

    def activate(self, staged: Space, forsaking: Sequence[str] = ()) -> Plan:
        def promoted(plan: Plan | None) -> Plan:
            if plan is None or plan.staged is None or plan.staged.id != staged.id:
                raise InputError(f"Space {staged.id} is no longer staged.")
            return _forsake(Plan(plan.staged, None, plan.active), forsaking)

        return self._change(promoted)

    def roll_back(self, forsaking: Sequence[str] = ()) -> Plan:
        """Call off the staged space or, if there is none, return to the previous one."""

        def undone(plan: Plan | None) -> Plan:
            if plan and plan.staged:
                return replace(plan, staged=None)
            if plan and plan.previous:
                # The active one is dropped, so that saying it twice cannot bring it back.
                return _forsake(Plan(plan.previous), forsaking)
            raise InputError("There is no roll-out to take back.")

        return self._change(undone)

    def forsake(self, spaces: Sequence[str]) -> None:
        """Have devices leave these spaces, whatever they cannot take with them."""
        with self.lock():
            if plan := self.current():
                self._follow(plan, _forsake(plan, [*spaces, *plan.forsaken]))

    def receive(self, body: bytes, pieces_of: Callable[[bytes], Iterable[bytes]]) -> None:
        """Take a plan that was made in another home, unless this one has a later one."""
        plan = Plan.decode(body)
        with self.lock():
            with suppress(PlanLostError):
                if serial_of(self.read()) > plan.serial:
                    return
            for file in (copy.file for space in plan.spaces.values() for copy in space.copies):
                try:
                    if not self.files.is_whole(file.sha256):
                        self.files.receive(file, pieces_of(file.sha256))
                except NoRoomError as error:  # Classes are served all the same.
                    log.error("%s", error)
            self._write(body)

    def restore(self, body: bytes) -> None:
        """Make this the plan of a new home, whose encoders are in place."""
        with self.lock():
            self._write(body)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """While this is held, the plan matches the files that it names. Its holder may nest it."""
        lock = self._lock
        try:
            lock.acquire()
        except Timeout:
            raise BusyError(
                f"Another command is changing or copying the plan of {self._home.path}. "
                "Try again once it has ended."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @cached_property
    def _lock(self) -> FileLock:
        return self._home.lock("plan")

    def _change(self, change: Callable[[Plan | None], Plan]) -> Plan:
        with self.lock():
            before = self.current()
            return self._follow(before, change(before))

    def _follow(self, before: Plan | None, plan: Plan) -> Plan:
        plan = replace(plan, serial=before.serial + 1 if before else 1)
        self._write(plan.encode())
        return plan

    def _write(self, body: bytes) -> None:
        self._file.write(body)
        self.files.keep_only(Plan.decode(body).files)

    def _mend(self) -> None:
        body, in_order = self._file.read()
        if body and not in_order:
            path = self._file.path
            if not (path.exists() and path.read_bytes() == body):
                log.warning("%s was damaged or missing, and is put back from its spare.", path)
            self._file.write(body)

    def _current_or_rebuilt(self, space: Space, file: Path) -> Plan:
        """A new encoder must not become the active one just because the plan is gone."""
        with suppress(PlanLostError):
            if plan := self.current():
                return plan
        traces = Traces.find(self._database)
        if traces.devices and space.id not in traces.devices:
            found = ", ".join(f"{one} ({count:,})" for one, count in traces.devices.most_common())
            raise InputError(
                f"The plan {self._file.path} is lost, and {file} is space {space.id}, in which no "
                f"device works. They last worked in: {found}. Stage the fleet's present encoder "
                "first. Each device has it in its encoders folder, and `edge-sdk fetch-encoder` "
                "saves the default one."
            )
        return traces.plan_for(space, self.files)


def _forsake(plan: Plan, spaces: Sequence[str]) -> Plan:
    """The next move from the active space needs the operator's word again."""
    others = [space for space in dict.fromkeys(spaces) if space != plan.active.id]
    return replace(plan, forsaken=tuple(others[:MAX_FORSAKEN]))


@dataclass(frozen=True)
class Coverage:
    """How much of a class exists in another space."""

    label: str
    count: int
    covered: int


def coverage(database: Database, source: Space, target: Space) -> list[Coverage]:
    with database.reading() as transaction:
        here, there = transaction.classes(source.id), transaction.classes(target.id)
    return [
        Coverage(label, sum(here.get(label, {}).values()), sum(there.get(label, {}).values()))
        for label in sorted(here.keys() | there.keys())
    ]
