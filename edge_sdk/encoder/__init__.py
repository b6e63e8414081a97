"""The encoder: one ONNX file that describes itself, and what it takes to run it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
