import random
import tracemalloc
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, strategies as st

from edge_sdk.errors import FormatError
from edge_sdk.protocol.metric import MAX_METRIC_BYTES, Metric
from edge_sdk.protocol.wire import MAX_DIMENSIONS
from edge_sdk.recognition.fitting import MAX_FIT_CONTRIBUTIONS, fit_metric
from tests import GOLDEN
from tests.edge_sdk.recognition.worlds import World, groups_of, seal

GOLDEN_FILE = GOLDEN / "metric-v1.msgpack"


def covariance(metric):
    factor = np.frombuffer(metric.factor, "<f2").reshape(-1, metric.dimensions).astype(float)
    return np.eye(metric.dimensions) + factor.T @ factor


def test_golden_file_is_read_and_written_unchanged():
    metric = Metric.decode(GOLDEN_FILE.read_bytes(), dimensions=3)
    assert metric == Metric(3, np.array([[2, 0, 0], [0, 0, 0.75]], "<f2").tobytes(), 0.25, 12)
    assert metric.encode() == GOLDEN_FILE.read_bytes()
    axes, scales = metric.damping()
    assert axes == pytest.approx(np.array([[1, 0, 0], [0, 0, 1]]))
    assert scales == pytest.approx([5**-0.5, 0.8])


def test_golden_repeats_are_read_and_written_unchanged():
    content = GOLDEN_FILE.with_stem("metric-v1-repeats").read_bytes()
    metric = Metric.decode(content, dimensions=3)
    assert metric.encode() == content
    assert metric.repeats.sizes([[0.5, 0.5, 0], [0.5, 0, 0.5]], [10, 10]).tolist() == [2, 10]


def test_metric_is_the_shrunk_pooled_covariance():
    lessons = World(dimensions=48).lessons(6, 5)
    pooled = np.mean([np.cov(shots.T) for shots in lessons.values()], axis=0)
    floor = np.trace(pooled) / 48 * (0.5 + 0.3 * 48 / 24)
    metric = fit_metric(groups_of(lessons))
    assert covariance(metric) == pytest.approx(np.eye(48) + pooled / floor, abs=0.02)
    assert (metric.variance, metric.freedom) == (pytest.approx(np.trace(pooled)), 24)


def test_how_examples_were_batched_does_not_matter():
    lessons = World().lessons(8, 5)
    together = fit_metric(groups_of(lessons))
    split = {(label, ""): [seal(shots[:2]), seal(shots[2:])] for label, shots in lessons.items()}
    for other in (fit_metric(split), fit_metric(groups_of(lessons, singly=True))):
        assert covariance(other) == pytest.approx(covariance(together), abs=0.02)
        assert not other.differs_from(together)


def test_same_bytes_in_any_order_and_under_any_labels():
    groups = list(groups_of(World().lessons(6, 4), singly=True).values())
    encodings, shuffler = set(), random.Random(0)
    for _ in range(5):
        shuffler.shuffle(groups)
        named = {(str(at), ""): shuffler.sample(group, 4) for at, group in enumerate(groups)}
        encodings.add(fit_metric(named).encode())
    assert len(encodings) == 1


def test_no_scatter_gives_the_empty_metric():
    empty = fit_metric({})
    assert fit_metric(groups_of(World().lessons(5, 1))) == empty
    assert Metric.decode(empty.encode(), dimensions=96).damping()[0].shape == (0, 96)


def test_without_shared_spread_only_the_variance_is_learned():
    lessons = World().lessons(5, 5)
    metric = fit_metric(groups_of(lessons, share=False))
    assert metric.factor == b""
    assert metric.variance == pytest.approx(fit_metric(groups_of(lessons)).variance)


def test_long_video_does_not_drown_the_other_classes():
    world = World()
    lessons = world.lessons(30, 5)
    video = world.shots(30, 1) + 1e-3 * world.directions(1000).astype(np.float32)
    before, after = (fit_metric(groups_of(each)) for each in (lessons, {**lessons, "x": video}))
    assert after.variance > 0.75 * before.variance


def test_only_a_real_change_is_worth_publishing():
    world = World(dimensions=32)
    groups = groups_of(world.lessons(300, 5))
    published = fit_metric(groups)
    assert not published.differs_from(published)
    assert not fit_metric({**groups, ("new", ""): [seal(world.shots(300, 5))]}).differs_from(
        published
    )

    other_nuisance = fit_metric(groups_of(World(dimensions=32, seed=1).lessons(300, 5)))
    assert Metric(32, other_nuisance.factor, published.variance, 1200).differs_from(published)
    assert Metric(32, published.factor, published.variance * 2, 1200).differs_from(published)
    assert published.differs_from(Metric(32)) and Metric(32).differs_from(published)


def test_metric_fits_64_kb_at_384_dimensions():
    assert (
        50_000 < len(fit_metric(groups_of(World(dimensions=384).lessons(81, 5))).encode()) <= 64_000
    )


def test_cost_is_bounded_at_the_largest_dimension():
    generator = np.random.default_rng(0)
    parts = [
        seal(generator.standard_normal((1, MAX_DIMENSIONS), np.float32))
        for _ in range(MAX_FIT_CONTRIBUTIONS)
    ]
    groups = {(str(kind), ""): parts[kind::8] for kind in range(8)}
    tracemalloc.start()
    metric = fit_metric(groups)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert metric.freedom == 1024 - 8
    assert len(metric.encode()) <= MAX_METRIC_BYTES
    assert Metric.decode(metric.encode(), dimensions=MAX_DIMENSIONS) == metric


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"v": 2}, "format version 2"),
        ({"factor": b"\0" * 8}, "rows of 3 numbers"),
        ({"factor": b"\0" * 6 * 129}, "up to 128 rows"),
        ({"factor": b"\0\x7c" * 3}, "NaN or infinity"),
        ({"factor": b"\0" * 600_000}, "the limit is"),
        ({"variance": float("inf")}, "'variance' is inf"),
        ({"freedom": -1}, "'freedom' is -1"),
        ({"repeats": b"\0" * 70}, "rows of 72 bytes"),
        ({"repeats": b"\0" * 72}, "a size under 1"),
        ({"repeats": b"\xff" * 72}, "NaN, infinity"),
        ({"freedom": None}, "'freedom' is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_metric_is_refused(change, message):
    content = msgpack.packb({**msgpack.unpackb(GOLDEN_FILE.read_bytes()), **change})
    with pytest.raises(FormatError, match=message):
        Metric.decode(content, dimensions=3)


@given(st.integers(0, 60), st.binary(max_size=12))
def test_any_bytes_are_refused_or_give_a_true_distance(at, patch):
    content = bytearray(GOLDEN_FILE.read_bytes())
    content[at : at + len(patch)] = patch
    with suppress(FormatError):
        axes, scales = Metric.decode(bytes(content), dimensions=3).damping()
        assert axes @ axes.T == pytest.approx(np.eye(len(axes)), abs=1e-3)
        assert ((scales > 0) & (scales <= 1)).all()
