import numpy as np
import onnx
import pytest

from edge_sdk.encoder import session
from edge_sdk.encoder.in_place import model_in_place
from edge_sdk.encoder.runtime import Encoder
from tests.encoders import picture, write_tiny_encoder


@pytest.fixture
def wide(tmp_path):
    """Its one matrix has 300 KB."""
    return write_tiny_encoder(tmp_path / "wide.onnx", dimensions=100)


def test_onnx_reads_the_same_model_through_the_references(wide):
    content = model_in_place(wide)
    assert len(content) < 10_000
    model = onnx.load_from_string(content)
    onnx.load_external_data_for_model(model, str(wide.parent))
    model.graph.initializer[0].ClearField("data_location")
    assert model == onnx.load(wide)


def test_a_file_that_is_mostly_something_else_is_left_alone(path, tmp_path):
    assert model_in_place(path) is None
    heavy = write_tiny_encoder(tmp_path / "heavy.onnx", dimensions=100, ballast_bytes=400_000)
    assert model_in_place(heavy) is None


@pytest.mark.parametrize("padding", range(4))
def test_vectors_are_the_same_at_any_alignment_and_outlive_the_file(wide, padding, monkeypatch):
    model = onnx.load(wide)
    model.producer_name = "x" * padding
    onnx.save(model, wide)
    quick = Encoder.open(wide, provider="cpu")
    assert (quick._session._session._model_bytes is not None) == session._LOADS_IN_PLACE
    monkeypatch.setattr(session, "_LOADS_IN_PLACE", False)
    usual = Encoder.open(wide, provider="cpu")
    wide.write_bytes(b"")
    assert np.array_equal(quick.embed(picture(0, 0)), usual.embed(picture(0, 0)))


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_a_linked_file_starts_without_a_word(wide, link, capfd):
    (wide.parent / "other").mkdir()
    linked = wide.parent / "other" / "é ..onnx"
    getattr(linked, link)(wide)
    assert Encoder.open(linked, provider="cpu").embed(picture(0, 0)).shape == (100,)
    assert capfd.readouterr() == ("", "")


def test_the_usual_way_takes_over_when_the_quick_one_fails(wide, monkeypatch, capfd):
    monkeypatch.setattr(session, "model_in_place", lambda _: b"no model")
    assert Encoder.open(wide, provider="cpu").embed(picture(0, 0)).shape == (100,)
    assert capfd.readouterr() == ("", "")
