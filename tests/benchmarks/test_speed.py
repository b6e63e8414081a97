"""The speed benchmark's own logic, on a tiny scale. No figure is held to its target here."""

import shutil
import sys
import time

import pytest

from benchmarks.speed import figures_of
from benchmarks.speed_parts.measuring import Figure, Rounds, interleave, run_python
from benchmarks.speed_parts.setting import Setting

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the gauges need Linux")


@pytest.mark.parametrize(
    ("figure", "ending"),
    [
        (Figure("a", 1.3, "times", at_least=1.25), "a: 1.30 times (at least 1.25: met)"),
        (Figure("a", 10.01, "%", at_most=10), "(at most 10: MISSED)"),
        (Figure("a", 1234, "ms"), "a: 1,234 ms"),
    ],
)
def test_a_figure_says_whether_it_meets_its_target(figure, ending):
    assert str(figure).endswith(ending)


def test_every_contestant_runs_once_a_round_in_changing_order():
    calls = []
    times = interleave({name: lambda name=name: calls.append(name) for name in "ab"}, 10)
    assert {"".join(calls[at : at + 2]) for at in range(0, 22, 2)} == {"ab", "ba"}
    assert [len(times[name]) for name in "ab"] == [10, 10]


def test_drift_does_not_move_a_ratio():
    assert Rounds(a=[2, 20, 90], b=[1, 10, 9]).ratio("a", "b") == 2


def test_a_childs_peak_is_its_own():
    small, large = (run_python("-c", f"print(len(b'x' * {size}))") for size in (1, 50_000_000))
    assert large.answer == "50000000\n"
    assert small.peak_mb < 30
    assert large.peak_mb - small.peak_mb == pytest.approx(50, abs=5)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run_python("-c", "1 / 0")


def test_a_wait_counts_as_blocked():
    from benchmarks.speed_parts.waiting import time_apart

    wall_ms, blocked_ms = time_apart(lambda: time.sleep(0.05))
    assert 25 < blocked_ms <= wall_ms


@pytest.mark.parametrize(
    "part", ["frames", "classes", "http", "page", "endurance", "growth", "till"]
)
def test_a_part_runs(part, tiny_encoder, tmp_path):
    shutil.copy(tiny_encoder, tmp_path / "default-168-int8.onnx")
    figures = figures_of(part, Setting(tmp_path, tmp_path, scale=0.002, encoder=tiny_encoder))
    assert figures[0].value > 0
    assert len({figure.name for figure in figures}) == len(figures) > 1
