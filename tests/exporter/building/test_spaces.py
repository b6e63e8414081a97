"""Networks that give different vectors never share a space, and one network has one space."""

import copy
import json
from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from exporter.building.loading import load_network
from exporter.building.space import mint_space
from exporter.options import Options
from tests.exporter.building.test_build import tiny_transformer, vector_of
from tests.exporter.networks import Mapper, seeded


def space_of(backbone, checkpoint=None, **options):
    network = load_network(backbone, Options(**options), checkpoint)
    return mint_space(network.snapshot(), vector_of(network))


def vit(nudge=0.0):
    """timm's smallest, with a position embedding that is a little off in one place."""
    torch.manual_seed(0)
    model = timm.create_model("test_vit", num_classes=0).eval()
    model.pos_embed.data[0, 5, 0] += nudge
    return model


@pytest.fixture
def publish(monkeypatch):
    """Makes a model's weights the pretrained ones of timm:test_vit."""
    registry = timm.models._registry._model_pretrained_cfgs

    def publish_(model):
        entry = replace(registry["test_vit"], state_dict=model.state_dict(), classifier=())
        for name in [name for name in registry if name.partition(".")[0] == "test_vit"]:
            monkeypatch.setitem(registry, name, entry)

    return publish_


@pytest.fixture
def another_machine(monkeypatch):
    """From the call on, resampling rounds differently."""
    real = nn.functional.interpolate

    def interpolate(*arguments, **options):
        result = real(*arguments, **options)
        return torch.nextafter(result, torch.randn_like(result))

    return lambda: monkeypatch.setattr(nn.functional, "interpolate", interpolate)


@pytest.mark.parametrize("size", [160, 64], ids=["own size", "resampled"])
def test_published_position_embeddings_decide_the_space(size, publish, another_machine):
    publish(vit(0.001))
    other = space_of("timm:test_vit", size=size)
    publish(vit())
    space = space_of("timm:test_vit", size=size)
    another_machine()
    assert other != space == space_of("timm:test_vit", size=size)


def test_a_checkpoints_position_embeddings_decide_the_space(publish, tmp_path):
    for name, nudge in (("same", 0), ("other", 0.001)):
        torch.save(vit(nudge).state_dict(), tmp_path / name)
    publish(vit())
    same, other = (space_of("timm:test_vit", tmp_path / name) for name in ("same", "other"))
    assert other != same == space_of("timm:test_vit")


def test_training_resampled_position_embeddings_gives_another_space(publish):
    publish(vit())
    network = load_network("timm:test_vit", Options(size=64))
    before = mint_space(network, vector_of(network))
    network.module.backbone.model.pos_embed.data[0, 5, 0] += 0.001
    assert mint_space(network, vector_of(network)) != before


def test_position_embeddings_count_in_a_model_from_the_users_code(publish, another_machine):
    def space(nudge):
        publish(vit(nudge))
        return space_of(timm.create_model("test_vit", True, num_classes=0, img_size=128), size=128)

    first, other = space(0), space(0.02)
    another_machine()
    assert other != first == space(0)


def test_a_timm_folders_own_settings_decide_the_space(tmp_path):
    save_file(vit().state_dict(), tmp_path / "model.safetensors")
    spaces = set()
    for settings in ({}, {"act_layer": "relu"}):
        config = {"architecture": "test_vit", "num_classes": 0, "model_args": settings}
        config["pretrained_cfg"] = {"input_size": [3, 160, 160]}
        (tmp_path / "config.json").write_text(json.dumps(config))
        spaces.add(space_of(f"timm:local-dir:{tmp_path}"))
    assert len(spaces) == 2


class Offset(nn.Module):
    """Adds so little of a buffer that the vector of one picture hardly shows it."""

    def __init__(self, table, persistent):
        super().__init__()
        self.body = seeded(Mapper)
        self.register_buffer("table", table, persistent)

    def forward(self, images):
        return self.body(images) + 1e-6 * self.table.float().mean()


@pytest.mark.parametrize("persistent", [True, False], ids=["saved", "unsaved"])
@pytest.mark.parametrize("kind", [torch.float32, torch.int8, torch.int64, torch.bool])
def test_every_buffer_of_a_users_module_decides_the_space(kind, persistent):
    first, again, other = (
        space_of(Offset(torch.tensor(table, dtype=kind), persistent), size=32)
        for table in ([1, 0, 1], [1, 0, 1], [1, 1, 0])
    )
    assert other != first == again


def test_the_last_bits_of_a_computed_buffer_and_a_counter_do_not():
    table = torch.arange(500.0).sin()
    here, there = Offset(table, False), Offset(torch.nextafter(table, table.roll(1)), False)
    there.body.norm.num_batches_tracked += 7
    assert space_of(here, size=32) == space_of(there, size=32)


@pytest.mark.parametrize("kind", ["vit", "clip"])
def test_settings_that_no_weight_shows_decide_a_transformers_space(kind, tmp_path):
    for part in tiny_transformer(kind):
        part.save_pretrained(tmp_path)
    published = json.loads((tmp_path / "config.json").read_text())

    def space(**changes):
        config = copy.deepcopy(published)
        config.get("vision_config", config).update(changes)
        (tmp_path / "config.json").write_text(json.dumps(config))
        return space_of(f"hf:{tmp_path}")

    changes = {"hidden_act": "relu", "num_attention_heads": 4, "layer_norm_eps": 0.1}
    assert len({space(), *(space(**{name: value}) for name, value in changes.items())}) == 4
    assert space(attention_dropout=0.3, initializer_range=0.5) == space()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "space"),
    [
        ("resnet18", "df78fe1a0b28d5d6"),
        ("hf:microsoft/resnet-50", "f3216aaa70eb9c87"),
        ("hf:facebook/dinov2-small", "80a3a98378a1b8ff"),
    ],
)
def test_published_networks_keep_their_released_spaces(backbone, space):
    assert space_of(backbone) == space
