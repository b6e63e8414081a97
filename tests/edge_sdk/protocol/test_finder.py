"""Sketches of a finder: their format, their checks, and how they merge."""

import json
import random

import msgpack
import numpy as np
import pytest
from hypothesis import given, strategies as st

from edge_sdk import FormatError
from edge_sdk.protocol.items.finder import Piece, merge_pieces, read_result, sketch
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.protocol.merging.regressions import Regression
from edge_sdk.recognition.finder import Tally
from tests import GOLDEN
from tests.edge_sdk.protocol.test_formats import any_value


def pieces_of(seed, frames=2, dimensions=6, space="abcd"):
    chance, tally = np.random.default_rng(seed), Tally(space, dimensions)
    for _ in range(frames):
        patches = chance.normal(size=(8, 8, dimensions)).astype(np.float32) / dimensions**0.5
        tally.add(patches, np.array([[0.2, 0.2, 0.4, 0.5, 1]]), 1)
    ids = tuple(bytes([number + 1]) * 8 for number in range(frames))
    return sketch(tally.solve(), Basis(bytes([seed]) * 16, ids))


def merged(bodies):
    return merge_pieces(list(map(Piece.decode, bodies)))


def test_a_lesson_fits_in_64_kb_and_each_piece_suits_a_slow_link():
    sizes = list(map(len, pieces_of(1, frames=32, dimensions=768)))
    assert (sum(sizes) < 50_000, max(sizes) < 8_500) == (True, True)


def test_stored_pieces_and_a_stored_result_are_read():
    stored = json.loads((GOLDEN / "finder-v1.json").read_text())
    (theirs,) = read_result(bytes.fromhex(stored["result"]))
    (ours,) = read_result(merged(map(bytes.fromhex, stored["pieces"])))
    assert (ours.members, ours.finder.frames) == (theirs.members, 4)
    for name, head in ours.finder.heads.items():
        assert head.weights == pytest.approx(theirs.finder.heads[name].weights, abs=2e-3)


@given(st.randoms(use_true_random=False))
def test_the_result_is_a_function_of_the_set(chance: random.Random):
    bodies = [body for seed in range(3) for body in pieces_of(seed)] + pieces_of(3, space="other")
    assert merged(chance.sample(bodies, len(bodies))) == merged(bodies)


def test_of_two_sketches_of_one_batch_the_fuller_counts():
    assert merged(pieces_of(1, frames=2) + pieces_of(1, frames=3)) == merged(pieces_of(1, frames=3))


def test_any_pieces_that_have_arrived_make_a_result():
    first, *later = pieces_of(1)
    assert [len(read_result(merged(some))) for some in ([], later, [first])] == [0, 0, 1]
    assert len(read_result(merged(pieces_of(1) + pieces_of(2, dimensions=9)))) == 2


@given(st.integers(0, 2**32), st.integers(2, 5))
def test_at_full_rank_merging_solves_for_all_the_data(seed, parts):
    chance = np.random.default_rng(seed)
    inputs, targets = chance.normal(size=(parts, 9, 5)), chance.normal(size=(parts, 9, 2))
    own = [Regression.solve(x.T @ x, x.T @ y, 0.5, 5) for x, y in zip(inputs, targets, strict=True)]
    x, y = np.concatenate(inputs), np.concatenate(targets)
    expected = np.linalg.solve(x.T @ x + 0.5 * parts**0.5 * np.eye(5), x.T @ y)
    assert Regression.merge(own, 5, 0).weights == pytest.approx(expected, abs=1e-4)


def halves(value, count=7):
    return np.full(count, value, "<f2").tobytes()


@pytest.mark.parametrize(
    ("piece", "changes", "message"),
    [
        (0, {"centres": {"weights": halves(np.nan)}}, "NaN"),
        (0, {"centres": {"weights": halves(1, 8)}}, "is not 7 rows"),
        (0, {"centres": {"weights": halves(6e4)}}, "beyond 100"),
        (0, {"centres": {"floor": 1e30}}, "outside"),
        (0, {"boxes": {"ridge": 0.0}}, "outside"),
        (0, {"inputs": 10**6}, "outside"),
        (0, {"v": 2}, "format version 2"),
        (1, {"scales": np.full(7, np.inf, "<f4").tobytes()}, "NaN or infinity"),
        (1, {"scales": np.full(7, 1e30, "<f4").tobytes()}, "too large"),
        (1, {"steps": b"short"}, "is not a row"),
    ],
)
def test_a_harmful_piece_is_refused(piece, changes, message):
    fields = msgpack.unpackb(pieces_of(1)[piece])
    for name, value in changes.items():
        fields[name] = fields[name] | value if isinstance(value, dict) else value
    with pytest.raises(FormatError, match=message):
        Piece.decode(msgpack.packb(fields))


@given(st.data())
def test_whatever_is_let_in_can_be_merged_and_read(data):
    bodies = pieces_of(1) + pieces_of(2)
    fields = msgpack.unpackb(bodies.pop(data.draw(st.integers(0, 2))))
    target = data.draw(st.sampled_from([fields, fields.get("centres", fields)]))
    target[data.draw(st.sampled_from(sorted(target)))] = data.draw(any_value)
    try:
        Piece.decode(body := msgpack.packb(fields))
    except FormatError:
        return
    assert read_result(merged([body, *bodies]))


def test_sketches_at_every_limit_still_give_a_result_that_devices_take():
    bodies = []
    for seed in range(5):
        first, centres, _ = map(msgpack.unpackb, pieces_of(seed, frames=1))
        first["centres"] |= {"weights": halves(100), "ridge": 1.0, "floor": 0.0}
        bodies.append(msgpack.packb(first))
        steps = np.random.default_rng(seed).integers(-127, 128, 7 * 2, np.int8).tobytes()
        lot, scales = Piece.decode(bodies[-1]).lot, np.full(2, 2, "<f4").tobytes()
        bodies.append(msgpack.packb(centres | {"lot": lot, "steps": steps, "scales": scales}))
    assert read_result(merged(bodies))[0].finder.frames == 5
