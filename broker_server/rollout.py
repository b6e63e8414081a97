"""The fleet's plan and its encoder files. They are the operator's, and outlive the database."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from broker_server.database import Database
from broker_server.home import ServerHome
from edge_sdk.errors import InputError
from edge_sdk.files import replacing, sha256_of, sweep_scratch, write_file
from edge_sdk.protocol.chunks import CHUNK_BYTES, FileRef
from edge_sdk.protocol.plan import MAX_COPIES, Copy, Plan, Space


class Plans:
    def __init__(self, home: ServerHome) -> None:
        self._home = home

    def read(self) -> bytes | None:
        """The plan as devices get it; None until a device or the operator names a space."""
        try:
            return self._home.plan.read_bytes()
        except FileNotFoundError:
            return None

    def current(self) -> Plan | None:
        body = self.read()
        return Plan.decode(body) if body else None

    def adopt(self, space: Space) -> bytes:
        """A fleet without a plan works in the space of the first device that it hears."""
        with self.lock():
            if (body := self.read()) is None:
                self._write(body := Plan(space).encode())
        return body

    def read_chunk(self, sha256: bytes, offset: int) -> bytes | None:
        try:
            with self.file(sha256).open("rb") as file:
                file.seek(offset)
                return file.read(CHUNK_BYTES)
        except FileNotFoundError:
            return None

    def stage(self, files: Sequence[Path]) -> tuple[Plan, Space]:
        """Offer copies of one encoder. Those of the active space serve devices that lack one."""
        from edge_sdk.encoder.metadata import read_info

        infos = {file: read_info(file) for file in files}
        first = infos[files[0]]
        for file, info in infos.items():
            if info.space != first.space:
                raise InputError(
                    f"{files[0]} is space {first.space}, but {file} is space {info.space}. "
                    "Stage one encoder, with the copies that `exporter quantize` made of it."
                )

        def with_files(plan: Plan | None) -> Plan:
            known = plan.spaces.get(first.space) if plan else None
            copies = {(c.precision, c.target): c for c in known.copies} if known else {}
            for file, info in infos.items():
                copies[info.precision, info.target] = Copy(
                    self._keep(file), info.precision, info.target
                )
            if len(copies) > MAX_COPIES:
                raise InputError(f"A space can have {MAX_COPIES} copies of its encoder.")
            space = Space(first.space, first.dimensions, first.normalised, tuple(copies.values()))
            if plan is None:
                return Plan(space)
            if space.id == plan.active.id:
                return replace(plan, active=space)
            previous = plan.previous if plan.previous and plan.previous.id != space.id else None
            return Plan(plan.active, space, previous)

        plan = self._change(with_files)
        return plan, plan.spaces[first.space]

    def activate(self, staged: Space) -> Plan:
        def promoted(plan: Plan | None) -> Plan:
            if plan is None or plan.staged is None or plan.staged.id != staged.id:
                raise InputError(f"Space {staged.id} is no longer staged.")
            return Plan(plan.staged, None, plan.active)

        return self._change(promoted)

    def roll_back(self) -> Plan:
        """Call off the staged space or, if there is none, return to the previous one."""

        def undone(plan: Plan | None) -> Plan:
            if plan and plan.staged:
                return replace(plan, staged=None)
            if plan and plan.previous:
                return Plan(plan.previous)  # So that saying it twice cannot bring the bad one back.
            raise InputError("There is no roll-out to take back.")

        return self._change(undone)

    def receive(self, body: bytes, pieces_of: Callable[[bytes], Iterable[bytes]]) -> None:
        """Take a plan that was made in another home, unless this one has a later one."""
        plan = Plan.decode(body)
        with self.lock():
            if (own := self.current()) and own.serial > plan.serial:
                return
            for sha256 in plan.files:
                if not self.file(sha256).exists():
                    with replacing(self.file(sha256)) as scratch, scratch.open("wb") as file:
                        file.writelines(pieces_of(sha256))
            self._write(body)

    def lock(self) -> FileLock:
        """While this is held, the plan matches the files that it names."""
        return self._home.lock("plan")

    def file(self, sha256: bytes) -> Path:
        return self._home.encoders / f"{sha256.hex()}.onnx"

    def _change(self, change: Callable[[Plan | None], Plan]) -> Plan:
        with self.lock():
            before = self.current()
            plan = replace(change(before), serial=before.serial + 1 if before else 1)
            self._write(plan.encode())
        return plan

    def _write(self, body: bytes) -> None:
        write_file(self._home.plan, body)
        needed = set(map(self.file, Plan.decode(body).files))
        for file in set(self._home.encoders.glob("[!.]*.onnx")) - needed:
            file.unlink()

    def _keep(self, file: Path) -> FileRef:
        sha256 = bytes.fromhex(sha256_of(file))
        sweep_scratch(self._home.encoders)
        with replacing(self.file(sha256)) as scratch:
            shutil.copyfile(file, scratch)
        return FileRef(sha256, self.file(sha256).stat().st_size)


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
