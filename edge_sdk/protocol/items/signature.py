"""When a lesson was taught, by whom and why. Its contributions and frames bear this."""

from typing import NamedTuple

from edge_sdk.protocol.wire import Fields


class Signature(NamedTuple):
    stamp: int = 0
    """Milliseconds by the teacher's clock, the same for all that one call taught. 0 is unknown."""
    by: str = ""
    note: str = ""

    def fields(self) -> dict[str, object]:
        return {name: value or None for name, value in self._asdict().items()}

    @classmethod
    def read(cls, fields: Fields) -> "Signature":
        by, note = (fields.label(name, optional=True) for name in ("by", "note"))
        return cls(fields.integer("stamp", default=0), by, note)


UNSIGNED = Signature()
