"""The types of the answers that are no result as it stands. They describe what `shapes` makes."""

from dataclasses import dataclass
from typing import Any, get_type_hints

import msgspec

from edge_sdk.results import Found, Inspection, Neighbour, Origin, Prediction


def _shape(name: str, result: type, **optional: Any) -> Any:
    """With the image's `path`. The `optional` fields are there only on request."""
    hints = get_type_hints(result, localns={"NDArray": list, "float32": float})
    always = [(field, kind) for field, kind in hints.items() if field not in optional]
    sometimes = [(field, kind, msgspec.UNSET) for field, kind in optional.items()]
    return msgspec.defstruct(name, [("path", str), *always, *sometimes])


Predicted = _shape(
    "Predicted", Prediction, neighbours=list[Neighbour], lessons=list[Origin], zone=str
)
Objects = _shape("Objects", Found)
Inspected = _shape("Inspected", Inspection, heat=list[list[float]] | None, zone=str)


@dataclass(frozen=True)
class Forgotten:
    forgotten: int


@dataclass(frozen=True)
class Failure:
    error: str
    kind: str


def one_or_many(shape: Any) -> Any:
    return shape | list[shape]
