"""The fleet's plan: which space it works in, which comes next, and where their encoders are."""

from dataclasses import dataclass
from functools import cached_property

from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.wire import MAX_DIMENSIONS, Fields, digest, encode

MAX_PLAN_BYTES = 4096
MAX_COPIES = 8
MAX_FORSAKEN = 8
PLAN_HASH_BYTES = 8


@dataclass(frozen=True)
class Copy:
    """One encoder file of a space, such as its int8 form."""

    file: FileRef
    precision: str
    target: str | None = None


@dataclass(frozen=True)
class Space:
    id: str
    dimensions: int
    normalised: bool
    copies: tuple[Copy, ...] = ()

    def fields(self) -> dict[str, object]:
        own = {"space": self.id, "dimensions": self.dimensions, "normalised": self.normalised}
        copies = [
            {**copy.file.fields(), "precision": copy.precision, "target": copy.target}
            for copy in self.copies
        ]
        return {**own, "copies": copies} if copies else own

    @classmethod
    def read(cls, fields: Fields) -> "Space":
        return cls(
            fields.space("space"),
            fields.integer("dimensions", 1, MAX_DIMENSIONS),
            fields.get("normalised", bool),
            tuple(
                Copy(
                    FileRef.read(copy),
                    copy.get("precision", str),
                    copy.get("target", str, "") or None,
                )
                for copy in fields.children("copies")
            ),
        )


@dataclass(frozen=True)
class Plan:
    active: Space
    staged: Space | None = None
    previous: Space | None = None
    serial: int = 0
    """How often the operator has changed the plan."""
    forsaken: tuple[str, ...] = ()
    """The spaces that devices are to leave, even if some of their teaching cannot follow."""

    @cached_property
    def spaces(self) -> dict[str, Space]:
        return {space.id: space for space in (self.previous, self.staged, self.active) if space}

    @property
    def files(self) -> set[bytes]:
        """The SHA-256 of each encoder."""
        return {copy.file.sha256 for space in self.spaces.values() for copy in space.copies}

    def after(self, space: str) -> Space | None:
        """Where a device that works in a space would go next."""
        return self.active if space != self.active.id else self.staged or self.previous

    def encode(self) -> bytes:
        return encode(
            active=self.active.fields(),
            staged=self.staged and self.staged.fields(),
            previous=self.previous and self.previous.fields(),
            serial=self.serial or None,
            forsaken=self.forsaken or None,
        )

    @classmethod
    def decode(cls, body: bytes) -> "Plan":
        fields = Fields.decode(body, "plan", limit=MAX_PLAN_BYTES)
        staged, previous = (
            Space.read(fields.child(role)) if role in fields else None
            for role in ("staged", "previous")
        )
        active = Space.read(fields.child("active"))
        serial, forsaken = fields.integer("serial", default=0), fields.items("forsaken", str)
        return cls(active, staged, previous, serial, tuple(forsaken))


def plan_hash(body: bytes) -> bytes:
    return digest(body)[:PLAN_HASH_BYTES]
