import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from broker_server.rounds.averaging import average


def test_updates_weigh_as_their_example_counts():
    updates = [(1, {"w": np.float32([0, 8])}), (3, {"w": np.float16([4, 0])})]
    mean = average(updates, {})["w"]
    assert (mean.tolist(), mean.dtype) == ([3, 2], np.float32)


def test_counters_are_rounded_and_stay_integers():
    steps = average([(1, {"steps": np.array(10)}), (2, {"steps": np.array(11)})], {})["steps"]
    assert (steps, steps.dtype, steps.shape) == (11, np.int64, ())


def test_large_halves_and_counts_do_not_overflow():
    assert average([(10**9, {"w": np.float16([60000])})] * 2, {})["w"] == 60000


def test_only_the_fusion_share_is_smoothed():
    update = {"fusion.share": np.float32([1]), "fusion.conv.bias": np.float32([1])}
    first = average([(5, update)], {})
    second = average([(5, update)], first)
    assert [first["fusion.share"][0], second["fusion.share"][0]] == pytest.approx([0.1, 0.19])
    assert first["fusion.conv.bias"] == second["fusion.conv.bias"] == 1


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=8), st.randoms())
def test_any_order_gives_numpys_weighted_mean(counts, chance):
    values = np.random.default_rng(counts).normal(size=(len(counts), 5)).astype(np.float32)
    updates = [(count, {"w": row}) for count, row in zip(counts, values, strict=True)]
    chance.shuffle(updates)
    wanted = np.average(values, axis=0, weights=counts)
    np.testing.assert_allclose(average(updates, {})["w"], wanted, rtol=1e-6, atol=1e-9)


def test_the_server_averages_without_torch():
    code = "import sys, broker_server.rounds.operator; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_flower_gives_the_same_average():
    python, data = map(os.environ.get, ("EDGE_FEWSHOT_FLOWER", "EDGE_FEWSHOT_DATA"))
    if not (python and data):
        pytest.skip("set EDGE_FEWSHOT_FLOWER to a Python that has flwr, and EDGE_FEWSHOT_DATA")
    from benchmarks.federated.flower import check_against_flower

    found = check_against_flower(Path(data), python)
    assert found["largest_difference"] < 1e-6
    assert found["counters_equal_when_rounded"]
