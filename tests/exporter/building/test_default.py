from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, strategies as st

import exporter
from edge_sdk.encoder.default.catalogue import SIZES, default_info, default_size_of
from edge_sdk.encoder.default.dinov2 import resample
from edge_sdk.encoder.default.making import fetch_default
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.errors import InputError

# Devices in the field hold vectors in these spaces: the space, and the start of the probe's vector.
GOLDEN = {
    112: ("0ac5bcfacb7390d1", [-0.0698, -0.0006, 0.0073, -0.0249]),
    168: ("d527a61924dea43d", [-0.0703, -0.0139, -0.0124, -0.0363]),
    224: ("80a3a98378a1b8ff", [-0.0892, -0.0134, 0.0086, -0.0155]),
}


def test_shipped_spaces_never_change():
    assert [default_size_of(space) for space, _ in GOLDEN.values()] == list(GOLDEN)
    assert len({default_info(size).space for size in SIZES}) == len(SIZES) == 25
    for size, (_, probe) in GOLDEN.items():
        assert default_info(size).probe[:4] == pytest.approx(probe, abs=2e-4)
    assert default_size_of("0" * 16) is None


def test_other_sizes_are_refused(tmp_path):
    with pytest.raises(InputError, match="multiple of 14 from 112 to 448"):
        fetch_default(tmp_path / "encoder.onnx", size=462)
    with pytest.raises(InputError, match=r"multiple of 14 .* 112"):
        exporter.build("dinov2-small", tmp_path / "encoder.onnx", size=100)


@pytest.mark.slow
@pytest.mark.parametrize("size", [112, 182])
def test_the_catalogue_holds_what_the_exporter_measures(size, tmp_path, photo_files):
    paths = tmp_path / "built.onnx", tmp_path / "fetched.onnx"
    exporter.build("dinov2-small", paths[0], size=size)
    fetch_default(paths[1], size=size)

    built, fetched = map(Encoder.open, paths)
    assert built.info.probe == pytest.approx(fetched.info.probe, abs=2e-4)
    assert built.info.preprocessing.size / built.info.preprocessing.resize == 0.875
    measured = {"probe": built.info.probe, "background": built.info.background}
    assert replace(fetched.info, **measured) == built.info
    for kind in ("blanks", "clutter"):
        rows = (getattr(each.info.background, kind) for each in (built, fetched))
        np.testing.assert_allclose(*(np.frombuffer(row, "<f2") for row in rows), atol=2e-3)
    assert built.embed(photo_files[0]) == pytest.approx(fetched.embed(photo_files[0]), abs=1e-5)

    operators = [Counter(node.op_type for node in onnx.load(path).graph.node) for path in paths]
    assert operators[0] == operators[1]
    assert "Resize" not in operators[0]
    onnx.checker.check_model(paths[1], full_check=True)


@given(st.integers(1, 40), st.integers(1, 40))
def test_positions_are_resampled_as_by_torch(old, new):
    grid = np.random.default_rng(old).normal(size=(1, 2, old, old))
    expected = torch.nn.functional.interpolate(torch.tensor(grid), (new, new), mode="bicubic")
    resampled = resample(grid.reshape(2, -1).T, new)
    np.testing.assert_allclose(resampled, expected.reshape(2, -1).T.numpy(), atol=1e-9)


class Flattening(torch.nn.Module):
    def forward(self, images):
        return images.mean(1).reshape(-1, 4).flip(0).reshape(1, -1)


def test_no_reshape_allows_zero_since_directml_refuses_that(tmp_path):
    exporter.build(Flattening(), tmp_path / "encoder.onnx", size=8)
    nodes = onnx.load(tmp_path / "encoder.onnx").graph.node
    assert {len(node.attribute) for node in nodes if node.op_type == "Reshape"} == {0}
