"""Two real plugins on a machine without a GPU: WebGPU fails at start, and OpenVINO needs Intel."""

import pytest

from edge_sdk.encoder import providers
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError
from edge_sdk.tools.doctor.install import check_runtime


@pytest.fixture(autouse=True)
def openvino_last(monkeypatch):
    """On an Intel processor its plugin finds a device, and WebGPU would never be tried."""
    order = sorted(providers.PREFERENCE, key=lambda name: name == "openvino")
    monkeypatch.setattr(providers, "PREFERENCE", order)


def test_auto_moves_on_to_the_cpu_and_says_why(path, capfd, caplog):
    assert Encoder.open(path).provider == "cpu"
    assert "Using cpu, since webgpu failed" in caplog.text
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("provider", "message"), [("webgpu", "webgpu: .*adapter"), ("gpu", "not available")]
)
def test_by_name_it_is_an_error(path, provider, message):
    with pytest.raises(EncoderError, match=message):
        Encoder.open(path, provider=provider)


def test_doctor_gives_each_a_repair(path):
    findings = {finding.details.get("provider"): finding for finding in check_runtime(path)}
    assert findings["webgpu"].status == "warning"
    assert "Vulkan" in findings["webgpu"].repair
    assert findings["cpu"].details["chosen"]
    openvino = findings["openvino"]
    assert openvino.details.get("works") or "Intel hardware" in openvino.repair
