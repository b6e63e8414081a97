"""The mission protocol, for any method."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Protocol

from benchmarks.incremental.draws import Campaign, Images, files_of, pooled
from benchmarks.incremental.scores import accuracy, by_class, mean_over


class Method(Protocol):
    @property
    def bytes_sent(self) -> int:
        """By all clients together, so far."""

    @property
    def bytes_received(self) -> int: ...

    @property
    def images_embedded(self) -> int:
        """By the server."""

    def begin(self, base: Images) -> None:
        """Make the base classes known to everyone."""

    def learn(self, client: int, lessons: Images) -> None: ...

    def merge(self) -> None:
        """Return once every client knows what all have learned."""

    def predict(
        self, client: int | None, paths: Sequence[Path], labels: Collection[str] | None = None
    ) -> Sequence[str | None]:
        """As one client does or, for None, with what the server published."""


@dataclass(frozen=True)
class Outcome:
    curves: dict[str, list[float]]
    """Accuracies by mission, in percent. Those before a merge are the mean of the clients."""
    figures: dict[str, float]


def fly(
    method: Method, campaign: Campaign, *, cpu_s: Callable[[], float], embed_s: float
) -> Outcome:
    """`cpu_s` is a clock that counts the server too.

    `embed_s` is what one image costs the encoder. Its results are cached, so this is added.
    """
    base, tests = campaign.base, campaign.tests
    merged = partial(method.predict, None)
    method.begin(base)
    base_at_first = accuracy(merged, tests, base)
    sent, received = method.bytes_sent, method.bytes_received
    field: list[str] = []
    rows = []
    learning_s = merging_s = 0.0
    for mission in campaign.missions:
        earlier, field = field, list(dict.fromkeys([*field, *pooled(mission)]))
        clients = []
        for client, lessons in enumerate(mission):
            started = time.process_time()
            method.learn(client, lessons)
            learning_s += time.process_time() - started + embed_s * len(files_of(lessons))
            known = dict.fromkeys([*earlier, *lessons])
            scores = by_class(partial(method.predict, client), tests, [*base, *known])
            clients.append((mean_over(scores, base), mean_over(scores, known), len(known)))
        started = cpu_s()
        method.merge()
        merging_s += cpu_s() - started
        scores = by_class(merged, tests, [*base, *field])
        rows.append(
            {
                "base_before": fmean(on_base for on_base, _, _ in clients),
                "field_before": fmean(on_field for _, on_field, _ in clients),
                # A class that a client has not heard of yet scores nothing.
                "whole_field_before": fmean(score * n / len(field) for _, score, n in clients),
                "base_after": mean_over(scores, base),
                "field_after": mean_over(scores, field),
                "all_after": fmean(scores.values()),
            }
        )
    lessons_in_all = sum(len(lessons) for mission in campaign.missions for lessons in mission)
    sorties = sum(map(len, campaign.missions))
    among_base = accuracy(partial(merged, labels=base.keys()), tests, base)
    return Outcome(
        curves={name: [row[name] for row in rows] for name in rows[0]},
        figures={
            **rows[-1],
            "forgetting": base_at_first - rows[-1]["base_after"],
            "forgetting_among_base": base_at_first - among_base,
            "bytes_sent": (method.bytes_sent - sent) / sorties,
            "bytes_received": (method.bytes_received - received) / sorties,
            "learn_s": learning_s / lessons_in_all,
            "merge_s": (merging_s + embed_s * method.images_embedded) / len(campaign.missions),
        },
    )
