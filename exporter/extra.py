"""The checks that come before the exporter's heavy imports."""

from edge_sdk.base import require_extra


def require_exporter(*more: str) -> None:
    require_extra("exporter", "torch", "onnx", "onnxscript", "safetensors", "skimage", *more)


def require_quantiser() -> None:
    require_extra("exporter", "onnx", "skimage")
