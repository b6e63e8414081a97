import json

from typer.testing import CliRunner

from benchmarks.dashboard import main


def test_the_benchmark_runs_small():
    words = ["--devices", "100", "--classes", "20", "--seconds", "0.1", "--json"]
    figures = json.loads(CliRunner().invoke(main, words, catch_exceptions=False).stdout)
    assert figures["watched_contributions_per_s"] > 0
    assert figures["answer_p95_ms"] >= figures["answer_median_ms"] > 0
