import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper

from edge_sdk.encoder.metadata import EncoderInfo, read_info
from edge_sdk.encoder.preprocess import Preprocessing
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError
from tests import GOLDEN
from tests.edge_sdk.encoder.editing import change_metadata, editing
from tests.encoders import write_tiny_encoder

GOLDEN_FILE = GOLDEN / "encoder-v1.onnx"


def test_golden_file_of_version_1_still_opens_and_embeds_the_same():
    encoder = Encoder.open(GOLDEN_FILE)
    info = encoder.info
    assert (info.name, info.space, info.licence) == ("golden", "0123456789abcdef", "CC0-1.0")
    assert (info.dimensions, info.normalised, info.precision) == (4, True, "float32")
    assert info.preprocessing == Preprocessing(
        size=16, resize=19, centring="floor", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)
    )
    assert (len(info.background.blanks), len(info.background.clutter)) == (64, 128)
    ramps = (np.arange(30 * 40 * 3).reshape(30, 40, 3) % 251).astype(np.uint8)
    assert encoder.embed(ramps) == pytest.approx([-0.074, 0.1429, -0.4088, -0.8983], abs=1e-3)


def test_metadata_is_written_as_the_golden_file_has_it():
    props = {entry.key: entry.value for entry in onnx.load(GOLDEN_FILE).metadata_props}
    assert EncoderInfo.from_metadata(props).to_metadata() == props


def test_fields_from_a_later_release_are_ignored(path):
    before = read_info(path)
    change_metadata(path, novelty=[1, 2])
    assert read_info(path) == before


def test_weights_are_not_read(tmp_path):
    path = write_tiny_encoder(tmp_path / "big.onnx", ballast_bytes=20_000_000)
    tracemalloc.start()
    try:
        assert read_info(path).dimensions == 32
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 3}, "format version 3, and this release reads up to 2"),
        ({"format": 2}, "'grid' is missing"),
        ({"space": "../../etc"}, "not 16 hex digits"),
        ({"dimensions": 10**9}, "1 to 8,192"),
        ({"dimensions": 9}, "probe has 8 numbers"),
        ({"probe": [float("nan")] * 8}, "'probe' holds"),
        ({"probe": [10**400] * 8}, "'probe' holds"),
        ({"probe": [0] * 8}, "is zero"),
        ({"precision": "int3"}, "'int3' is unknown"),
        ({"normalised": "yes"}, "is str, not bool"),
        ({"preprocessing": {}}, "'size' is missing"),
        ({"background": {"blanks": "?"}}, "not base64"),
    ],
)
def test_wrong_metadata_is_explained(path, changes, message):
    change_metadata(path, **changes)
    with pytest.raises(EncoderError, match=f"tiny.onnx is not a usable encoder.*{message}"):
        read_info(path)


def test_somebody_elses_onnx_file_is_sent_to_the_exporter(path):
    with editing(path) as model:
        model.ClearField("metadata_props")
    with pytest.raises(EncoderError, match="exporter build"):
        read_info(path)


@pytest.mark.parametrize("content", [b"<!DOCTYPE html>", b"PK\3\4" + bytes(99), b"\xff" * 99])
def test_other_file_is_no_encoder(path, content):
    path.write_bytes(content)
    with pytest.raises(EncoderError, match="not an ONNX file"):
        read_info(path)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(EncoderError, match=r"gone\.onnx: No such file"):
        read_info(tmp_path / "gone.onnx")


def test_file_cut_short_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in [*range(200), *range(len(whole) - 700, len(whole), 3)]:
        path.write_bytes(whole[:length])
        with pytest.raises(EncoderError):
            read_info(path)


def in_initializer(model, tensor):
    model.graph.initializer.append(tensor)


def in_sparse_initializer(model, tensor):
    model.graph.sparse_initializer.add().values.CopyFrom(tensor)


def in_constant(model, tensor):
    model.graph.node.append(helper.make_node("Constant", [], ["x"], value=tensor))


def in_branch(model, tensor):
    branch = helper.make_graph([], "branch", [], [], [tensor])
    model.graph.node.append(helper.make_node("If", ["x"], ["y"], then_branch=branch))


def in_function(model, tensor):
    model.functions.add().node.append(helper.make_node("Constant", [], ["x"], value=tensor))


@pytest.mark.parametrize(
    "hide", [in_initializer, in_sparse_initializer, in_constant, in_branch, in_function]
)
def test_external_data_is_refused_wherever_it_is(path, hide):
    tensor = onnx.TensorProto(name="outside", data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights.bin")
    with editing(path) as model:
        hide(model, tensor)
    with pytest.raises(EncoderError, match="refers to external data"):
        Encoder.open(path)


def test_precompiled_engine_is_refused(path):
    with editing(path) as model:
        model.graph.node.append(helper.make_node("EPContext", [], ["x"], domain="com.microsoft"))
    with pytest.raises(EncoderError, match="EPContext"):
        read_info(path)
