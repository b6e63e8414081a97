from contextlib import closing

import pytest

from tests.edge_sdk.camera.films import CAT, DOG, OWL, Stream, scenes, teach_pets, write_video
from tests.encoders import picture


@pytest.fixture
def device(open_device):
    return teach_pets(open_device())


@pytest.fixture
def home(device):
    return device.status().home


@pytest.fixture
def clip(tmp_path):
    """A second each of a cat, a dog, something untaught, and the cat again."""
    return write_video(tmp_path / "clip.mp4", scenes((CAT, 20), (DOG, 20), (OWL, 20), (CAT, 20)))


@pytest.fixture
def stream():
    with closing(Stream(picture(CAT, 9))) as camera:
        yield camera
