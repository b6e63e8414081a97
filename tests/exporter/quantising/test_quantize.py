"""The default encoder's own copies are checked where .ci/providers makes them."""

import json
from itertools import islice

import numpy as np
import onnx
import pytest
from hypothesis import given, strategies as st
from PIL import Image

import exporter
from edge_sdk.encoder.runtime import Encoder
from exporter.photographs import views
from exporter.quantising.fidelity import measure_fidelity
from tests.exporter.networks import Sorter, cosine, seeded


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "encoder.onnx"
    exporter.build(seeded(Sorter), path, size=32, head="fc")
    return path


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    for index, view in enumerate(islice(views(), 0, None, 3)):
        view.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / f"{index}.jpg")
    (folder / "broken.jpg").write_bytes(b"not a picture")
    return folder


def words_for(kind, photos):
    return {
        "float16": ["--precision", "float16"],
        "int8": [],
        "qdq": ["--calibration", photos],
        "qnn": ["--calibration", photos, "--target", "qnn"],
    }[kind]


@pytest.mark.parametrize("kind", ["float16", "int8", "qdq", "qnn"])
def test_copy_keeps_the_space(exporter_command, original, photos, photo_files, tmp_path, kind):
    path = tmp_path / "copy.onnx"
    result = exporter_command("quantize", original, "-o", path, "--json", *words_for(kind, photos))
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert report["bytes"] == path.stat().st_size < report["original_bytes"]
    assert report["mean_cosine"] > 0.99
    assert report["latency_ms"] > 0

    source, copy = Encoder.open(original), Encoder.open(path)
    assert copy.info.space == source.info.space
    assert (copy.info.precision, copy.info.target) == (
        ("qdq", kind) if kind == "qnn" else (kind, None)
    )
    assert cosine(copy.embed(photo_files[0]), source.embed(photo_files[0])) > 0.99
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert model.ir_version <= 10
    assert {opset.domain for opset in model.opset_import} <= {"", "com.microsoft"}

    again = exporter_command("quantize", path, "-o", tmp_path / "again.onnx")
    assert "Start from the float32 encoder" in again.stderr


@pytest.mark.parametrize("kind", ["qdq", "qnn"])
def test_copy_ruined_by_blank_calibration_is_refused(exporter_command, original, tmp_path, kind):
    for index in range(12):
        Image.new("RGB", (40, 40), (124, 116, 104)).save(tmp_path / f"{index}.png")
    path = tmp_path / "copy.onnx"
    result = exporter_command("quantize", original, "-o", path, *words_for(kind, tmp_path))
    assert result.exit_code == 1
    assert "has collapsed" in result.stderr
    assert not path.exists()


def test_wrong_calls_lose_nothing(exporter_command, original, tmp_path):
    before, path = original.read_bytes(), tmp_path / "copy.onnx"
    for words, code, message in [
        (["-o", original], 1, "would overwrite"),
        (["-o", path, "--precision", "qdq"], 2, "needs --calibration"),
        (["-o", path, "--precision", "int8", "--target", "qnn"], 2, "are for qdq"),
        (["-o", path, "--calibration", tmp_path], 1, "0 usable images"),
    ]:
        result = exporter_command("quantize", original, *words)
        assert (result.exit_code, message in result.stderr) == (code, True), result.stderr
    assert original.read_bytes() == before
    assert not path.exists()


@given(st.integers(0, 1000), st.booleans())
def test_only_a_faithful_copy_has_no_faults(seed, normalised):
    random = np.random.default_rng(seed)
    # As from an encoder that puts all pictures close together.
    vectors = (10 + random.normal(size=(40, 32))).astype(np.float32)

    def faults(copy):
        return " ".join(measure_fidelity(vectors, copy, normalised=normalised).faults)

    assert not faults(vectors.astype(np.float16).astype(np.float32))
    assert "neighbour agreement" in faults(random.permutation(vectors))
    assert "worst cosine" in faults(np.vstack([vectors[:-1], vectors[-1] * np.nan]))
    assert ("lengths" in faults(vectors * 2)) != normalised
