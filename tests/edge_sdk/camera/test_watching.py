"""When the encoder runs, and what a real device then says."""

from unittest.mock import patch

import pytest

from edge_sdk import InputError
from edge_sdk.camera.watching import LabelWatcher
from edge_sdk.home.answering.policy import Question
from tests.commands import teach
from tests.edge_sdk.camera.films import CAT, DOG, OWL, scenes
from tests.encoders import write_tiny_encoder


class Viewer:
    """Shows a watcher ten frames a second, and counts the encoder's runs."""

    def __init__(self, device, labels=None):
        self._device, self._watcher = device, LabelWatcher(device, Question(labels))
        self._frames = self.runs = 0

    def show(self, kind, frames):
        said = []
        with patch.object(self._device, "embed", wraps=self._device.embed) as embed:
            for frame in scenes((kind, frames)):
                said.append(self._watcher.see(frame[..., ::-1], self._frames / 10))
                self._frames += 1
        self.runs += embed.call_count
        return [change.label for change in said if change]


def test_a_still_scene_is_looked_at_when_it_begins_once_it_has_settled_and_each_minute(device):
    viewer = Viewer(device)
    assert (viewer.show(CAT, 5), viewer.runs) == (["cat"], 1)
    assert (viewer.show(CAT, 100), viewer.runs) == ([], 2)
    assert (viewer.show(DOG, 100), viewer.runs) == (["dog"], 4)
    assert (viewer.show(DOG, 520), viewer.runs) == ([], 5)


def test_a_still_scene_follows_what_another_process_teaches_and_forgets(device, open_device):
    viewer, other = Viewer(device), open_device()
    assert viewer.show(OWL, 20) == [None]
    teach(other, "owl", OWL, range(5))
    assert (viewer.show(OWL, 20), viewer.runs) == (["owl"], 3)
    other.forget_class("owl")
    assert (viewer.show(OWL, 20), viewer.runs) == ([None], 4)


@pytest.mark.parametrize("dimensions", [32, 48])
def test_a_vector_of_the_old_encoder_never_gives_the_answer(device, tmp_path, dimensions):
    viewer = Viewer(device)
    assert viewer.show(CAT, 20) == ["cat"]
    device.switch_encoder(write_tiny_encoder(tmp_path / "new.onnx", seed=1, dimensions=dimensions))
    assert (viewer.show(CAT, 20), viewer.runs) == ([], 3)


def test_the_encoder_may_change_between_embedding_and_classifying(device, tmp_path):
    other, embed = write_tiny_encoder(tmp_path / "new.onnx", dimensions=48), device.embed

    def embed_then_switch(image, region):
        vector = embed(image, region=region)
        device.switch_encoder(other)
        return vector

    viewer = Viewer(device)
    with patch.object(device, "embed", embed_then_switch):
        viewer.show(CAT, 1)
    assert viewer.show(CAT, 2) == ["cat"]


def test_a_class_that_does_not_exist_is_an_error(device):
    with pytest.raises(InputError, match="no class 'cow'"):
        Viewer(device, ["cow"]).show(CAT, 1)
