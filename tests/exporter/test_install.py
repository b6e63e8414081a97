"""The exporter in installs that lack a package, or hold a broken one."""

import os
import subprocess
import sys

import pytest

from tests.commands import every_command


def run_without(modules, code, *words, **options):
    hide = f"import sys; sys.modules.update(dict.fromkeys({modules!r}));"
    command = [sys.executable, "-c", hide + code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


EXTRA = ["torch", "onnx", "timm", "transformers", "skimage", "safetensors", "matplotlib"]
MAIN = "from exporter.cli import main; main()"


def test_help_imports_nothing_heavy():
    result = run_without([*EXTRA, "onnxruntime"], MAIN, "--help")
    assert result.returncode == 0, result.stderr
    assert "quantize" in result.stdout


@pytest.mark.parametrize("name", [one for one in every_command() if one.startswith("exporter ")])
def test_help_has_an_example(exporter_command, name):
    assert f"  {name} " in exporter_command(name.split()[1], "--help").stdout


@pytest.mark.parametrize(
    "words",
    [
        ["build", "conv4", "-o", "out.onnx"],
        ["quantize", __file__, "-o", "out.onnx"],
        ["inspect", __file__],
        ["train", ".", "-o", "out.onnx"],
        ["federate"],
    ],
    ids=lambda words: words[0],
)
def test_without_the_extra_the_install_line_is_named(words):
    result = run_without(EXTRA, MAIN, *words)
    assert result.returncode == 1
    assert 'pip install ".[exporter]"' in result.stderr


@pytest.mark.slow
def test_only_timm_needs_torchvision(tmp_path):
    (tmp_path / "torchvision").mkdir()
    (tmp_path / "torchvision" / "__init__.py").write_text(
        "raise RuntimeError('operator torchvision::nms does not exist')"
    )
    code = """import exporter
from exporter.building.loading import Options, load_network
exporter.build("conv4", sys.argv[1])
for name in ("resnet18-untrained", "dinov2-small", "hf:microsoft/resnet-50"):
    load_network(name, Options())
print("loaded")
exporter.build("timm:resnet18", sys.argv[1])
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run_without([], code, tmp_path / "out.onnx", env=environment)
    assert result.stdout == "loaded\n", result.stderr
    assert "needs torchvision, which cannot be imported. RuntimeError: operator" in result.stderr
