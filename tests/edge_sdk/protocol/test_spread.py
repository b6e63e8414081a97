import msgpack
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from edge_sdk.errors import FormatError
from edge_sdk.protocol.items.spread import Spread, measure_spread
from edge_sdk.protocol.wire import MAX_DIMENSIONS, Fields
from tests.edge_sdk.recognition.worlds import World, seal


def wire_bytes(spread):
    return len(msgpack.packb(spread.fields()))


def read(fields, *, count=3, dimensions=2):
    return Spread.read(Fields(fields, "contribution"), count=count, dimensions=dimensions)


def halves(*numbers):
    return np.array(numbers, "<f2").tobytes()


def test_five_examples_are_described_completely():
    vectors = World().shots(0, 5)
    spread = measure_spread(vectors, share=True)
    directions = np.frombuffer(spread.directions, "<f2").reshape(4, -1).astype(float)
    covariance = np.cov(vectors.T, bias=True)
    assert directions.T @ directions == pytest.approx(covariance, abs=2e-5)
    assert spread.variance == pytest.approx(np.trace(covariance))


@pytest.mark.parametrize("count", [20, 200], ids=["fewer than dimensions", "more"])
def test_more_examples_keep_the_strongest_directions(count):
    vectors = World().shots(0, count)
    directions = np.frombuffer(measure_spread(vectors, share=True).directions, "<f2").reshape(4, -1)
    strongest = np.linalg.eigvalsh(np.cov(vectors.T, bias=True))[::-1][:4]
    assert np.square(directions, dtype=float).sum(axis=1) == pytest.approx(strongest, rel=1e-2)


def test_one_example_or_identical_ones_have_no_spread():
    for count in (1, 4):
        assert measure_spread(World().shots(0, 1).repeat(count, axis=0), share=True).fields() == {}


def test_sizes_on_the_wire():
    vectors = World(dimensions=384).shots(0, 100)
    assert wire_bytes(measure_spread(vectors, share=False)) <= 25
    assert wire_bytes(measure_spread(vectors, share=True)) <= 3300
    assert len(seal(vectors[:20]).encode()) <= 4500
    for dimensions in (1875, 2048, 7500, MAX_DIMENSIONS):
        vectors = np.random.default_rng(0).normal(size=(6, dimensions)).astype(np.float32)
        assert wire_bytes(measure_spread(vectors, share=True)) <= 16_000


@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=7),
        elements=st.floats(-65504, 65504, width=32) | st.floats(-(2**-20), 2**-20, width=32),
    ),
    st.booleans(),
)
def test_whatever_is_measured_is_read_back(vectors, share):
    spread = measure_spread(vectors, share=share)
    assert read(spread.fields(), count=len(vectors), dimensions=vectors.shape[1]) == spread


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"variance": -1.0}, "'variance' is -1.0"),
        ({"variance": float("nan")}, "'variance' is nan"),
        ({"variance": 1e300}, "'variance' is 1e"),
        ({"variance": "1"}, "'variance' is str"),
        ({"variance": 9, "directions": halves(1, 1, 1)}, "rows of 2 numbers"),
        ({"variance": 9, "directions": halves(1, 1, 1, 1, 1, 1)}, "under 3 rows"),
        ({"variance": 9, "directions": halves(1, np.inf)}, "NaN or infinity"),
        ({"variance": 9, "directions": halves(100, 0)}, "more than the whole variance"),
        ({"directions": halves(1, 0)}, "more than the whole variance"),
    ],
)
def test_impossible_spread_is_refused(fields, message):
    with pytest.raises(FormatError, match=message):
        read(fields)


def test_single_example_cannot_claim_a_variance():
    with pytest.raises(FormatError, match="'variance'"):
        read({"variance": 0.5}, count=1)
