import pytest

from tests.commands import save_pictures


@pytest.fixture(autouse=True)
def workplace(tmp_path, tiny_encoder, monkeypatch):
    """A working folder with tiny.onnx and five classes in tree/, and no default home yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for variable in ("EDGE_SDK_HOME", "BROKER_SERVER_HOME", "BROKER_SERVER_DATABASE"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "tiny.onnx").write_bytes(tiny_encoder.read_bytes())
    for kind in range(5):
        save_pictures(tmp_path / "tree" / f"class-{kind}", kind, range(2))
