"""Ways to spoil an encoder file."""

import json
from contextlib import contextmanager

import onnx
from onnx import helper, numpy_helper

from edge_sdk.encoder.metadata import METADATA_KEY


@contextmanager
def editing(path):
    model = onnx.load(path)
    yield model
    path.write_bytes(model.SerializeToString())


def change_metadata(path, **changes):
    with editing(path) as model:
        record = json.loads(model.metadata_props[0].value) | changes
        helper.set_model_props(model, {METADATA_KEY: json.dumps(record)})


def change_weights(path, change):
    with editing(path) as model:
        tensor = model.graph.initializer[0]
        weights = change(numpy_helper.to_array(tensor)).astype("float32")
        tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
