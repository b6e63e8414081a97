"""What a change of encoder would cost a device, as it tells the server with each request."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from edge_sdk.base.labels import printable
from edge_sdk.protocol.wire import Fields, encode

_MOST_NAMES = 10
_MOST_NAME_BYTES = 300


@dataclass(frozen=True)
class Loss:
    """A number of examples, and those of the first few classes or variants among them."""

    examples: int = 0
    named: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> "Loss":
        named, room = dict[str, int](), _MOST_NAME_BYTES
        for name in sorted(counts):
            if len(named) < _MOST_NAMES and (size := len(name.encode())) <= room:
                named[name], room = counts[name], room - size
        return cls(sum(counts.values()), named)

    def __bool__(self) -> bool:
        return self.examples > 0

    def __str__(self) -> str:
        return f"{self.amount} of {self.names}"

    @property
    def amount(self) -> str:
        return f"{self.examples:,} {'example' if self.examples == 1 else 'examples'}"

    @property
    def names(self) -> str:
        others = ["other classes"] if self._unnamed else []
        return ", ".join([*map(printable, self.named), *others])

    def less(self, gains: Counter[str]) -> "Loss":
        named, spare = Counter(self.named) - gains, gains - Counter(self.named)
        return Loss(named.total() + max(0, self._unnamed - spare.total()), dict(named))

    def fields(self) -> dict[str, object] | None:
        named = [{"name": name, "examples": count} for name, count in self.named.items()]
        return {"examples": self.examples, "named": named} if self else None

    @classmethod
    def read(cls, outlook: Fields, name: str) -> "Loss":
        if name not in outlook:
            return cls()
        fields = outlook.child(name)
        named = {one.get("name", str): one.integer("examples") for one in fields.children("named")}
        return cls(fields.integer("examples", sum(named.values())), named)

    @property
    def _unnamed(self) -> int:
        return self.examples - sum(self.named.values())


@dataclass(frozen=True)
class Outlook:
    lacks: tuple[str, ...] = ()
    """The plan's spaces whose encoder the device would have to fetch."""
    pictureless: bool = False
    """It keeps no picture of what it is taught next."""
    staying: str | None = None
    """The space that it answers in, since following the fleet would lose `at_risk`."""
    at_risk: Loss = field(default_factory=Loss)
    """What cannot follow it to its next space: the active, else the staged, else the previous."""
    unshared: Loss = field(default_factory=Loss)
    """The part of that which the server does not hold."""
    left_behind: Loss = field(default_factory=Loss)
    """What it has kept in another space, and does not answer with."""
    examples: int = 0
    """All that it has been taught and still holds."""

    def encode(self) -> bytes:
        fields = {
            "lacks": self.lacks,
            "pictureless": self.pictureless,
            "staying": self.staying,
            "at_risk": self.at_risk.fields(),
            "unshared": self.unshared.fields(),
            "left_behind": self.left_behind.fields(),
            "examples": self.examples,
        }
        return encode(**{name: value or None for name, value in fields.items()})

    @classmethod
    def decode(cls, body: bytes) -> "Outlook":
        fields = Fields.decode(body, "outlook")
        return cls(
            tuple(fields.items("lacks", str)),
            fields.get("pictureless", bool, False),
            fields.space("staying") if "staying" in fields else None,
            Loss.read(fields, "at_risk"),
            Loss.read(fields, "unshared"),
            Loss.read(fields, "left_behind"),
            fields.integer("examples", default=0),
        )
