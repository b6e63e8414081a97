"""What import-linter cannot hold: the size of folders, the doors' names, and single owners."""

from collections import Counter
from importlib import import_module

import pytest

from tests import ROOT

PACKAGES = "edge_sdk", "broker_server", "exporter"
SOURCES = [file.relative_to(ROOT) for name in PACKAGES for file in (ROOT / name).rglob("*.py")]
DOORS = [".".join(file.relative_to(ROOT).parent.parts) for file in ROOT.glob("edge_sdk/**/*.pyi")]


def test_no_folder_holds_over_15_modules():
    sizes = Counter(file.parent for file in SOURCES if not file.name.startswith("__"))
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}


@pytest.mark.parametrize("name", sorted(DOORS))
def test_a_door_names_only_what_exists(name):
    door = import_module(name)
    assert door.__all__
    assert [one for one in door.__all__ if not hasattr(door, one)] == []


def test_one_module_moves_a_home_between_spaces():
    writers = [file for file in SOURCES if b".set_spaces(" in (ROOT / file).read_bytes()]
    assert [file.as_posix() for file in writers] == ["edge_sdk/home/spaces/active.py"]
