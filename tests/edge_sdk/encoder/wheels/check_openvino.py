"""The wheel onnxruntime-openvino in place of onnxruntime, with no Intel GPU or NPU."""

from dataclasses import replace

import pytest

from edge_sdk.encoder import runtime
from edge_sdk.encoder.discovery import installed_providers
from edge_sdk.encoder.metadata import read_info
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError
from edge_sdk.tools.doctor.install import check_runtime
from tests.edge_sdk.encoder.editing import change_weights
from tests.edge_sdk.encoder.wheels.reference import LEAST_COSINE, least_cosine


@pytest.mark.parametrize("copy", ["float32", "own-int8", "int8", "qdq"])
def test_default_encoder_agrees_with_the_cpu_provider(encoders, copy):
    encoder = Encoder.open(encoders / f"{copy}.onnx", provider="openvino")
    assert least_cosine(encoder, encoders, copy) >= LEAST_COSINE[copy]


def test_auto_takes_it_without_a_word(path, capfd, caplog):
    assert Encoder.open(path, threads=1).provider == "openvino"
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


@pytest.mark.parametrize("provider", ["gpu", "npu"])
def test_its_cpu_does_not_pass_for_an_accelerator(path, provider):
    with pytest.raises(EncoderError, match=r"not available. Installed: openvino \(cpu\), cpu"):
        Encoder.open(path, provider=provider)


def test_its_own_fallback_is_off_for_an_npu(path):
    as_npu = replace(installed_providers({})[0], hardware="npu")
    session = runtime.start_session(path, read_info(path), as_npu, threads=1, cache_dir=None)
    settings = session._session.get_session_options()
    assert settings.get_session_config_entry("session.disable_cpu_ep_fallback") == "1"


def test_options_reach_it(path, tmp_path, capfd):
    Encoder.open(path, provider="openvino", provider_options={"cache_dir": tmp_path / "mine"})
    assert list(tmp_path.glob("mine/*.blob"))
    with pytest.raises(EncoderError, match=r"openvino \(npu\)"):
        Encoder.open(path, provider="openvino", provider_options={"device_type": "NPU"})
    assert capfd.readouterr().out == ""


def test_no_engine_is_written_for_the_cpu(path, tmp_path):
    Encoder.open(path, provider="openvino", cache_dir=tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_engine_lands_in_our_folder_and_may_be_torn(path, tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "compiles_engines", lambda provider: True)  # As for a GPU.
    Encoder.open(path, provider="openvino", cache_dir=tmp_path)
    (blob,) = tmp_path.glob("engines/openvino-*/*.blob")
    blob.chmod(0o600)
    blob.write_bytes(blob.read_bytes()[:1000])
    Encoder.open(path, provider="openvino", cache_dir=tmp_path)
    assert blob.stat().st_size > 1000


def test_wrong_answer_from_it_fails_the_probe(path):
    change_weights(path, lambda weights: -weights)
    with pytest.raises(EncoderError, match=r"openvino \(cpu\): it fails the probe"):
        Encoder.open(path, provider="openvino")


def test_doctor_shows_its_share_of_the_graph(path):
    findings = list(check_runtime(path))
    assert {finding.status for finding in findings} == {"ok"}
    openvino, cpu = (finding.details for finding in findings if finding.check == "provider")
    assert (openvino["provider"], openvino["graph_share"]) == ("openvino", 1)
    assert (openvino["chosen"], cpu["chosen"]) == (True, False)
