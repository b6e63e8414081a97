from fractions import Fraction

import numpy as np
from hypothesis import given, strategies as st

from edge_sdk.protocol.items.contribution import Batch
from edge_sdk.protocol.items.edits import Rename
from edge_sdk.protocol.merging.prototype import ExactSum
from edge_sdk.protocol.merging.renames import Renames

halves = st.floats(width=16, allow_nan=False, allow_infinity=False)
terms = st.lists(st.tuples(st.integers(1, 1024), halves), min_size=1, max_size=12)


def total_of(terms):
    total = ExactSum.zero(1)
    for count, value in terms:
        total = total.plus(count, np.array([value], "<f2"))
    return total


@given(terms, st.randoms())
def test_any_order_gives_the_exact_mean_rounded(terms, chance):
    exact = sum(count * Fraction(value) for count, value in terms) / sum(c for c, _ in terms)
    shuffled = chance.sample(terms, len(terms))
    assert total_of(shuffled).to_bytes() == total_of(terms).to_bytes()
    assert total_of(terms).prototype(("a", "")).mean[0] == np.float16(float(exact))


@given(terms, terms)
def test_taking_terms_back_leaves_no_trace(kept, withdrawn):
    undone = [(-count, value) for count, value in withdrawn]
    assert total_of(withdrawn + kept + undone).to_bytes() == total_of(kept).to_bytes()


def test_the_largest_values_do_not_overflow():
    total = total_of([(2**30, 65504.0), (2**30, 65504.0), (2**31, -32752.0)])
    assert total.prototype(("a", "")).mean[0] == np.float16(16376)


labels = st.sampled_from("abcd")


@given(st.lists(st.builds(Rename, st.integers(1, 4), labels, labels)), labels, st.randoms())
def test_renames_agree_in_any_order_and_concern_every_class_they_move(renames, label, chance):
    batch, shuffled = Batch(bytes(16), label), chance.sample(renames, len(renames))
    assert Renames(shuffled).label_of(batch) == Renames(renames).label_of(batch)
    before, after = Renames(renames[1:]).label_of(batch), Renames(renames).label_of(batch)
    assert before == after or before in Renames(renames).concerned_by(renames[:1])
