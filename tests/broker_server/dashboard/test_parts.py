import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st

from broker_server.dashboard import atlas
from broker_server.dashboard.atlas import NEIGHBOURS, Atlas, nearest_strangers
from broker_server.dashboard.listing import PAGE_ROWS, Listing, Query
from broker_server.dashboard.memo import Memo
from broker_server.database.survey import Tally
from edge_sdk.protocol.metric import Metric


def names(rows):
    return Listing(rows, name=str, orders={"length": len})


def test_names_sort_as_people_count_and_are_found_without_case_or_accents():
    listing = names(["till-10", "Till-2", "Crème brûlée", "100%", "Яблоко", "a_b"])
    assert listing.rows == ["100%", "a_b", "Crème brûlée", "Till-2", "till-10", "Яблоко"]
    for search, found in {
        "BRULEE creme": "Crème brûlée",
        "яБЛ": "Яблоко",
        "%": "100%",
        "_": "a_b",
    }.items():
        assert listing.page(Query(search)).rows == [found]


@given(st.sets(st.text(max_size=4), max_size=50), st.sampled_from(["", "-name", "-length", "?"]))
def test_the_pages_hold_every_row_once(rows, sort):
    listing, last = names(rows), max(1, -(-len(rows) // PAGE_ROWS))
    paged = [row for n in range(last) for row in listing.page(Query("", sort, n + 1)).rows]
    assert sorted(paged) == sorted(rows)
    assert [listing.page(Query("", sort, n)).number for n in (-3, 10**30)] == [1, last]


@pytest.mark.parametrize("keys", [1, 5])
def test_work_keeps_to_its_share_and_starves_no_key(keys):
    now, runs = [0.0], []
    memo = Memo(0.02, keep=keys, clock=lambda: now[0])

    def work(key):
        now[0] += 0.1
        runs.append(key)

    while now[0] < 2000:
        now[0] += 0.5
        for key in range(keys):
            memo.get(key, now[0], lambda key=key: work(key))
    assert 0.1 * len(runs) / now[0] == pytest.approx(0.02, rel=0.05)
    assert min(map(runs.count, range(keys))) > 0.9 * len(runs) / keys


def test_nobody_waits_for_a_result_that_is_being_replaced():
    memo, begun, finish = Memo(1, clock=lambda: 0), threading.Event(), threading.Event()
    memo.get("key", 1, lambda: "old")

    def slowly():
        begun.set()
        return finish.wait(30) and "new"

    with ThreadPoolExecutor() as threads:
        replacing = threads.submit(memo.get, "key", 2, slowly)
        begun.wait(30)
        assert memo.get("key", 2, lambda: "twice") == "old"
        assert (memo.is_preparing("key"), memo.is_preparing("other")) == (False, True)
        finish.set()
        assert replacing.result() == memo.get("key", 2, lambda: "twice") == "new"


def test_a_failure_is_not_hidden_behind_an_old_result():
    memo = Memo(1, clock=lambda: 0)
    memo.get("key", 1, lambda: "old")
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            memo.get("key", 2, lambda: 1 / 0)


@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_blocks_find_the_neighbours_that_the_whole_matrix_does(count, monkeypatch):
    monkeypatch.setattr(atlas, "_BLOCK_DISTANCES", 2000)
    chance = np.random.default_rng(count)
    points, owners = chance.normal(size=(count, 5)).astype("f4"), np.arange(count) // 3
    whole = np.linalg.norm(points[:, None] - points, axis=2)
    whole[owners[:, None] == owners] = np.inf
    expected = np.sort(np.c_[whole, np.full((count, NEIGHBOURS), np.inf)])[:, :NEIGHBOURS]
    assert nearest_strangers(points, owners)[1] == pytest.approx(expected, rel=1e-4)


def atlas_of(means, labels=None, metric=None, before=None):
    labels = labels or [str(row) for row in range(len(means))]
    tallies = [Tally(label, str(row), 1000) for row, label in enumerate(labels)]
    return Atlas(tallies, np.array(means, "f4"), metric, before or {})


def closest(atlas):
    return [{atlas.keys[pair.first][0], atlas.keys[pair.second][0]} for pair in atlas.pairs]


def test_pairs_are_ranked_in_the_fleets_metric():
    means, labels = [[0, 0], [3, 0], [0, 1]], ["cup", "cup in other light", "mug"]
    light_counts_little = Metric(2, np.array([10, 0], "<f2").tobytes(), 1.0, 100)
    assert closest(atlas_of(means, labels))[0] == {"cup", "mug"}
    assert closest(atlas_of(means, labels, light_counts_little))[0] == {"cup", "cup in other light"}


def test_a_class_is_not_confused_with_its_variants_and_a_pair_is_listed_once():
    assert closest(atlas_of([[0], [0.1], [5], [5.1]], ["a", "a", "b", "b"])) == [{"a", "b"}]


@pytest.mark.parametrize(
    "means", [[[1.0]], [[1.0, 2.0]] * 30, [[6e4] * 3, [-6e4] * 3], [[n] for n in range(12)]]
)
@pytest.mark.filterwarnings("error")
def test_odd_prototypes_still_get_places_of_their_own(means):
    places = atlas_of(means).places
    assert np.isfinite(places).all()
    assert len(set(places.tolist())) == len(means)


def test_the_map_keeps_families_together_and_holds_still_when_a_class_arrives():
    chance = np.random.default_rng(0)
    family = np.arange(121) % 10
    means = chance.normal(size=(10, 32))[family] + 0.4 * chance.normal(size=(121, 32))
    first = atlas_of(means[:-1])
    second = atlas_of(means, before=dict(zip(first.keys, first.places, strict=True)))
    gaps = np.abs(second.places[:, None] - second.places) + np.diag(np.full(121, np.inf))
    assert (family[gaps.argmin(axis=1)] == family).all()
    assert np.abs(second.places[:-1] - first.places).mean() < 0.03 * first.places.std()
