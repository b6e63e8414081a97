"""The providers by name, the order in which they are tried, and what each is told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# TensorRT follows CUDA because its first start takes minutes.
PREFERENCE = ("cuda", "tensorrt", "openvino", "qnn", "coreml", "directml", "webgpu", "cpu")
ACCELERATORS = ("npu", "gpu")

PLUGIN_MODULES = {
    "openvino": "onnxruntime_ep_openvino",
    "qnn": "onnxruntime_qnn",
    "webgpu": "onnxruntime_ep_webgpu",
}

_GPU_PROVIDERS = {"cuda", "tensorrt", "directml", "webgpu", "migraphx", "rocm"}
_NPU_PROVIDERS = {"qnn", "vitisai", "cann"}

_INSTALL = {
    "cuda": "onnxruntime-gpu in place of onnxruntime, and the CUDA and cuDNN that it was built for",
    "tensorrt": "onnxruntime-gpu in place of onnxruntime, and the TensorRT that it was built for",
    "openvino": "the plugin onnxruntime-ep-openvino on Intel hardware, "
    "or onnxruntime-openvino in place of onnxruntime",
    "qnn": "the plugin onnxruntime-qnn, a Qualcomm NPU, and an encoder quantised for QNN",
    "coreml": "macOS, where onnxruntime includes it",
    "directml": "Windows, and onnxruntime-directml in place of onnxruntime",
    "webgpu": "the plugin onnxruntime-ep-webgpu, and a recent Vulkan, Metal or Direct3D 12 driver",
}


@dataclass(frozen=True, kw_only=True)
class Provider:
    """One installed provider on one kind of hardware."""

    onnxruntime_name: str
    hardware: str | None
    """"cpu", "gpu" or "npu"; None if the provider chooses, and may choose the CPU."""
    options: Mapping[str, str] = field(default_factory=dict)
    plugin_device: Any = None
    plugin_version: str = ""

    @property
    def name(self) -> str:
        return short_name(self.onnxruntime_name)

    def __str__(self) -> str:
        several = self.name == "openvino" and self.hardware
        return f"{self.name} ({self.hardware})" if several else self.name


def short_name(name: str) -> str:
    """Spell "CUDA" and "CUDAExecutionProvider" as "cuda"."""
    short = name.strip().lower().removesuffix("executionprovider")
    return "directml" if short == "dml" else short


def usual_hardware(name: str) -> str | None:
    if name in _GPU_PROVIDERS:
        return "gpu"
    return "npu" if name in _NPU_PROVIDERS else "cpu" if name == "cpu" else None


def choose(request: str, installed: list[Provider]) -> list[Provider]:
    """The providers that would honour `request`, best first."""
    if request == "auto":
        chosen = [provider for provider in installed if provider.name in PREFERENCE]
    elif request in ACCELERATORS:
        chosen = [provider for provider in installed if provider.hardware == request]
    else:
        chosen = [provider for provider in installed if provider.name == request]
    return sorted(chosen, key=_place)


def _place(provider: Provider) -> tuple[bool, int, int]:
    """Any accelerator comes before any provider that computes on the CPU."""
    names, kinds = (*PREFERENCE, provider.name), (*ACCELERATORS, provider.hardware)
    return provider.hardware == "cpu", names.index(provider.name), kinds.index(provider.hardware)


def requirements(request: str) -> str:
    """Say what has to be installed for `request`; "" if it is none that we know."""
    names = {"gpu": ("cuda", "openvino", "directml", "webgpu"), "npu": ("qnn", "openvino")}
    return "\n".join(
        f"{name} needs {_INSTALL[name]}."
        for name in names.get(request, [request])
        if name in _INSTALL
    )


def options_for(provider: Provider, *, threads: int | None, cache: Path | None) -> dict[str, str]:
    """Our settings for the provider, under those that it already has."""
    options = {}
    if provider.name == "coreml":
        options["ModelFormat"] = "MLProgram"  # The default format has no LayerNorm or GELU.
    if provider.name == "openvino" and threads is not None:
        options["num_of_threads"] = str(threads)
    if cache is not None:
        options |= {
            "tensorrt": {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(cache)},
            "openvino": {"cache_dir": str(cache)},
            "coreml": {"ModelCacheDirectory": str(cache)},
        }.get(provider.name, {})
    return options | dict(provider.options)


def compiles_engines(provider: Provider) -> bool:
    # On the CPU, OpenVINO takes a second, and rewrites its cache at every start (seen in 1.24.1).
    return provider.name in ("tensorrt", "openvino", "coreml", "qnn") and provider.hardware != "cpu"


def copy_rank(precision: str, target: str | None, provider: str) -> int | None:
    """How well a copy of an encoder suits a provider: lowest first, None if not at all.

    `provider` is a name such as `Encoder.provider` gives, or "auto", "gpu" or "npu".
    """
    name = short_name(provider)
    if target is not None:
        return 0 if name in (target, "npu") else None
    if name in _NPU_PROVIDERS | {"npu"}:
        order = ["qdq", "float16", "float32"]  # An NPU cannot work out int8's scales as it runs.
    elif name in _GPU_PROVIDERS | {"gpu", "coreml"}:
        order = ["float16", "float32", "qdq", "int8"]
    else:
        order = ["float32", "float16", "int8", "qdq"]  # The most faithful first.
    return 1 + order.index(precision) if precision in order else None
