"""What a device tells its server of its running figures."""

from dataclasses import dataclass, field

from edge_sdk.base.labels import printable
from edge_sdk.protocol.wire import Fields, encode

OUTCOMES = ("named", "unsure", "unknown")
MOST_LABELS = 2
"""So many fit a request's room for this, whatever their length."""


@dataclass(frozen=True)
class DriftReport:
    labels: tuple[str, ...] = ()
    """The first of the classes whose scores have fallen."""
    others: int = 0
    """How many more there are."""
    answers: dict[str, int] = field(default_factory=dict)
    """By outcome. Empty unless the device's owner shares them."""

    @property
    def alarm(self) -> str | None:
        if not self.labels:
            return None
        names = ", ".join(f"'{printable(label)}'" for label in self.labels)
        more = f" and {self.others:,} more" * bool(self.others)
        return f"Drift: scores have fallen below their usual level, for {names}{more}."

    def encode(self) -> bytes:
        """Empty if it says nothing."""
        labels = [{"label": label} for label in self.labels] or None
        said = encode(classes=labels, others=self.others or None, answers=self.answers or None)
        return said if labels or self.answers else b""

    @classmethod
    def of(cls, stored: bytes | None) -> "DriftReport":
        return cls.decode(stored) if stored else cls()

    @classmethod
    def decode(cls, body: bytes) -> "DriftReport":
        fields = Fields.decode(body, "report of drift")
        counts = fields.child("answers") if "answers" in fields else None
        return cls(
            tuple(one.label("label") for one in fields.children("classes")[:MOST_LABELS]),
            fields.integer("others", default=0),
            {name: counts.integer(name, default=0) for name in OUTCOMES} if counts else {},
        )
