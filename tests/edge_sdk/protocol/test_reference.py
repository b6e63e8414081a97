"""A reference's pieces, their merge, and the index."""

import json
import random

import msgpack
import numpy as np
import pytest
from hypothesis import given, strategies as st

from edge_sdk import FormatError
from edge_sdk.protocol.chunks import FileRef
from edge_sdk.protocol.items.index import encode_index, read_index
from edge_sdk.protocol.items.kinds import Basis
from edge_sdk.protocol.items.reference import (
    Member,
    Piece,
    Reference,
    merge_pieces,
    read_result,
    sketch,
)
from edge_sdk.protocol.merging.centres import unit
from tests import ROOT
from tests.edge_sdk.protocol.test_finder import any_value


def pieces_of(seed, shape=(5, 4), pictures=2, pinned=0):
    chance = np.random.default_rng(seed)
    scores = np.sort(chance.uniform(0.2, 0.4, pictures))[::-1]
    reference = Reference(
        "aaaa", pictures, unit(chance.normal(size=shape)), scores, pictures, 0, 0, 0.1, 0.3, pinned
    )
    basis = Basis(chance.bytes(16), tuple(chance.bytes(8) for _ in range(pictures)))
    return sketch(reference, Member(chance.bytes(8), basis))


def merged(bodies):
    return merge_pieces(list(map(Piece.decode, bodies)))


def test_the_merge_is_the_same_in_any_order_and_counts_no_half_sketch():
    bodies = [body for seed in range(4) for body in pieces_of(seed, (100, 100))]
    shuffled = random.Random(0).sample(bodies, len(bodies)) + pieces_of(9, (100, 100))[:-1]
    ((reference, members),) = read_result(content := merged(bodies))
    assert (merged(shuffled), reference.pictures, len(members)) == (content, 8, 4)
    assert 200 < len(reference.centres) <= 240


def test_a_pinned_centre_outlives_any_merge():
    own = pieces_of(0, (100, 100), pinned=3)
    ((alone, _),) = read_result(merged(own))
    others = [body for seed in range(1, 9) for body in pieces_of(seed, (100, 100))]
    ((among, _),) = read_result(merged(others + own))
    assert (among.pinned, among.centres[:3].tolist()) == (3, alone.centres[:3].tolist())


def test_a_reference_stays_under_200_kb_and_a_piece_suits_a_slow_link():
    many = [body for seed in range(450) for body in pieces_of(seed, (1, 768), pictures=32)]
    assert read_result(content := merged(many))[0].reference.scored == 450 * 32
    assert 190_000 < len(content) < 200_000
    assert max(map(len, pieces_of(0, (240, 768), pictures=32))) < 8500


@pytest.mark.parametrize(
    ("piece", "changes"),
    [
        (0, {"scores": np.array([np.nan, 0], "<f2").tobytes()}),
        (0, {"scores": np.array([9, 0], "<f2").tobytes()}),
        (0, {"scored": 3}),
        (0, {"floor": 1e9}),
        (0, {"level": float("nan")}),
        (0, {"promised": 0}),
        (0, {"ids": bytes(range(8 * 32)) + bytes(8)}),
        (1, {"centres": bytes(7)}),
        (1, {"centres": bytes(4 * 241)}),
        (1, {"dimensions": 10**6}),
    ],
)
def test_a_harmful_piece_is_refused(piece, changes):
    with pytest.raises(FormatError, match=next(iter(changes))):
        Piece.decode(msgpack.packb(msgpack.unpackb(pieces_of(1)[piece]) | changes))


@given(st.data())
def test_whatever_is_let_in_can_be_merged_and_read(data):
    bodies = pieces_of(1) + pieces_of(2)
    fields = msgpack.unpackb(bodies.pop(data.draw(st.integers(0, 1))))
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(any_value)
    try:
        Piece.decode(body := msgpack.packb(fields))
    except FormatError:
        return
    assert read_result(merged([body, *bodies]))


def test_the_golden_bytes_are_read():
    golden = json.loads((ROOT / "tests" / "golden" / "reference-v1.json").read_bytes())
    result, index = (bytes.fromhex(golden[name]) for name in ("result", "index"))
    assert merged(map(bytes.fromhex, golden["pieces"])) == result
    assert read_result(result)[0].reference.centres.shape == (10, 4)
    assert encode_index(read_index(index)) == index
    assert read_index(index) == {"a/b": FileRef.of(result)}
