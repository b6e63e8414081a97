import pytest

from tests.encoders import write_tiny_encoder


@pytest.fixture
def path(tmp_path):
    return write_tiny_encoder(tmp_path / "tiny.onnx", dimensions=8)
