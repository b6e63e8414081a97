from itertools import combinations

import pytest
from hypothesis import given, strategies as st

from edge_sdk.recognition.spelling import is_typo, typos_among
from tests.commands import teach


@pytest.mark.parametrize(
    "pair",
    [
        "banana/bananna",
        "apple/aple",
        "orange/ornage",
        "tomato/tomatp",
        "apple/apples",
        "Green apple/green_apple",
        "sour cream/sourcream",
        "crème/creme",
        "молоко/малоко",
        "milk 2 litres/milk 2 litrs",
    ],
)
def test_slips_are_typos(pair):
    assert is_typo(*pair.split("/"))


@pytest.mark.parametrize(
    "pair",
    [
        "cat/car",
        "mouse/house",
        "lemon/melon",
        "plate/paste",
        "article 1001/article 1002",
        "milk 1.5/milk 15",
        "shirt S/shirt M",
        "red pepper/red peach",
        "赤いりんごの箱/青いりんごの箱",
        "ばら/はら",
    ],
)
def test_other_names_are_not(pair):
    assert not is_typo(*pair.split("/"))


@given(st.sets(st.text("ab 1", min_size=4, max_size=7), max_size=12))
def test_the_quick_search_finds_what_comparing_all_would(labels):
    assert list(typos_among(labels)) == [p for p in combinations(sorted(labels), 2) if is_typo(*p)]


def test_a_lesson_warns_once_of_a_new_label_that_looks_like_a_typo(open_device):
    teach(device := open_device(), "banana", 0, range(3))
    (warning,) = teach(device, "bananna", 1, range(3)).warnings
    assert (warning.kind, "'banana'" in warning) == ("typo", True)
    assert teach(device, "bananna", 1, [4]).warnings == ()
