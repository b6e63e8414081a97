import numpy as np
from typer.testing import CliRunner

from benchmarks.abstaining.__main__ import main
from benchmarks.abstaining.baselines import cut_for_right
from tests.commands import save_pictures


def test_a_baselines_cut_is_the_lowest_that_is_right_often_enough():
    scores, right = np.arange(5.0), np.array([False, True, False, True, True])
    assert [cut_for_right(scores, right, share) for share in (1, 0.75, 0.5)] == [3, 1, 0]


def test_it_runs_on_a_small_set(tmp_path, tiny_encoder):
    for kind in range(3):
        save_pictures(tmp_path / "set" / "train" / str(kind), kind, range(7))
        save_pictures(tmp_path / "set" / "test" / str(kind), kind, range(10, 16))
    words = [tmp_path / "set", "--encoder", tiny_encoder, "--cache", tmp_path, "--draws", 1]
    words += ["--part", "right", "--part", "look-alikes", "--part", "labels"]
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    rows = {line.split("  ")[0]: line for line in result.stdout.splitlines()}
    assert "100.0" in rows["tune, with a folder"]
    assert "100.0% of 1 wrong labels" in result.stdout
