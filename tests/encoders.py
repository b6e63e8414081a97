"""Real encoders made tiny, and pictures that they can tell apart."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.preprocess import Preprocessing, prepare, probe_picture

PREPROCESSING = Preprocessing(
    size=16, resize=16, interpolation="bilinear", mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25)
)


def write_tiny_encoder(path, *, seed=0, dimensions=32, normalised=True, ballast_bytes=0) -> Path:
    """A random projection of the pixels. The ballast changes neither the vectors nor the space."""
    random = np.random.default_rng(seed)
    inputs = int(np.prod(PREPROCESSING.shape))
    weights = (random.normal(size=(inputs, dimensions)) / np.sqrt(inputs)).astype(np.float32)
    probe = prepare(probe_picture(), PREPROCESSING).reshape(-1) @ weights
    info = EncoderInfo(
        name=f"tiny-{seed}",
        space=hashlib.sha256(repr((seed, dimensions, normalised)).encode()).hexdigest()[:16],
        dimensions=dimensions,
        normalised=normalised,
        preprocessing=PREPROCESSING,
        licence="CC0-1.0",
        probe=tuple((probe / np.linalg.norm(probe) if normalised else probe).tolist()),
    )
    tensors = [numpy_helper.from_array(weights, "weights")]
    if ballast_bytes:
        ballast = np.frombuffer(random.bytes(ballast_bytes), np.uint8)
        tensors.append(numpy_helper.from_array(ballast, "ballast"))
    graph = helper.make_graph(
        [
            helper.make_node("Flatten", ["image"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["vector"]),
        ],
        "tiny",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, PREPROCESSING.shape)],
        [helper.make_tensor_value_info("vector", TensorProto.FLOAT, (1, dimensions))],
        tensors,
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, info.to_metadata())
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, format="protobuf")
    return path


def picture(kind, shot):
    """64 x 64 RGB pixels: the kind's own pattern of tiles, disturbed in the shot's own way."""
    tiles = np.random.default_rng([0, kind]).uniform(30, 225, (8, 8, 3))
    tiles += np.random.default_rng([1, kind, shot]).normal(0, 12, tiles.shape)
    small = Image.fromarray(tiles.clip(0, 255).astype(np.uint8))
    return np.array(small.resize((64, 64), Image.Resampling.NEAREST))
