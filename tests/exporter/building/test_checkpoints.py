import argparse
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from exporter import ExportError
from exporter.backbones import convnets
from exporter.building.checkpoints import read_checkpoint, save_checkpoint
from exporter.building.loading import load_network
from exporter.options import Options
from tests import GOLDEN
from tests.exporter.networks import Mapper, Sorter, seeded

GOLDEN_FILE = GOLDEN / "checkpoint-v1.safetensors"
MAPPER = "tests.exporter.networks:Mapper"


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def load(tmp_path, content, backbone=MAPPER, **options):
    torch.save(content, tmp_path / "weights.pt")
    return load_network(backbone, Options(**options), tmp_path / "weights.pt")


def assert_holds(network, state):
    torch.testing.assert_close(dict(network.module.backbone.model.state_dict()), dict(state))


WRAPPINGS = {
    "bare": lambda state: state,
    "DataParallel": lambda state: under("module.", state),
    "compiled": lambda state: under("_orig_mod.module.", state),
    "one layer compiled": lambda state: {
        key.replace("stem.", "stem._orig_mod."): value for key, value in state.items()
    },
    "Lightning": lambda state: {"epoch": 3, "state_dict": under("model.backbone.", state)},
    "with arguments and optimiser": lambda state: {
        "model": state,
        "args": argparse.Namespace(lr=0.1),
        "optimizer": {"state": {0: {"step": torch.ones(1)}}},
    },
    "EMA beside the rest": lambda state: {
        "state_dict": Mapper().state_dict(),
        "state_dict_ema": state,
    },
    "AveragedModel": lambda state: {"n_averaged": torch.tensor(3), **under("module.", state)},
    "under any name": lambda state: {"my_weights": state, "epoch": 1},
    "beside a loss": lambda state: {"my_weights": state, "loss": torch.tensor(0.1)},
    "with a head": lambda state: {**under("trunk.", state), "head.0.weight": torch.ones(2, 24)},
    "without batch counts": lambda state: {k: v for k, v in state.items() if "batches" not in k},
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_usual_wrappings_load(tmp_path, wrap):
    state = seeded(Mapper, 7).state_dict()
    assert_holds(load(tmp_path, wrap(state)), state)


@pytest.mark.parametrize("kind", ["safetensors", "old torch", "half"])
def test_format_is_told_by_content(tmp_path, kind):
    state, path = seeded(Mapper, 7).half().float().state_dict(), tmp_path / "weights.bin"
    if kind == "old torch":
        torch.save(state, path, _use_new_zipfile_serialization=False)
    else:
        save_file(seeded(Mapper, 7).half().state_dict() if kind == "half" else state, path)
    assert_holds(load_network(MAPPER, Options(), path), state)


def test_mismatch_names_the_keys(tmp_path):
    state = Mapper().state_dict() | {"extra.weight": torch.ones(1), "last.bias": torch.ones(7)}
    del state["stem.bias"]
    with pytest.raises(ExportError) as caught:
        load(tmp_path, state)
    assert str(caught.value).splitlines()[1:] == [
        "Missing: stem.bias",
        "Unexpected: extra.weight",
        "Of another shape: last.bias is [7], not [24]",
    ]


def test_inner_layer_is_not_taken_for_a_head(tmp_path):
    with pytest.raises(ExportError, match=r"Unexpected: stem\.se\.fc\.weight"):
        load(tmp_path, Mapper().state_dict() | {"stem.se.fc.weight": torch.ones(1)})


def test_dropping_a_head_spares_inner_layers_of_its_name(tmp_path):
    module = nn.ModuleDict({"body": nn.ModuleDict({"top": Mapper()}), "top": nn.Linear(24, 2)})
    network = load(tmp_path, module.state_dict(), module, head="top")
    assert_holds(network, under("body.", module["body"].state_dict()))


def test_two_networks_in_one_file_are_not_guessed_between(tmp_path):
    with pytest.raises(ExportError, match=r"Unexpected: \w+\.stem\.weight"):
        load(
            tmp_path,
            under("first.", Mapper().state_dict()) | under("other.", Mapper().state_dict()),
        )


def test_dropped_head_may_have_any_shape(tmp_path):
    tuned = Sorter()
    tuned.fc = nn.Linear(48, 81)
    network = load(tmp_path, tuned.state_dict(), "tests.exporter.networks:Sorter", head="fc")
    assert torch.equal(network.module.backbone.model.mix.weight, tuned.mix.weight)


class Settings(dict):
    pass


def test_code_in_a_checkpoint_is_named_and_not_run(tmp_path, caplog):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    state = Mapper().state_dict()
    saved = {"extra": Trap(), "best": np.float64(0.9), "hyper_parameters": Settings(out=tmp_path)}
    saved |= {"optimiser": partial(torch.optim.SGD, lr=0.1), "losses": deque([1.0, 2.0])}
    assert_holds(load(tmp_path, {"state_dict": under("model.", state), **saved}), state)
    assert_holds(load(tmp_path, under("model.", state) | {"anything": torch.ones(3)}), state)
    assert "test_checkpoints.Settings" in caplog.text
    with pytest.raises(ExportError, match=r"Python object.*state_dict\(\)"):
        load(tmp_path, Mapper())
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("prefix", ["", "model.", "module.model.backbone."])
@pytest.mark.parametrize(
    "aside", ["criterion.weight", "loss_fn.pos_weight", "val_acc.tp", "ce.weight"]
)
def test_what_training_saved_beside_the_network_is_named_and_left_out(
    tmp_path, caplog, prefix, aside
):
    state = Mapper().state_dict()
    assert_holds(load(tmp_path, under(prefix, state) | {aside: torch.ones(3)}), state)
    assert aside in caplog.text
    with pytest.raises(ExportError, match=r"Unexpected: neck\.weight"):
        load(tmp_path, under(prefix, state) | {"neck.weight": torch.ones(3, 3)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a checkpoint"),
        (b"<html>Not found</html>", "not a"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xff\0\0\0\0\0\0\0{}", "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["empty", "web page", "cut torch", "cut safetensors", "LFS pointer"],
)
def test_what_is_no_checkpoint_is_named(tmp_path, content, message):
    (tmp_path / "weights.pt").write_bytes(content)
    with pytest.raises(ExportError, match=f"weights.pt .*{message}"):
        read_checkpoint(tmp_path / "weights.pt")


@pytest.mark.parametrize(("name", "channels"), [("conv4", 1), ("conv4", 3), ("resnet18", 3)])
def test_authors_layout_sets_channels_and_pooling(tmp_path, name, channels):
    state = getattr(convnets, name)(channels=channels).state_dict()
    network = load(tmp_path, under("module.", state | {"gem_pooling.p": torch.tensor([2.5])}), name)
    assert_holds(network, state)
    assert network.preprocessing.channels == channels
    assert network.module.gem.p.item() == 2.5


def test_saved_checkpoint_brings_its_options(tmp_path):
    options = Options(size=40, grey=True, mean=(0.9,), pool="gem", normalise=False)
    trained = load_network("conv4", options)
    for weight in trained.module.parameters():
        weight.data += 0.01
    save_checkpoint(trained, tmp_path / "trained.safetensors")
    loaded = load_network("conv4", Options(), tmp_path / "trained.safetensors")
    assert (loaded.preprocessing, loaded.normalised) == (trained.preprocessing, False)
    torch.testing.assert_close(loaded.module.state_dict(), trained.module.state_dict())


def test_saved_checkpoint_is_as_readable_as_any_new_file(tmp_path):
    save_checkpoint(load_network("conv4", Options()), tmp_path / "saved")
    (tmp_path / "plain").touch()
    assert (tmp_path / "saved").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_first_format_stays_readable():
    checkpoint = read_checkpoint(GOLDEN_FILE)
    assert checkpoint.options == Options(
        size=8, mean=(0.5,), grey=True, pool="gem", normalise=False, name="Conv2d"
    )
    assert checkpoint.tensors.keys() == {"weight", "bias", "gem_pooling.p"}
