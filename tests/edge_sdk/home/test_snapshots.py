"""Who builds a classifier, and when."""

import gc
import threading

import pytest

from edge_sdk import Device, EncoderError
from edge_sdk.home.answering import snapshots
from tests.commands import eventually, teach
from tests.encoders import picture, write_tiny_encoder


@pytest.fixture
def builders(monkeypatch):
    """The thread behind each classifier that is built or revised."""
    threads, real = [], snapshots.Classifier._take_up

    def take_up(*arguments):
        threads.append(threading.current_thread())
        return real(*arguments)

    monkeypatch.setattr(snapshots.Classifier, "_take_up", take_up)
    return threads


@pytest.fixture
def large(open_device, monkeypatch):
    """A device that has predicted, and whose home counts as large."""
    monkeypatch.setattr(snapshots, "MOST_ROWS_TO_WAIT_FOR", 2)
    device = open_device()
    teach(device, "cat", 0, range(3))
    device.warm_up()
    return device


def test_teaching_and_embedding_build_no_classifier(open_device, builders):
    device = open_device()
    teach(device, "cat", 0, range(3))
    device.embed(picture(0, 9))
    teach(device, "dog", 1, range(3))
    assert not builders
    assert device.predict(picture(1, 9)).label == "dog"


def test_a_lesson_gets_the_same_warnings_whether_or_not_anybody_predicts(open_device):
    warnings = []
    for name in ("teaches", "predicts"):
        device = open_device(name)
        teach(device, "cat", 0, range(5))
        if name == "predicts":
            device.warm_up()
        warnings.append(teach(device, "Cat", 0, range(5, 10)).warnings)
    assert warnings[0] == warnings[1]
    assert len(warnings[0]) == 2


def test_a_large_home_follows_other_writers_off_the_predicting_thread(large, open_device, builders):
    teach(open_device(), "dog", 1, range(3))
    eventually(lambda: large.predict(picture(1, 9)).label == "dog")
    assert builders
    assert threading.current_thread() not in builders


def test_a_large_home_uses_its_own_lesson_at_once(large):
    teach(large, "dog", 1, range(3))
    assert large.predict(picture(1, 9)).label == "dog"


def test_a_large_home_comes_to_answer_as_a_new_process_would(large, open_device):
    teach(large, "dog", 1, range(3))
    fresh = open_device().predict(picture(1, 9))
    eventually(lambda: large.predict(picture(1, 9)) == fresh)


def test_a_failure_of_the_watching_thread_reaches_the_caller(large, open_device, tmp_path):
    other = open_device()
    with large._snapshots._turns.take():
        other.switch_encoder(write_tiny_encoder(tmp_path / "other.onnx", seed=1))
        (file,) = (tmp_path / "home" / "encoders").glob("*.onnx")
        content = file.read_bytes()
        file.write_bytes(b"")
    eventually(lambda: not large._snapshots._watched())
    with pytest.raises(EncoderError, match=r"encoder .* is damaged"):
        large.predict(picture(0, 9))
    file.write_bytes(content)
    assert large.predict(picture(0, 9), threshold=0).label == "cat"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("closed", [True, False], ids=["closed", "dropped"])
def test_the_watching_thread_ends_with_its_device(large, tmp_path, closed):
    device = Device.open(tmp_path / "home")
    device.warm_up()
    watcher = device._snapshots._watcher
    assert watcher.is_alive()
    if closed:
        device.close()
    else:
        del device
    eventually(lambda: (gc.collect(), not watcher.is_alive())[1])
