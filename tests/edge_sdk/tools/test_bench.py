"""`edge-sdk bench`."""

import os
import shlex
import signal
import subprocess

import onnx
import psutil
import pytest

from edge_sdk.encoder.providers import Provider
from edge_sdk.tools import bench
from edge_sdk.tools.bench import Trial, best_of, measure, plan_trials, thread_counts
from tests.commands import eventually, records, save_pictures, sdk, spawn

BRIEFLY = ("--duration", 0.01)


def test_the_advice_on_the_last_line_works(open_device, tmp_path):
    open_device()
    home = "--home", tmp_path / "home"
    lines = sdk("bench", *home, "--threads", 1, *BRIEFLY).stdout.splitlines()
    assert lines[0].startswith("tiny-0, float32, 16 px")
    assert lines[-1] == "In commands, use: --provider cpu --threads 1"
    flags = shlex.split(lines[-1].partition(": ")[2])
    sdk("embed", *home, *flags, save_pictures(tmp_path / "cat", 0, [0]))


def test_json_has_a_line_for_each_setting_and_one_best(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(bench, "usable_cores", lambda: 2)
    words = "--home", tmp_path / "home", "--encoder", tiny_encoder, "--provider", "CPU", "--json"
    trials = records(sdk("bench", *words, *BRIEFLY))
    assert [(trial["provider"], trial["threads"]) for trial in trials] == [("cpu", 1), ("cpu", 2)]
    assert sorted(trial["best"] for trial in trials) == [False, True]
    for trial in trials:
        assert 0 < trial["latency_ms"] <= trial["latency_p95_ms"]
        assert 20 < trial["peak_memory_mb"] < 150  # Not that of the test's own, larger process.
        assert trial["error"] is None
    assert not (tmp_path / "home").exists()


def test_an_encoder_that_runs_nowhere_is_a_failure_with_its_reason(tiny_encoder, tmp_path):
    model = onnx.load(tiny_encoder)
    model.graph.initializer[0].raw_data = bytes(len(model.graph.initializer[0].raw_data))
    onnx.save(model, tmp_path / "zero.onnx")
    result = sdk("bench", "--encoder", tmp_path / "zero.onnx", "--threads", 1, expect=1)
    assert "fails the probe" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [(("--provider", "abacus"), "no provider 'abacus'"), (("--encoder", "no.onnx"), "Cannot read")],
)
def test_a_wrong_request_fails_before_any_trial(words, message):
    assert message in sdk("bench", *words, expect=1).stderr


class _Fatal:
    def __reduce__(self):
        return os._exit, (1,)


def test_a_crash_ends_only_its_trial():
    trial = measure(Trial("cpu", {}, 1), _Fatal(), duration_s=0.01, cache_dir=None)
    assert "crashed" in trial.error


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["ctrl-c", "sigterm"],
)
def test_a_signal_ends_the_trial_too(tiny_encoder, send, number):
    words = "bench", "--encoder", tiny_encoder, "--duration", 100
    with spawn("edge_sdk", *words, stderr=subprocess.PIPE, start_new_session=True) as process:
        children = psutil.Process(process.pid).children
        (trial,) = eventually(
            lambda: [one for one in children() if "--multiprocessing-fork" in one.cmdline()]
        )
        eventually(lambda: trial.cpu_times().user > 0.05)
        send(process.pid, number)
        assert process.wait(60) == 1
        assert not trial.is_running()
        assert process.stderr.read().strip() == b"Aborted!"


def test_threads_are_varied_only_on_the_processor(monkeypatch):
    found = [
        Provider(onnxruntime_name="CUDAExecutionProvider", hardware="gpu"),
        Provider(onnxruntime_name="OpenVINOExecutionProvider", hardware="npu"),
        Provider(onnxruntime_name="CPUExecutionProvider", hardware="cpu"),
    ]
    monkeypatch.setattr(bench, "candidates", lambda *_: found)
    monkeypatch.setattr(bench, "usable_cores", lambda: 2)
    assert plan_trials("auto", {}, None) == [
        Trial("cuda", {}, None),
        Trial("openvino", {"device_type": "NPU"}, None),
        Trial("cpu", {}, 1),
        Trial("cpu", {}, 2),
    ]


@pytest.mark.parametrize(("cores", "counts"), [(1, [1]), (4, [1, 2, 4]), (6, [1, 2, 3, 4, 6])])
def test_thread_counts(cores, counts):
    assert thread_counts(cores) == counts


@pytest.mark.parametrize(
    ("latencies", "threads"),
    [([100, 55, 30], 4), ([100, 52, 50], 2), ([None, 90, None], 2), ([None] * 3, None)],
)
def test_more_threads_must_earn_their_cores(latencies, threads):
    best = best_of([Trial("cpu", {}, 2**at, ms) for at, ms in enumerate(latencies)])
    assert (best and best.threads) == threads
