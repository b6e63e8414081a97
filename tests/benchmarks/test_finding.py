import json
from subprocess import PIPE

from tests import ROOT
from tests.commands import spawn
from tests.scenes import tray, write_yolo


def test_the_benchmark_runs_small(tmp_path, tiny_encoder, tiny_patches):
    frames = {f"{'train' if seed < 8 else 'valid'}/{seed}": tray(seed) for seed in range(11)}
    words = write_yolo(tmp_path, frames), "accuracy", "fleet", "--draws", 1, "--json"
    encoders = "--encoder", tiny_encoder, "--encoder", tiny_patches
    with spawn("benchmarks.finding", *words, *encoders, stdout=PIPE, cwd=ROOT) as process:
        figures = {one["name"]: one["value"] for one in map(json.loads, process.stdout)}
    assert process.returncode == 0
    assert figures["20 frames, mean AP"] > 90 < figures["20 frames, a device that taught nothing"]
    assert 1 < figures["20 frames send, beside their classes"] < 64
