import os
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

pytest_plugins = ["tests.fleets", "tests.services"]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One scratch folder for the whole run, even when it has several workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def dataset(shared_folder):
    """Unzip a public data set from the folder that EDGE_FEWSHOT_DATA names, or skip."""

    def unzip(name):
        archive = Path(os.environ.get("EDGE_FEWSHOT_DATA", "")) / f"{name}.zip"
        if "EDGE_FEWSHOT_DATA" not in os.environ or not archive.exists():
            pytest.skip(f"set EDGE_FEWSHOT_DATA to a folder that holds {name}.zip")
        target = shared_folder / "datasets" / name
        with FileLock(shared_folder / f"{name}.lock"):
            if not target.exists():
                with zipfile.ZipFile(archive) as files:
                    files.extractall(target.parent)
        return target

    return unzip


@pytest.fixture(scope="session")
def default_encoder(shared_folder):
    from edge_sdk.encoder.default.making import fetch_default

    path = shared_folder / "default.onnx"
    with FileLock(shared_folder / "default.lock"):
        if not path.exists():
            fetch_default(path)
    return path


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from tests.encoders import write_tiny_encoder

    return write_tiny_encoder(tmp_path_factory.mktemp("encoders") / "tiny.onnx")


@pytest.fixture
def open_device(tmp_path, tiny_encoder):
    """Opens homes by name, with the tiny encoder unless told otherwise, and closes them."""
    from edge_sdk import Device

    with ExitStack() as devices:

        def open_(name="home", encoder=tiny_encoder):
            return devices.enter_context(Device.open(tmp_path / name, encoder=encoder, threads=1))

        yield open_


@pytest.fixture(scope="session")
def tiny_patches(tmp_path_factory):
    from tests.scenes import write_tiny_patch_encoder

    return write_tiny_patch_encoder(tmp_path_factory.mktemp("encoders") / "patches.onnx")


@pytest.fixture
def open_finder(open_device, tiny_patches):
    """As `open_device`, with the tiny patch encoder too."""

    def open_(name="home"):
        (device := open_device(name)).switch_patch_encoder(tiny_patches)
        return device

    return open_
