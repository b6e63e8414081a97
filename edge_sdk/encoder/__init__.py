"""The encoder: one ONNX file that describes itself, and what it takes to run it."""
