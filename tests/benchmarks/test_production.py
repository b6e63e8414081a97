import re

from typer.testing import CliRunner

from benchmarks import drift, history
from tests.commands import save_pictures


def output_of(main, *words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False).stdout


def test_the_drift_benchmark_runs_on_a_small_set(tmp_path, tiny_encoder, monkeypatch):
    monkeypatch.setattr(drift, "_TRIALS", 2)
    for kind in range(3):
        save_pictures(tmp_path / "set" / "train" / str(kind), kind, range(12))
        save_pictures(tmp_path / "set" / "test" / str(kind), kind, range(20, 32))
    words = tmp_path / "set", "--encoder", tiny_encoder, "--cache", tmp_path, "--draws", 1
    assert re.search(r"look-alike.*300.* 100\n", output_of(drift.main, *words))


def test_the_history_benchmark_lists_one_day_of_several(tiny_encoder, monkeypatch):
    monkeypatch.setattr(history, "_CLASSES", 3)
    monkeypatch.setattr(history, "_ANSWERS", 12)
    said = output_of(history.main, "--encoder", tiny_encoder, "--lessons", 4000)
    assert "a day: [0, 1000] lessons among [40, 4000]" in said
    assert "knowledge and the figures" in said
