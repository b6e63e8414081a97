"""Users, folders and systems that are unlike a developer's. The systems are only imitated."""

import os
import pwd
import sys
import threading
import types
from pathlib import Path
from unittest.mock import Mock

import pytest

from edge_sdk.base import files
from edge_sdk.base.deadlines import patiently
from edge_sdk.encoder.default import making
from tests.commands import records, save_pictures, sdk


@pytest.fixture
def nobody(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "EDGE_SDK_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", Mock(side_effect=KeyError))


def test_a_user_without_a_home_folder_needs_only_a_named_home(nobody, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(making, "_fetch_checkpoint", lambda folder, *_: folder / "checkpoint")
    with making.checkpoint_file(tmp_path / "encoders", 168, Mock()) as file:
        assert file.is_relative_to(tmp_path / "encoders")
    assert making.cached_checkpoint() is None
    assert sdk("doctor", "--home", tmp_path / "encoders").stdout
    for words in ((), ("--home", "~/device")):
        assert "no home folder" in sdk("status", *words, expect=1).stderr
    assert not Path("~").exists()


def test_a_home_may_lie_under_a_name_that_is_not_utf8(tmp_path, tiny_encoder):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    photos, home = save_pictures(folder / "photos", 0, range(3)), ("--home", folder / "home")
    sdk("learn", "--class", "cat", photos, "--encoder", tiny_encoder, *home)
    assert records(sdk("predict", photos / "0.png", "--json", *home))[0]["label"] == "cat"


@pytest.mark.slow
def test_so_may_the_default_encoder_and_its_cache(tmp_path, default_encoder, monkeypatch):
    folder, checkpoint = tmp_path / os.fsdecode(b"caf\xe9"), making.cached_checkpoint()
    (folder / "edge-fewshot").mkdir(parents=True)
    (folder / "edge-fewshot" / checkpoint.name).symlink_to(checkpoint)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    photos = save_pictures(folder / "photos", 0, [0])
    assert "Learned" in sdk("learn", "--class", "cat", photos, "--home", folder / "home").stdout


def test_a_long_wait_is_cut_into_slices_and_keeps_its_deadline():
    wait = Mock(side_effect=[False, False, True])
    assert patiently(wait)
    assert max(call.args[0] for call in wait.call_args_list) < 1
    assert not patiently(threading.Event().wait, 0.01)


def test_on_windows_a_file_is_replaced_once_its_reader_has_gone(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError()] * 2

    def reluctant(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", reluctant)
    monkeypatch.setattr(files, "sys", types.SimpleNamespace(platform="win32"))
    files.write_file(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_on_macos_a_file_and_its_folder_are_flushed_past_the_drives_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", imitation := Mock(F_FULLFSYNC=51))
    files.write_file(tmp_path / "file", b"new")
    assert [call.args[1] for call in imitation.fcntl.call_args_list] == [51, 51]
