"""The single-client protocol: one class after another, tested on all so far."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.incremental.draws import Draw, Images
from benchmarks.incremental.fleet import answers, running_fleet
from benchmarks.incremental.scores import accuracy
from benchmarks.vectors import CachedEncoder
from edge_sdk import Device

LIVE_TESTS = 4
TASKS = 12

Curve = dict[int, float]
"""Accuracy in percent, by the number of classes learned."""


@dataclass(frozen=True)
class Run:
    plain: Curve
    with_metric: Curve
    live_gap: float
    """The most by which `plain` differs from a test of the learning device at that moment."""
    float32: float
    """The final accuracy, had the prototypes never been rounded."""


def run_devices(encoder: CachedEncoder, draw: Draw) -> Run:
    labels = list(draw.taught)
    stops = {len(labels) * part // LIVE_TESTS for part in range(1, LIVE_TESTS + 1)}
    live: Curve = {}
    with_metric: Curve = {}
    with running_fleet(encoder, clients=1, plain=False) as fleet:
        (client,) = fleet.clients
        predict = partial(answers, client, encoder)
        for count, label in enumerate(labels, 1):
            client.learn(label, draw.taught[label])
            if count in stops:
                client.sync()
                client.configure(classifier="metric")
                with_metric[count] = accuracy(predict, draw.tests, labels[:count])
                client.configure(classifier="euclidean")
                live[count] = accuracy(predict, draw.tests, labels[:count])
        fleet.listener.configure(classifier="euclidean")
        fleet.listener.sync()
        plain = _curve_from_rankings(fleet.listener, encoder, draw)
    return Run(
        plain,
        with_metric,
        live_gap=max(abs(plain[count] - live[count]) for count in live),
        float32=float32_accuracy(encoder, draw.taught, draw.tests),
    )


def _curve_from_rankings(device: Device, encoder: CachedEncoder, draw: Draw) -> Curve:
    """The accuracy after every class, from one question an image instead of hundreds.

    A prototype never moves, so an image is right from its own class's lesson until the first
    lesson of a class that the device ranks higher.
    """
    order = {label: index for index, label in enumerate(draw.taught)}
    hits = np.zeros(len(order))
    for label, index in order.items():
        for vector in encoder.vectors(draw.tests[label]):
            ranking = [order[one.label] for one in device.classify(vector, labels=order).candidates]
            beaten_at = min(ranking[: ranking.index(index)], default=len(order))
            hits[index:beaten_at] += 1 / len(draw.tests[label])
    return {count: 100 * float(hit) / count for count, hit in enumerate(hits, 1)}


def float32_accuracy(encoder: CachedEncoder, taught: Images, tests: Images) -> float:
    """The reference that the product is held to: the nearest exact mean of all the examples."""
    labels = list(taught)
    means = np.stack([encoder.vectors(paths).mean(axis=0) for paths in taught.values()])

    def predict(paths: Sequence[Path]) -> list[str]:
        return [
            labels[np.square(means - one).sum(axis=1).argmin()] for one in encoder.vectors(paths)
        ]

    return accuracy(predict, tests, labels)


def tasks_of(draw: Draw) -> list[Images]:
    """The same order of classes, in groups: retraining after each one would take hours."""
    labels = list(draw.taught)
    size = -(-len(labels) // TASKS)
    return [
        {label: draw.taught[label] for label in labels[start : start + size]}
        for start in range(0, len(labels), size)
    ]
