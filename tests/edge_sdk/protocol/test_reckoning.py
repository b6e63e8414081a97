"""Adding up accounts of the same examples."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from edge_sdk import FormatError
from edge_sdk.base.labels import clean_label
from edge_sdk.protocol.items.contribution import Batch, batch_id, check_mean, is_keyed
from edge_sdk.protocol.items.edits import Removal, Rename, Withdrawal, decode_edit
from edge_sdk.protocol.merging.looks import Sample, choose_look, stands_apart, variant_of
from edge_sdk.protocol.merging.prototype import Prototype
from edge_sdk.protocol.merging.reckoning import Reckoning
from edge_sdk.protocol.merging.renames import Renames
from edge_sdk.protocol.merging.spares import Spare, follow_edits
from edge_sdk.protocol.plan import Space

SIZES = (5, 1, 3, 2, 7, 1)
MEANS = np.random.default_rng(0).normal(size=(len(SIZES), 8)).astype("<f2")

subsets = st.sets(st.integers(0, len(SIZES) - 1))


def batch(number):
    return bytes([number + 1]) * 16


def merged(numbers, *, listed=True):
    roster = {batch(n): SIZES[n] for n in numbers}
    mean = np.average(MEANS[list(numbers)].astype(float), axis=0, weights=list(roster.values()))
    return Prototype("cat", "", sum(roster.values()), mean.astype("<f2"), roster if listed else {})


def reckon(own, spares):
    reckoning = Reckoning()
    for number in own:
        reckoning.add_contribution(merged([number]), 0)
    needed = reckoning.add_spares(spares)
    (whole,) = reckoning.prototypes("cat")
    return whole, [spare for spare, _ in needed]


@given(own=subsets, packs=st.lists(subsets.filter(bool), min_size=1, max_size=4))
def test_every_example_counts_once_in_any_order(own, packs):
    spares = [Spare(merged(numbers), False) for numbers in packs]
    whole, needed = reckon(own, spares)
    assert whole.count == merged(own.union(*packs)).count
    for again in (spares[::-1], needed):
        assert reckon(own, again)[0].encode() == whole.encode()
    if len(needed) < 2:
        np.testing.assert_allclose(whole.mean, merged(own.union(*packs)).mean, atol=0.005)


@given(own=subsets, packs=st.lists(subsets.filter(bool), min_size=1, max_size=4))
def test_without_rosters_the_largest_account_counts(own, packs):
    spares = [Spare(merged(numbers, listed=False), False) for numbers in packs]
    whole, needed = reckon(own, spares)
    assert whole.count == max(sum(SIZES[n] for n in numbers) for numbers in (own, *packs))
    assert len(needed) == 1


@pytest.mark.parametrize("listed", [True, False])
def test_a_spare_follows_edits(listed):
    def after(*edits):
        spares = follow_edits([Spare(merged([0, 1], listed=listed), False)], edits, Renames(edits))
        return [(one.label, Spare.decode(one.encode(), normalised=False).count) for one in spares]

    one, rest = Withdrawal(batch(0), "cat", (b"a",)), Withdrawal(batch(0), "cat", (b"b",) * 4)
    rename = Rename(1, "cat", "kitten")
    assert after(one) == [("cat", 5)]
    assert after(rename, one) == [("kitten", 5)]
    assert after(one, rest, Withdrawal(batch(1), "cat", (b"c",))) == []
    assert after(rename, Removal("kitten", b"")) == []
    assert after(Removal("kitten", b""), rename) == [("kitten", 6)]
    assert after(Withdrawal(batch(2), "cat", (b"d",))) == [("cat", 6 if listed else 5)]


def test_a_fresh_spare_replaces_one_with_a_withdrawn_example_in_its_mean():
    stale = Spare(merged([0, 1]), False).withdrawing(batch(1), 1)
    fresh = Spare(merged([0]), False)
    assert reckon([], [stale, fresh])[1] == [fresh]


def test_what_subtraction_leaves_is_a_possible_mean():
    vectors = np.random.default_rng(0).normal(1, 1, (20_000, 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    whole, most = (
        Prototype("cat", "", len(part), part.mean(axis=0).astype("<f2"))
        for part in (vectors, vectors[1:])
    )
    rest = whole.less(most, normalised=True)
    check_mean(rest.mean, rest.count, Space("aaaa", 16, normalised=True))
    with pytest.raises(FormatError):
        check_mean(whole.less(most, normalised=False).mean, 1, Space("aaaa", 16, normalised=True))


@pytest.mark.parametrize("variant", ["", "bagged", "‡", "a ‡2", "x" * 200, "x" * 197 + " y"])
def test_far_samples_fill_the_looks_and_then_spare_the_first(variant):
    looks = {}
    for mean in np.eye(12):
        name = choose_look(variant, Sample(50, mean, None), looks)
        assert name != variant or not looks
        looks.setdefault(name, Sample(50, mean))
    first, *later = looks
    assert (first, [clean_label(name) for name in later]) == (variant, later)
    assert choose_look(variant, Sample(3, np.eye(12)[4], None), looks) == later[3]
    assert {variant_of(name) for name in later} == {variant[:198].rstrip()}
    assert [stands_apart(name, looks) for name in looks] == [False] + [True] * 8


def test_a_mean_from_before_looks_is_not_counted_beside_its_halves():
    halves = [Prototype("cat", "", 5, np.eye(8, dtype="<f2")[n], {batch(n): 5}) for n in (0, 1)]
    mixed = Spare(Prototype("cat", "", 10, (halves[0].mean + halves[1].mean) / 2), True)
    for returned in (1, 2):
        reckoning = Reckoning()
        for half, look in zip(halves[:returned], ("", "‡2"), strict=False):
            reckoning.add_merged(replace(half, variant=look), listed=True)
        assert len(reckoning.add_spares([mixed])) == 2 - returned
        assert sum(one.count for one in reckoning.prototypes("cat")) == 10


def test_a_batch_that_two_looks_share_is_counted_whole():
    reckoning, whole = Reckoning(), merged([3])
    for look in ("", "‡2"):
        half = replace(whole, variant=look, count=1, roster={batch(3): 1})
        reckoning.add_merged(half, listed=True)
    assert reckoning.add_spares([Spare(whole, False)]) == []


def test_a_spare_is_not_added_to_a_far_look_that_may_hold_it():
    part = Prototype("cat", "", 5, np.eye(8, dtype="<f2")[0], {batch(0): 5})
    whole = Prototype("cat", "", 55, (part.mean + 10 * np.eye(8, dtype="<f2")[1]) / 11)
    reckoning = Reckoning()
    reckoning.add_merged(whole, listed=False)
    reckoning.add_spares([Spare(part, True)])
    assert [one.count for one in reckoning.prototypes("cat")] == [55, 0]


def test_a_spare_without_a_roster_outlasts_lessons_that_cannot_be_in_it():
    good = Spare(Prototype("cat", "", 5, np.eye(8, dtype="<f2")[0]), True)
    for wrong in (5, 50):
        reckoning = Reckoning()
        far = Prototype("cat", "", wrong, np.eye(8, dtype="<f2")[1], {batch(0): wrong})
        reckoning.add_merged(far, listed=True)
        assert [spare for spare, _ in reckoning.add_spares([good])] == [good]
    aside = decode_edit(Withdrawal(batch(0), "cat", (b"12345678",), aside=True).encode())
    assert follow_edits([good], [aside] * 9, Renames([]))[0].count == 5


@given(st.lists(st.builds(Rename, st.integers(1, 5), *[st.sampled_from("abcd")] * 2), max_size=8))
def test_renames_apply_in_their_order_however_they_are_looked_up(edits):
    renames = Renames(edits)
    for start, heard in ((label, heard) for label in "abcd" for heard in range(6)):
        label, concerned = start, {start}
        for rename in sorted(set(edits)):
            label = rename.to if rename.counter > heard and rename.label == label else label
            concerned |= {rename.to} if rename.label in concerned else set()
        assert renames.label_of(Batch(b"", start, "", heard)) == label
        assert renames.concerned_by([Removal(start, b"")]) == concerned <= renames.kin([start])


def test_the_batches_of_a_lesson_share_the_start_of_their_ids():
    first = Batch(batch_id(b"some pictures"), "cat")
    second = Batch(batch_id(b"more pictures", first.lesson), "cat")
    assert (first.is_sequel, second.is_sequel, second.lesson) == (False, True, first.id[:8])
    released = Batch(random.Random(0).randbytes(16), "cat")
    assert [is_keyed(one.id) for one in (first, second, released)] == [True, True, False]
    assert not released.is_sequel
