"""`exporter build --patches`."""

import numpy as np
import pytest
import torch
from torch import nn

import exporter
from edge_sdk import EdgeError
from edge_sdk.encoder.default.catalogue import default_patch_info
from edge_sdk.encoder.patches import Tiling
from edge_sdk.encoder.preprocess import prepare, probe_picture
from edge_sdk.encoder.runtime import Encoder
from tests.commands import invoke, records
from tests.scenes import names_in, teach_trays, tray


def patches_of(file):
    encoder = Encoder.open(file, patches=True)
    return Tiling(encoder.info, probe_picture().size, 1).embed(encoder, probe_picture())


def test_a_convolutional_networks_maps_find_objects(open_device, tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(3, 200, 6, 2, 2), nn.ReLU())
    info = exporter.build(network, file := tmp_path / "p.onnx", patches=True, size=64)
    maps = network(torch.from_numpy(prepare(probe_picture(), info.preprocessing)))
    expected = nn.functional.normalize(maps)[0].permute(1, 2, 0).detach().numpy()
    assert (info.grid, patches_of(file)) == (16, pytest.approx(expected, abs=1e-4))
    (device := open_device()).switch_patch_encoder(file)
    teach_trays(device, tmp_path / "set", range(8))
    picture, boxes = tray(50)
    assert "missed" not in names_in(device.find(picture), boxes)


def test_a_transformers_class_token_is_left_out(tmp_path):
    import timm

    model = timm.create_model("test_vit", img_size=96).eval()
    torch.save(model.state_dict(), weights := tmp_path / "tuned.pt")
    words = ["build", "timm:test_vit", "--patches", "--size", 96, "--checkpoint", weights, "--json"]
    (built,) = records(invoke("exporter", [*words, "-o", file := tmp_path / "p.onnx"]))
    pixels = prepare(probe_picture(), Encoder.open(file, patches=True).info.preprocessing)
    tokens = model.forward_features(torch.from_numpy(pixels))[0, 1:]
    expected = nn.functional.normalize(tokens).detach().numpy().reshape(6, 6, -1)
    assert (built["grid"], patches_of(file)) == (6, pytest.approx(expected, abs=1e-4))


@pytest.mark.parametrize(
    ("layers", "options", "message"),
    [
        ([nn.Flatten()], {}, "has no patches"),
        ([nn.Conv2d(3, 4, (2, 4), (2, 4))], {}, "no square grid"),
        ([nn.Conv2d(3, 4, 8, 8)], {}, "2 x 2 patches"),
        ([nn.Conv2d(3, 4, 2, 2)], {"pool": "gem"}, "unpooled"),
    ],
)
def test_a_network_without_a_usable_grid_writes_nothing(tmp_path, layers, options, message):
    with pytest.raises(EdgeError, match=message):
        exporter.build(
            nn.Sequential(*layers), tmp_path / "p.onnx", patches=True, size=16, **options
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_default_one_is_what_the_exporter_builds(tmp_path):
    built, shipped = (
        exporter.build("dinov2-small", tmp_path / "p.onnx", patches=True),
        default_patch_info(),
    )
    assert (built.space, built.preprocessing) == (shipped.space, shipped.preprocessing)
    assert np.dot(built.probe, shipped.probe) == pytest.approx(1, abs=1e-4)
