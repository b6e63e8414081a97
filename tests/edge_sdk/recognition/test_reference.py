"""The threshold's promise, and the shapes of the clusters and the regions."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from edge_sdk.protocol.merging.centres import cluster, to_steps, unit
from edge_sdk.recognition.reference import (
    Good,
    failing_regions,
    fit,
    heat_of,
    pictures_for,
    score_of,
    threshold_of,
)

KINDS = np.random.default_rng(0).normal(size=(6, 24))


def patches(random):
    """Pictures differ in how noisy they are."""
    noise = random.normal(size=(100, 24)) * random.uniform(0.4, 0.6)
    return unit(KINDS[random.integers(0, len(KINDS), 100)] + noise)


@pytest.mark.parametrize(("pictures", "rate"), [(19, 0.05), (29, 0.2)])
def test_good_pictures_fail_at_about_the_stated_rate(pictures, rate):
    random, failed = np.random.default_rng(1), []
    for _ in range(30):
        goods = [Good(to_steps(patches(random)), sight, 1) for sight in range(pictures)]
        reference, _ = fit("aaaa", goods, None)
        heats = (heat_of(patches(random), reference.centres, reference.level) for _ in range(40))
        failed += [score_of(heat) > threshold_of(reference, rate) for heat in heats]
    assert 0.4 * rate < np.mean(failed) < 1.4 * rate


def test_the_pictures_that_a_rate_takes():
    assert [pictures_for(rate) for rate in (0.5, 0.1, 0.05, 0.03, 0.01)] == [1, 9, 19, 33, 99]


def test_a_wholly_foreign_picture_is_not_forgiven_for_being_even():
    heat = heat_of(unit(np.tile([1.0, 1.0], (50, 1))), unit(np.array([[1.0, 0.0]])), level=0.1)
    assert score_of(heat) == pytest.approx(1 - 0.5**0.5 - 0.05)


@given(arrays(np.int8, st.tuples(st.integers(1, 60), st.just(3))), st.integers(1, 20))
def test_no_cluster_is_small_whatever_the_rows(rows, most):
    sizes = np.bincount(np.concatenate(cluster([rows[:7], rows[7:]], most, least=8)))
    assert (sizes.sum(), len(sizes) <= most) == (len(rows), True)
    assert sizes.min() >= min(8, len(rows))


@given(arrays(bool, (6, 7)))
def test_regions_cover_what_fails_and_have_no_idle_edge(failing):
    covered = np.zeros_like(failing)
    for place in failing_regions(failing.astype(np.float32), 0.5):
        covered[place], part = True, failing[place]
        assert all(edge.any() for edge in (part[0], part[-1], part[:, 0], part[:, -1]))
    assert covered[failing].all()
