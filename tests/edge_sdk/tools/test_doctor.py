import json
import os
import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from edge_sdk import Device
from edge_sdk.cli import main
from edge_sdk.encoder import session
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.tools.doctor.install import check_runtime
from tests.edge_sdk.encoder.editing import change_weights


def doctor(*arguments):
    result = CliRunner().invoke(main, ["doctor", "--json", *map(str, arguments)])
    return result.exit_code, {
        line["check"]: line for line in map(json.loads, result.stdout.splitlines())
    }


def doctor_with(packages, *arguments):
    """In a process that finds `packages` before its own."""
    command = [sys.executable, "-c", "from edge_sdk.cli import main; main()", "doctor", *arguments]
    env = os.environ | {"PYTHONPATH": str(packages)}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_homes_own_encoder_is_tried(path, tmp_path):
    Device.open(tmp_path / "home", encoder=path).close()
    status, findings = doctor("--home", tmp_path / "home")
    assert status == 0
    assert findings["encoder"]["summary"].startswith("tiny-0, float32")
    assert findings["provider"]["details"] == {
        "provider": "cpu",
        "hardware": "cpu",
        "works": True,
        "graph_share": 1,
        "probe_cosine": pytest.approx(1),
        "chosen": True,
    }


def test_new_home_is_no_problem(tmp_path):
    status, findings = doctor("--home", tmp_path / "new")
    assert (status, findings["encoder"]["status"]) == (0, "warning")
    assert findings["provider"]["summary"] == "cpu is installed."
    assert "stands alone" in findings["fleet"]["summary"]


def test_unreachable_broker_is_a_problem_with_a_repair(path, tmp_path):
    with socket.socket() as deaf:  # Bound but not listening, so it refuses.
        deaf.bind(("127.0.0.1", 0))
        with Device.open(tmp_path / "home", encoder=path) as device:
            device.join(f"mqtt://127.0.0.1:{deaf.getsockname()[1]}")
        status, findings = doctor("--home", tmp_path / "home")
    assert (status, findings["fleet"]["status"]) == (1, "problem")
    assert findings["fleet"]["repair"]


def test_damaged_database_does_not_hide_the_other_checks(tmp_path):
    (tmp_path / "device.db").write_bytes(b"not a database" * 99)
    status, findings = doctor("--home", tmp_path)
    assert (status, findings["home"]["status"]) == (1, "problem")
    assert findings["onnxruntime"]["status"] == "ok"


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "encoder"),
        (lambda path: change_weights(path, lambda weights: -weights), "provider"),
    ],
)
def test_damaged_encoder_is_a_problem(spoil, check, path, tmp_path):
    spoil(path)
    status, findings = doctor("--home", tmp_path, "--encoder", path)
    assert (status, findings[check]["status"]) == (1, "problem")
    assert "Copy the encoder again" in findings[check]["repair"]


def test_provider_that_takes_little_of_the_graph_is_a_warning(path, monkeypatch):
    monkeypatch.setattr(session, "_graph_share", lambda session, provider: 0.2)
    finding = list(check_runtime(path))[-1]
    assert finding.status == "warning"
    assert "takes 20% of the graph" in finding.summary


def test_clashing_wheels_that_no_longer_import_get_their_repair(tmp_path):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").write_text("raise ImportError('libcudart.so.13')")
    for name in ("onnxruntime", "onnxruntime_gpu"):
        record = tmp_path / f"{name}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (record / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    Device.open(tmp_path / "home").close()
    result = doctor_with(tmp_path, "--home", tmp_path / "home")
    assert (result.returncode, result.stderr) == (1, "")
    assert "It does not load: libcudart.so.13" in result.stdout
    assert (
        "uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu" in result.stdout
    )


def test_broken_plugin_leaves_the_cpu_working(path, tmp_path):
    (tmp_path / "onnxruntime_qnn.py").write_text("raise OSError('libQnnHtp.so')")
    result = doctor_with(tmp_path, "--home", tmp_path / "home", "--encoder", path)
    assert result.returncode == 0
    assert f"does not load into onnxruntime {ort.__version__}: libQnnHtp.so" in result.stdout
    assert "cpu takes 100% of the graph" in result.stdout
