"""A second client, written from docs/internals/classifier.md alone, must give the same answers."""

import itertools

import numpy as np
import pytest

from edge_sdk.recognition.fitting import fit_metric
from tests.edge_sdk.recognition.worlds import World, classifier_of, groups_of, unit


def matrix(content, dimensions):
    return np.frombuffer(content, "<f2").reshape(-1, dimensions).astype(float)


def documented_metric(groups, d):
    scatters, total, freedom = [], 0, 0
    for group in groups.values():
        weights = [min(part.count, 32) for part in group]
        centre = np.average([part.mean.astype(float) for part in group], 0, weights)
        rows = []
        for part, w in zip(group, weights, strict=True):
            k = part.count * (w - 1) / max(part.count - 1, 1)
            rows += [*k**0.5 * matrix(part.spread.directions, d), w**0.5 * (part.mean - centre)]
            total += k * part.spread.variance + rows[-1] @ rows[-1]
        scatters.append(np.transpose(rows) @ rows)
        freedom += sum(weights) - 1
    pairs = list(itertools.permutations(scatters, 2))
    common = (
        d * sum(np.trace(g @ h) for g, h in pairs) / sum(g.trace() * h.trace() for g, h in pairs)
    )
    doubt = np.clip(1 / (common - 1), 0.3, 100)
    values, vectors = np.linalg.eigh(sum(scatters))
    floor = (total - values[-80:].sum() + (0.5 + doubt * d / freedom) * total) / d
    return (
        (vectors * np.sqrt(values.clip(0) / floor)).T[values > floor / 100],
        total / freedom,
        freedom,
    )


def worth(n, v, y):
    return n / (1 + (n - 1) * np.clip((0.13 - v / y) / 0.07, 0, 1))


def documented_size(m, count, metric):
    sketch = np.zeros(16)
    for i, value in enumerate(m):
        sketch[i % 16] += (-1) ** (i // 16) * value
    rows = np.frombuffer(metric.repeats.content, "<f4").reshape(-1, 18)
    return min([count, *(row[0] for row in rows if np.square(sketch - row[2:]).sum() <= row[1])])


def documented_score(x, m, count, metric, background, normalised):
    V, d, n = metric.variance, len(x), documented_size(m, count, metric)
    u = (matrix(background.clutter, d) @ unit(m)).mean()
    r = 0.4 + 0.6 * max(u, 0)
    a = 1 - V if normalised else 1 - V / max(V, m @ m + V * (1 - 1 / n))
    f = worth(metric.freedom + 1, 1 - a, 1 - r) - 1
    if normalised:
        own = (n * m @ m - 1) / max(n - 1, 1e-6)
        n = min(n, worth(count, (1 - m @ m) * count / max(count - 1, 1e-6), 1 - r))
        o = min(n - 1, 31)
        estimates = [(r, 0.5), (own, o), (a, np.clip(f - o, 0, 3))]
    else:
        estimates = [(r, 0.5), (a, f)]
    rho = sum(value * weight for value, weight in estimates) / sum(one[1] for one in estimates)
    t = rho / np.sqrt(rho + (1 - rho) / n)
    g = max(t - u, 0.6 * (1 - t))
    q = 0.42 + 0.2 * g / (g + 1 - t)
    s = unit(x) @ unit(m)
    s -= 2 * max((matrix(background.blanks, d) @ unit(x)).max() - s, 0)
    return 1 / (1 + np.exp(-2.2 * (1 + (s - t) / (g * (1 - q)))))


@pytest.fixture(params=[None, 9.0], ids=["unit", "unnormalised"])
def world(request):
    return World(dimensions=24, nuisance=1.0, noise=1.0, offset=0.7, scale=request.param)


@pytest.fixture
def lessons(world):
    return {str(kind): world.shots(kind, shots) for kind, shots in enumerate([1, 2, 5, 9, 50])}


def test_metric_is_as_documented(lessons):
    groups = groups_of(lessons)
    groups["2", ""] += groups.pop(("1", ""))
    metric, (factor, variance, freedom) = fit_metric(groups), documented_metric(groups, 24)
    sent = matrix(metric.factor, 24)
    assert sent.T @ sent == pytest.approx(factor.T @ factor, abs=5e-3)
    assert (metric.variance, metric.freedom) == (pytest.approx(variance), freedom)


def test_answers_are_as_documented(world, lessons):
    lessons |= {str(kind): world.film(world.shots(kind, kind - 4), 5) for kind in (5, 6)}
    metric, background = fit_metric(groups_of(lessons)), world.background()
    classifier = classifier_of(lessons, background=background)
    means = np.array([shots.mean(axis=0) for shots in lessons.values()], float)
    counts, V = [len(shots) for shots in lessons.values()], metric.variance
    n = np.array([documented_size(*pair, metric) for pair in zip(means, counts, strict=True)])
    assert n[-2:] == pytest.approx([1, 2])
    factor = matrix(metric.factor, 24)
    values, vectors = np.linalg.eigh(np.eye(24) + factor.T @ factor)

    def z(x):
        return (x - means.mean(axis=0)) @ vectors / np.sqrt(values)

    B, e = np.square(z(means)).sum(axis=1).mean(), 0.45 * V / n
    b = max(B - e.mean(), 0.3 * B)
    beta = (
        11 * (1 + (1 - 1 / values).sum()) ** 0.15 * min(1 + V / B, 51) ** 0.3 / (1 + (1 / n).mean())
    )
    for x in [*(world.shots(kind, 1)[0] for kind in range(8)), *world.blanks(2)]:
        delta = np.square(z(x) - z(means) * (b / (b + e))[:, None]).sum(axis=1)
        weights, best = (delta + V / 2) ** -beta, delta.argmin()
        result = classifier.predict(x, labels=lessons)
        candidates = sorted(result.candidates, key=lambda one: one.label)
        assert [one.distance for one in candidates] == pytest.approx(np.sqrt(delta), rel=1e-3)
        assert [one.probability for one in candidates] == pytest.approx(
            weights / weights.sum(), abs=1e-3
        )
        expected = documented_score(
            x, means[best], counts[best], metric, background, world.scale is None
        )
        assert result.score == pytest.approx(expected, abs=1e-3)
