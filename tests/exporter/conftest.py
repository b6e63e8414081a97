import pytest
from PIL import Image
from skimage import data

from tests.commands import invoke


@pytest.fixture(scope="session")
def photo_files(tmp_path_factory):
    """A wide, a tall and a large photograph. Libraries would crop longer ones, and we would not."""
    folder = tmp_path_factory.mktemp("photos")
    Image.fromarray(data.chelsea()[:, :400]).save(folder / "wide.png")
    Image.fromarray(data.astronaut()[:, 60:451]).save(folder / "tall.jpg", quality=95)
    Image.fromarray(data.coffee()).resize((1601, 1200)).save(folder / "large.jpg", quality=95)
    return sorted(folder.iterdir())


@pytest.fixture
def exporter_command():
    return lambda *words: invoke("exporter", words)
