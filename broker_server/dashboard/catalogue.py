"""The classes of one space at one moment, and how far another space has caught up with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from broker_server.dashboard.listing import Listing
from broker_server.database.survey import Tally
from broker_server.plan.plans import Coverage
from edge_sdk.protocol import variant_of


@dataclass(slots=True)
class Class:
    label: str
    examples: int
    variants: dict[str, int]
    """The examples of those that have a name."""


class Catalogue:
    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.classes = {one.label: Class(one.label, 0, {}) for one in tallies}
        for label, look, examples in tallies:
            one = self.classes[label]
            one.examples += examples
            if variant := variant_of(look):
                one.variants[variant] = one.variants.get(variant, 0) + examples
        self.prototypes = len(tallies)
        self.examples = sum(one.examples for one in tallies)

    @cached_property
    def listing(self) -> Listing[Class]:
        return Listing(
            self.classes.values(),
            name=lambda one: one.label,
            text=lambda one: " ".join((one.label, *one.variants)),
            orders={"examples": lambda one: one.examples},
        )

    def examples_of(self, label: str) -> int:
        return self.classes[label].examples if label in self.classes else 0


class Carryover:
    """How much of each class of `source` exists in `target`."""

    def __init__(self, source: Catalogue, target: Catalogue) -> None:
        rows = [
            Coverage(label, one.examples, target.examples_of(label))
            for label, one in source.classes.items()
        ]
        self.listing = Listing(
            rows,
            name=lambda one: one.label,
            orders={
                "examples": lambda one: one.count,
                "share": lambda one: min(one.covered / one.count, 1),
            },
        )
        self.totals = {
            "classes": len(rows),
            "whole": sum(one.covered >= one.count for one in rows),
            "examples": source.examples,
            "covered": sum(min(one.covered, one.count) for one in rows),
        }
