"""Accuracy as the paper counts it: every class weighs the same."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.incremental.draws import Images, files_of

Predict = Callable[[Sequence[Path]], Sequence[str | None]]


def by_class(predict: Predict, tests: Images, labels: Iterable[str]) -> dict[str, float]:
    """For each of `labels`, the percentage of its test images that get that label."""
    asked = {label: tests[label] for label in labels}
    paths = files_of(asked)
    answers = dict(zip(paths, predict(paths), strict=True))
    return {label: 100 * fmean(answers[path] == label for path in asked[label]) for label in asked}


def mean_over(scores: Mapping[str, float], labels: Iterable[str]) -> float:
    return fmean(scores[label] for label in labels)


def accuracy(predict: Predict, tests: Images, labels: Iterable[str]) -> float:
    return fmean(by_class(predict, tests, labels).values())
