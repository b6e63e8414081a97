"""One onnxruntime session that runs where it was told to, or raises."""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stdout,
    suppress,
)
from pathlib import Path
from typing import Any

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.base.files import plainly_named
from edge_sdk.base.heap import loading_weights
from edge_sdk.base.machine import usable_cores
from edge_sdk.encoder.in_place import model_in_place
from edge_sdk.encoder.metadata import EncoderInfo, probe_of_patches
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.encoder.preprocess import prepare, probe_picture
from edge_sdk.encoder.providers import Provider, options_for
from edge_sdk.errors import EncoderError

_CONTEXT = "context.onnx"
_FATAL_ONLY = 4  # Errors reach us as exceptions, and would also be printed.
_REPORTS_ASSIGNMENT = hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")
_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
# Where this has been run. Releases before 1.21 ignore the setting and look in the working folder.
_LOADS_IN_PLACE = sys.platform == "linux" and [*map(int, ort.__version__.split(".")[:2])] >= [1, 24]

# The least cosine to the stored vector, and how far the length may be off. Accelerators compute
# float32 graphs in float16, and processors round integer products differently.
_TOLERANCES = {
    "float32": (0.99, 0.1),
    "float16": (0.99, 0.1),
    "int8": (0.95, 0.2),
    "qdq": (0.9, 0.2),
}
_WEBGPU_TURN = threading.Lock()


class _NoFallback(ort.InferenceSession):  # type: ignore[misc]
    """On an error, onnxruntime prints to stdout and moves to the CPU.

    Releases that we support predate the `enable_fallback` argument.
    """

    _enable_fallback = property(lambda self: False, lambda self, value: None)


class Session:
    """Starts and probes on construction. Raises `EncoderError`, with the reason as a clause."""

    def __init__(
        self,
        path: Path,
        info: EncoderInfo,
        provider: Provider,
        *,
        threads: int | None,
        cache: Path | None,
    ) -> None:
        self.provider = provider
        self._turn = _turn_for(provider)
        threads = threads or _default_threads()
        profiled = provider.name != "cpu" and not _REPORTS_ASSIGNMENT
        compiled = provider.name == "qnn" and cache is not None and (cache / _CONTEXT).exists()
        with tempfile.TemporaryDirectory() if profiled else nullcontext() as profile_dir:
            with self._turn, loading_weights(), _explained(), plainly_named(path) as plain:
                self._session = _start(plain, provider, threads, cache, profile_dir)
            self._input = _input_name(self._session)
            answer = self.run(prepare(probe_picture(), info.preprocessing))
            with _explained():
                self.graph_share = _graph_share(self._session, provider)
                """The provider's part of the nodes; None if it has an unknown number."""
        if self.graph_share == 0:
            raise EncoderError("it leaves the whole graph to the CPU")
        if compiled:  # The NPU's whole part is then one node, beside the CPU's conversions.
            self.graph_share = None
        self.probe_cosine = _check_probe(answer, info)

    def run(self, tensor: Floats) -> Floats:
        """The graph's output, flat."""
        with self._turn, _explained():
            (output,) = self._session.run(None, {self._input: tensor})
        return np.asarray(output, np.float32).reshape(-1)


def _turn_for(provider: Provider) -> AbstractContextManager[Any]:
    """Only the CPU and CUDA document that a session may run on several threads at once.

    WebGPU's sessions share one context, and crash together (microsoft/onnxruntime#32561).
    """
    if provider.name == "webgpu":
        return _WEBGPU_TURN
    return nullcontext() if provider.name in ("cpu", "cuda") else threading.Lock()


def _default_threads() -> int | None:
    """onnxruntime takes each of the machine's physical cores, whatever the process may use."""
    cores = usable_cores()
    return cores if cores < (os.cpu_count() or 1) else None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise EncoderError(" ".join(str(error).split()).rstrip(".")) from error


def _start(
    path: Path, provider: Provider, threads: int | None, cache: Path | None, profile_dir: str | None
) -> Any:
    settings = ort.SessionOptions()
    settings.log_severity_level = _FATAL_ONLY
    settings.intra_op_num_threads = threads or 0
    # Idle workers would burn most of a core between one frame and the next.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The format that `read_info` checked, whatever the file's name or first bytes suggest.
    settings.add_session_config_entry("session.load_model_format", "ONNX")
    if profile_dir is not None:
        settings.enable_profiling = True
        settings.profile_file_prefix = str(Path(profile_dir, "probe"))
    elif provider.name != "cpu":
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")

    if provider.name == "directml":
        settings.enable_mem_pattern = False
    elif provider.name == "openvino":  # It optimises for itself, and knows only standard nodes.
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if provider.hardware == "npu":  # Or what the NPU cannot compile moves to OpenVINO's CPU.
            settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    elif provider.name in ("cuda", "tensorrt") and hasattr(ort, "preload_dlls"):
        _preload_cuda()
    elif provider.name == "qnn" and cache is not None:
        if (context := cache / _CONTEXT).exists():
            path = context
        else:
            settings.add_session_config_entry("ep.context_enable", "1")
            settings.add_session_config_entry("ep.context_embed_mode", "1")
            settings.add_session_config_entry("ep.context_file_path", str(context))

    options = options_for(provider, threads=threads, cache=cache)
    if provider.plugin_device is not None:
        settings.add_provider_for_devices([provider.plugin_device], options)
        session = _NoFallback(str(path), settings)
    elif provider.name == "cpu" and (quick := _start_in_place(path, settings, options)):
        session = quick
    else:
        chain = [(provider.onnxruntime_name, options)]
        if provider.name == "tensorrt":
            chain.append(("CUDAExecutionProvider", {"device_id": options.get("device_id", "0")}))
        session = _NoFallback(str(path), settings, providers=chain)
    if provider.onnxruntime_name not in session.get_providers():
        raise EncoderError("it did not start, which usually means that its libraries are missing")
    return session


def _start_in_place(path: Path, settings: Any, options: dict[str, str]) -> Any:
    """The quick way to start, or None. The usual way then either works or names the fault."""
    if _LOADS_IN_PLACE and (model := model_in_place(path := path.resolve())):
        with suppress(Exception):  # onnxruntime's errors have no base class of their own.
            settings.add_session_config_entry(_WEIGHTS_FOLDER, str(path.parent))
            return _NoFallback(model, settings, providers=[("CPUExecutionProvider", options)])
    return None


def _preload_cuda() -> None:
    """Find the CUDA libraries that pip installed. What is missing is printed, so not on stdout."""
    with redirect_stdout(sys.stderr):
        ort.preload_dlls()


def _input_name(session: Any) -> str:
    inputs, outputs = session.get_inputs(), session.get_outputs()
    if len(inputs) != 1 or len(outputs) != 1:
        raise EncoderError(
            f"the graph has {len(inputs)} inputs and {len(outputs)} outputs, not one of each"
        )
    return str(inputs[0].name)


def _graph_share(session: Any, provider: Provider) -> float | None:
    if provider.name == "cpu":
        return 1.0
    if not _REPORTS_ASSIGNMENT:  # A profile shows who ran, but fused nodes count as one.
        events = json.loads(Path(session.end_profiling()).read_bytes())
        ran = {event.get("args", {}).get("provider") for event in events}
        return None if provider.onnxruntime_name in ran else 0.0
    parts = session.get_provider_graph_assignment_info()
    owners = [part.ep_name for part in parts for _ in part.get_nodes()]
    return owners.count(provider.onnxruntime_name) / max(len(owners), 1)


def _check_probe(answer: Floats, info: EncoderInfo) -> float:
    """Providers can run without complaint and be wrong. Returns the cosine."""
    if answer.size != (size := info.dimensions * (info.grid or 1) ** 2):
        raise EncoderError(f"the graph gives {answer.size} numbers, not {size}")
    if info.grid:
        answer = probe_of_patches(answer, info.grid)
    if not (np.isfinite(answer).all() and answer.any()):
        raise EncoderError("it fails the probe: the vector is zero or not finite")
    found, expected = answer.astype(np.float64), np.array(info.probe)
    length, expected_length = np.linalg.norm(found), np.linalg.norm(expected)
    cosine = float(found @ expected / (length * expected_length))
    least_cosine, slack = _TOLERANCES[info.precision]
    if cosine < least_cosine:
        raise EncoderError(
            f"it fails the probe: the cosine to the stored vector is {cosine:.3f}, "
            f"and {least_cosine} is needed"
        )
    if not info.normalised and abs(length / expected_length - 1) > slack:
        raise EncoderError(
            f"it fails the probe: the vector's length is {length:.3g}, not {expected_length:.3g}"
        )
    return cosine
