"""Imports point one way, and each heavy dependency sits behind one door."""

import ast

import pytest

from tests import ROOT


def importers(package, dependency):
    """The package's files that import the dependency, at any depth of their code."""
    found = set()
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
            if dependency in (name.split(".")[0] for name in names):
                found.add(file.relative_to(ROOT).as_posix())
    return found


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("edge_sdk", "exporter broker_server torch onnx sqlalchemy amqtt pickle tests benchmarks"),
        ("broker_server", "exporter torch onnxruntime paho pickle tests benchmarks"),
        ("exporter", "broker_server paho tests benchmarks"),
    ],
)
def test_imports_point_one_way(package, forbidden):
    assert importers(package, "edge_sdk")
    assert {name: files for name in forbidden.split() if (files := importers(package, name))} == {}


@pytest.mark.parametrize(
    ("package", "dependency", "door"),
    [
        ("edge_sdk", "cv2", "edge_sdk/camera/opencv.py"),
        ("edge_sdk", "paho", "edge_sdk/mqtt/client.py"),
        ("edge_sdk", "onnxruntime", "edge_sdk/encoder/onnxruntime_api.py"),
        ("edge_sdk", "sqlite3", ("edge_sdk/store/", "edge_sdk/base/sqlite.py")),
        ("broker_server", "sqlalchemy", "broker_server/database/"),
        ("broker_server", "amqtt", "broker_server/broker/"),
    ],
)
def test_a_dependency_sits_behind_one_door(package, dependency, door):
    files = importers(package, dependency)
    assert files
    assert [file for file in files if not file.startswith(door)] == []
