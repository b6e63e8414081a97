"""The one import of onnxruntime, with its telemetry off."""

import os

# Read once, when onnxruntime starts; `disable_telemetry_events` alone comes too late.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort

if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    ort.disable_telemetry_events()  # Windows builds do not read the variable.

__all__ = ["ort"]
