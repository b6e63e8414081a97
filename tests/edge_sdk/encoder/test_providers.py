"""Choosing among providers. tests/encoder/wheels runs real ones in environments of their own."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from edge_sdk.encoder import discovery, engines, session
from edge_sdk.encoder.engines import MAX_ENGINES, engine_folder
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.encoder.providers import Provider, choose, copy_rank, options_for
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError
from tests.encoders import picture, write_tiny_encoder

TENSORRT = Provider(onnxruntime_name="TensorrtExecutionProvider", hardware="gpu")


@pytest.fixture
def installed(monkeypatch):
    """Have the wheel claim providers, as one does whose hardware or libraries are absent."""

    def claim(*names, **options):
        listed = [f"{name}ExecutionProvider" for name in (*names, "CPU")]
        monkeypatch.setattr(ort, "get_available_providers", lambda: listed)
        monkeypatch.setattr(discovery, "_openvino_devices", lambda: ["CPU", "GPU", "NPU"])
        return discovery.installed_providers(options)

    return claim


@pytest.mark.parametrize(
    ("asked", "order"),
    [
        (
            "auto",
            "cuda, tensorrt, openvino (npu), openvino (gpu), qnn, coreml, directml, "
            "openvino (cpu), cpu",
        ),
        ("gpu", "cuda, tensorrt, openvino (gpu), directml"),
        ("npu", "openvino (npu), qnn, vitisai"),
        ("openvino", "openvino (npu), openvino (gpu), openvino (cpu)"),
        ("vitisai", "vitisai"),
        ("cpu", "cpu"),
    ],
)
def test_order_of_trial(installed, asked, order):
    providers = installed(
        "Azure", "VitisAI", "Dml", "CoreML", "QNN", "OpenVINO", "Tensorrt", "CUDA"
    )
    assert ", ".join(map(str, choose(asked, providers))) == order


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("OpenVINO", {"device_type": "CPU"}),
        ("OpenVINO", {"device_type": "AUTO:NPU,CPU"}),
        ("QNN", {"backend_type": "cpu"}),
        ("QNN", {"backend_path": "libQnnCpu.so"}),
    ],
)
def test_options_cannot_turn_an_npu_into_a_quiet_cpu(installed, name, options):
    providers = installed(name, **options)
    assert choose("npu", providers) == []
    assert [provider.options for provider in choose(name.lower(), providers)] == [options]


def test_users_options_win_over_ours():
    provider = replace(TENSORRT, options={"trt_engine_cache_path": "mine", "device_id": "1"})
    assert options_for(provider, threads=None, cache=Path("ours")) == {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": "mine",
        "device_id": "1",
    }


@pytest.mark.parametrize("spelling", ["cpu", "CPU", "CPUExecutionProvider", "auto"])
def test_spellings_of_a_provider(path, spelling):
    assert Encoder.open(path, provider=spelling).provider == "cpu"


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("gpu", "'gpu' is not available. Installed: cpu.\ncuda needs onnxruntime-gpu"),
        ("npu", "qnn needs the plugin onnxruntime-qnn"),
        ("openvino", "onnxruntime-openvino in place of onnxruntime"),
        ("cudda", "no provider 'cudda'. Choose auto, gpu, npu, or one of cuda"),
    ],
)
def test_absent_provider_is_an_error_that_says_what_to_install(installed, path, provider, message):
    installed()
    with pytest.raises(EncoderError, match=message):
        Encoder.open(path, provider=provider)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("name", ["CUDA", "Tensorrt", "Dml", "QNN", "CoreML"])
def test_provider_that_cannot_start_is_an_error_unless_auto(installed, path, name, capfd, caplog):
    short = installed(name)[0].name
    with pytest.raises(EncoderError, match=f"{short}: .*\n{short} needs"):
        Encoder.open(path, provider=short, cache_dir=path.parent)
    assert Encoder.open(path, cache_dir=path.parent).provider == "cpu"
    assert f"Using cpu, since {short} failed" in caplog.text
    assert capfd.readouterr().out == ""
    assert not list(path.parent.glob("engines/*"))


@pytest.mark.skipif("AzureExecutionProvider" not in ort.get_available_providers(), reason="absent")
def test_provider_that_starts_but_takes_no_node_is_refused(path):
    # This provider serves only operators of its own, so it does nothing here.
    with pytest.raises(EncoderError, match="leaves the whole graph to the CPU"):
        Encoder.open(path, provider="azure")


def test_engines_are_keyed_by_content_runtime_and_options(path, tmp_path):
    first = engine_folder(tmp_path, path, TENSORRT, "1.0")
    assert engine_folder(tmp_path, path.rename(tmp_path / "b.onnx"), TENSORRT, "1.0") == first
    path = tmp_path / "b.onnx"
    others = {
        engine_folder(tmp_path, path, TENSORRT, "1.1"),
        engine_folder(tmp_path, path, replace(TENSORRT, plugin_version="2"), "1.0"),
        engine_folder(tmp_path, path, replace(TENSORRT, options={"device_id": "1"}), "1.0"),
        engine_folder(tmp_path, write_tiny_encoder(path, dimensions=8, seed=1), TENSORRT, "1.0"),
    }
    assert len(others - {first}) == 4


def test_engine_used_longest_ago_makes_room(path, tmp_path):
    folders = [engine_folder(tmp_path, path, TENSORRT, str(n)) for n in range(MAX_ENGINES)]
    for age, folder in enumerate(folders):
        os.utime(folder, (age, age))
    engine_folder(tmp_path, path, TENSORRT, "0")
    engine_folder(tmp_path, path, TENSORRT, "new")
    assert [folder for folder in folders if not folder.exists()] == [folders[1]]


def test_spoilt_engine_is_compiled_afresh(installed, path, tmp_path, monkeypatch):
    start = session._start

    def compile_or_load(path, provider, threads, cache, profile_dir):
        engine = cache / "engine"
        if engine.exists() and engine.read_text() != "whole":
            raise RuntimeError("cannot read the engine")
        engine.write_text("whole")
        return start(path, installed()[0], threads, None, None)

    installed("Tensorrt")
    monkeypatch.setattr(session, "_start", compile_or_load)
    monkeypatch.setattr(session, "_graph_share", lambda session, provider: 1)
    engine = engine_folder(tmp_path, path, TENSORRT, ort.__version__) / "engine"
    engine.write_text("wh")
    assert Encoder.open(path, cache_dir=tmp_path).provider == "tensorrt"
    assert engine.read_text() == "whole"


def test_cache_that_cannot_be_written_is_done_without(path, caplog):
    assert engine_folder(path / "below a file", path, TENSORRT, "1.0") is None
    assert "without a cache" in caplog.text


@pytest.mark.parametrize(
    ("provider", "order"),
    [
        ("cpu", ["float32", "float16", "int8", "qdq"]),
        ("cuda", ["float16", "float32", "qdq", "int8"]),
        ("qnn", ["qdq for qnn", "qdq", "float16", "float32"]),
    ],
)
def test_copy_that_suits_the_provider_comes_first(provider, order):
    ranks = {
        name: copy_rank(name, None, provider) for name in ("float32", "float16", "int8", "qdq")
    }
    ranks["qdq for qnn"] = copy_rank("qdq", "qnn", provider)
    ranks["from a later release"] = copy_rank("int4", None, provider)
    assert sorted((name for name in ranks if ranks[name] is not None), key=ranks.get) == order


def test_core_ml_gets_a_cache_whose_path_is_also_a_url(path, tmp_path, monkeypatch):
    core_ml = Provider(onnxruntime_name="CoreMLExecutionProvider", hardware=None)
    cache = tmp_path / "Application Support"
    monkeypatch.setattr(engines, "user_folder", lambda _: tmp_path / "Caches")
    assert engine_folder(cache, path, core_ml, "1.0").is_relative_to(tmp_path / "Caches")
    assert engine_folder(cache, path, TENSORRT, "1.0").is_relative_to(cache)
    monkeypatch.setattr(engines, "user_folder", lambda _: tmp_path / "A User")
    assert engine_folder(cache, path, core_ml, "1.0") is None


@pytest.fixture
def pretending(installed, monkeypatch):
    """Runs any provider's session on the CPU, and says that it takes a third of the nodes."""
    start, (cpu,) = session._start, installed()
    monkeypatch.setattr(session, "_start", lambda path, *_: start(path, cpu, 1, None, None))
    monkeypatch.setattr(session, "_graph_share", lambda *_: 1 / 3)


def test_a_qnn_session_from_its_cache_is_not_said_to_run_mostly_on_the_cpu(
    pretending, installed, path, tmp_path, caplog
):
    qnn = installed("QNN")[0]
    (engine_folder(tmp_path, path, qnn, ort.__version__) / "context.onnx").touch()
    assert Encoder.open(path, cache_dir=tmp_path).provider == "qnn"
    assert "of the graph" not in caplog.text
    Encoder.open(path, cache_dir=tmp_path / "empty")
    assert "only 33% of the graph" in caplog.text


def test_two_webgpu_sessions_never_run_at_once(pretending, installed, path, monkeypatch):
    installed("WebGpu")
    encoders, inside, most = [Encoder.open(path, provider="webgpu") for _ in "ab"], [], []
    run = ort.InferenceSession.run

    def slowly(*arguments):
        inside.append(1)
        time.sleep(0.01)
        most.append(len(inside))
        inside.pop()
        return run(*arguments)

    monkeypatch.setattr(ort.InferenceSession, "run", slowly)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda encoder: encoder.embed(picture(0, 0)), encoders * 4))
    assert most == [1] * 8
