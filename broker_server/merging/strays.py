"""The lessons that stand apart from their class, for the operator to judge."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from broker_server.database.survey import Placement, Survey, Tally
from edge_sdk.protocol import lesson_of, stands_apart

# A look that many devices teach is hardly a mistake, so the lists may be short.
_MOST_DEVICES, _MOST_LESSONS = 3, 100


@dataclass(frozen=True)
class Stray:
    """What one device taught of a later look of a class."""

    label: str
    device: str | None
    """None for what the operator unpacked."""
    count: int
    command: str
    """What withdraws it."""


def find_strays(survey: Survey, space: str, tallies: Iterable[Tally]) -> list[Stray]:
    """Among the classes of these prototypes, the largest first."""
    looks = defaultdict[str, dict[str, int]](dict)
    for label, variant, examples in tallies:
        looks[label][variant] = examples
    strays = []
    for label, names in looks.items():
        if apart := [name for name in names if stands_apart(name, names)]:
            placements = survey.placements(space, label)
            strays += [stray for name in apart for stray in _of_look(label, name, placements)]
    return sorted(strays, key=lambda one: (-one.count, one.label, one.command))


def _of_look(label: str, look: str, placements: Sequence[Placement]) -> list[Stray]:
    elsewhere = {lesson_of(one.batch) for one in placements if one.variant != look}
    taught = defaultdict[str | None, Counter[bytes]](Counter)
    for one in placements:
        if one.variant == look:
            # Where the rest of a lesson fits its class, only the batch is named.
            lesson = lesson_of(one.batch)
            taught[one.device][one.batch if lesson in elsewhere else lesson] += one.examples
    strays = []
    for device in sorted(taught, key=lambda device: -taught[device].total())[:_MOST_DEVICES]:
        lessons = Counter(dict(taught[device].most_common(_MOST_LESSONS)))
        command = f"broker-server withdraw {' '.join(id_.hex() for id_ in sorted(lessons))}"
        strays.append(Stray(label, device, lessons.total(), command))
    return strays
