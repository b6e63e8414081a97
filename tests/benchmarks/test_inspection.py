import json
from subprocess import PIPE

from PIL import Image

from tests import ROOT
from tests.commands import spawn
from tests.items import SPOT, save_items


def test_the_benchmark_runs_small(tmp_path, tiny_encoder, tiny_patches):
    save_items(tmp_path / "train" / "good", range(20))
    save_items(tmp_path / "test" / "good", range(20, 26))
    save_items(tmp_path / "test" / "hole", range(30, 33), hole=True)
    (masks := tmp_path / "ground_truth" / "hole").mkdir(parents=True)
    (mask := Image.new("L", (192, 192))).paste(Image.new("L", SPOT[2:], 255), SPOT[:2])
    for seed in range(30, 33):
        mask.save(masks / f"{seed}_mask.png")
    words = tmp_path, "accuracy", "fleet", "mending", "bank", "--draws", 1, "--json"
    encoders = "--encoder", tiny_encoder, "--encoder", tiny_patches
    with spawn("benchmarks.inspection", *words, *encoders, stdout=PIPE, cwd=ROOT) as process:
        figures = {one["name"]: one["value"] for one in map(json.loads, process.stdout)}
    assert process.returncode == 0
    assert figures["20 pictures, pixel AUROC"] > 90 < figures["a device that taught nothing, AUROC"]
    assert figures["full bank, AUROC"] > 90 < figures["mending, corrections that pass"]
