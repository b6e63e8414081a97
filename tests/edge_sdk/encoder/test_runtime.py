import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from edge_sdk.encoder.metadata import read_info
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import EncoderError, ImageError, InputError
from edge_sdk.images.kept import shrink_to_keep
from tests.edge_sdk.encoder.editing import change_metadata, change_weights, editing
from tests.edge_sdk.images.samples import saved, scene
from tests.encoders import picture, write_tiny_encoder


def test_vectors_have_unit_length_only_if_the_encoder_says_so(tmp_path):
    unit = Encoder.open(write_tiny_encoder(tmp_path / "a.onnx")).embed(picture(0, 0))
    raw = Encoder.open(write_tiny_encoder(tmp_path / "b.onnx", normalised=False))
    vector = raw.embed(picture(0, 0))
    assert (unit.shape, unit.dtype, vector.dtype) == ((32,), np.float32, np.float32)
    assert np.linalg.norm(vector) > 2
    assert unit == pytest.approx(vector / np.linalg.norm(vector), abs=1e-6)


def test_threads_share_an_encoder(path):
    encoder = Encoder.open(path, threads=2)
    images = [picture(kind, 0) for kind in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            list(pool.map(encoder.embed, images)), list(map(encoder.embed, images))
        )


def test_small_encoder_still_loads_enough_to_keep_for_a_larger_one(path):
    loaded = Encoder.open(path).load(saved(scene(1600, 1200), "JPEG"))
    assert loaded.size == (800, 600)
    assert Image.open(io.BytesIO(shrink_to_keep(loaded))).size == (683, 512)


def test_any_file_name_will_do(path):
    assert Encoder.open(path.rename(path.with_name("模型.ort"))).provider == "cpu"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param(lambda weights: weights[::-1], "cosine to the stored vector", id="wrong"),
        pytest.param(lambda weights: weights * np.nan, "zero or not finite", id="NaN"),
        pytest.param(lambda weights: weights * 0, "zero or not finite", id="zero"),
        pytest.param(lambda weights: weights * 2, "length is", id="scaled"),
        pytest.param(lambda weights: weights[:, :5], "gives 5 numbers, not 32", id="short"),
        pytest.param(lambda weights: weights[:5], "ONNXRuntimeError", id="invalid"),
    ],
)
def test_graph_that_misses_its_probe_is_refused_without_printing(change, message, tmp_path, capfd):
    path = write_tiny_encoder(tmp_path / "ruined.onnx", normalised=False)
    change_weights(path, change)
    with pytest.raises(EncoderError, match=rf"(?s)ruined\.onnx.*cpu: .*{message}.*may be damaged"):
        Encoder.open(path)
    assert capfd.readouterr() == ("", "")


def test_quantised_copy_may_stray_further_from_its_probe(path):
    probe = np.array(read_info(path).probe)
    aside = np.roll(probe, 1) - probe * (probe @ np.roll(probe, 1))
    change_metadata(path, probe=list(0.96 * probe + 0.28 * aside / np.linalg.norm(aside)))
    with pytest.raises(EncoderError, match=r"is 0\.960, and 0\.99 is needed"):
        Encoder.open(path)
    change_metadata(path, precision="qdq")
    assert Encoder.open(path).info.precision == "qdq"


@pytest.mark.parametrize(
    ("gain", "message"), [(1e6, "too large for float16"), (3e38, "NaN or infinity")]
)
def test_vector_that_cannot_travel_is_blamed_on_its_image(gain, message, tmp_path):
    path = write_tiny_encoder(tmp_path / "a.onnx", normalised=False)
    with editing(path) as model:  # Adds a huge amount where the corner is pure white.
        constants = {"at": np.int64([0]), "edge": np.float32(1.5), "gain": np.float32(gain)}
        for name, value in constants.items():
            model.graph.initializer.append(numpy_helper.from_array(np.array(value), name))
        model.graph.node[-1].output[0] = "plain"
        for operator, inputs, output, attributes in (
            ("Gather", ["flat", "at"], "corner", {"axis": 1}),
            ("Sub", ["corner", "edge"], "over", {}),
            ("Relu", ["over"], "glare", {}),
            ("Mul", ["glare", "gain"], "boost", {}),
            ("Sum", ["plain", "boost", "boost", "boost"], "vector", {}),
        ):
            model.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
    Image.new("RGB", (8, 8), "white").save(tmp_path / "glare.png")
    with pytest.raises(ImageError, match=rf"glare\.png: .*{message}"):
        Encoder.open(path).embed(tmp_path / "glare.png")


@pytest.mark.parametrize("threads", [0, -1, 1.5, 10**6])
def test_impossible_thread_count_is_refused(path, threads):
    with pytest.raises(InputError, match="threads is"):
        Encoder.open(path, threads=threads)


def test_onnxruntime_is_imported_late_and_with_telemetry_off(path):
    code = """
import os, sys
from edge_sdk.encoder.runtime import Encoder, read_info
from pathlib import Path
read_info(Path(sys.argv[1]))
print("onnxruntime" in sys.modules)
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == "onnxruntime"
    and print(os.environ.get("ORT_DISABLE_TELEMETRY"))
)
Encoder.open(sys.argv[1])
print({"onnx", "torch"} & set(sys.modules))
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    output = subprocess.check_output([sys.executable, "-c", code, path], env=env, text=True)
    assert output.split() == ["False", "1", "set()"]
