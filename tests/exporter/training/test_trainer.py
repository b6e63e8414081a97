from dataclasses import replace

import pytest
import torch

from edge_sdk.errors import EdgeError, FormatError, InputError
from exporter.training.history import best_of
from exporter.training.recipe import Recipe
from exporter.training.resume import restore_run, save_run
from tests import GOLDEN
from tests.exporter.training.symbols import tiny_trainer

RECIPE = Recipe(
    episodes=10,
    validate_every=3,
    ways=6,
    rotate_classes=True,
    random_shots=True,
    dropout=0.1,
    prototype_noise=0.01,
)
GOLDEN_FILE = GOLDEN / "training-v1.resume"


def finish(trainer):
    while not trainer.finished:
        trainer.advance()
    return trainer.state()


@pytest.mark.parametrize("optimiser", ["muon", "adamw"])
@pytest.mark.parametrize("checks", [1, 3, 5], ids=["at the start", "midway", "at the end"])
def test_a_resumed_run_ends_with_the_same_bits(tmp_path, optimiser, checks):
    recipe = replace(RECIPE, optimiser=optimiser)
    stopped, _ = tiny_trainer(recipe)
    for _ in range(checks):
        stopped.advance()
    save_run(tmp_path / "run", stopped, {})
    resumed, _ = tiny_trainer(recipe)
    torch.manual_seed(123)
    restore_run(tmp_path / "run", resumed, {})
    torch.testing.assert_close(finish(resumed), finish(tiny_trainer(recipe)[0]), rtol=0, atol=0)
    assert [check.episode for check in resumed.history] == [0, 3, 6, 9, 10]


def test_a_run_saved_by_the_first_release_goes_on():
    trainer, _ = tiny_trainer(RECIPE)
    restore_run(GOLDEN_FILE, trainer, {"seed": 0})
    assert trainer.episode == 6
    torch.testing.assert_close(
        finish(trainer)["loss/log_scale"],
        finish(tiny_trainer(RECIPE)[0])["loss/log_scale"],
        rtol=0.01,
        atol=0,
    )


def test_resuming_with_other_settings_names_them():
    with pytest.raises(InputError, match=r"(?s)seed was 0 and is now 1.*--restart"):
        restore_run(GOLDEN_FILE, tiny_trainer(RECIPE)[0], {"seed": 1})


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-9], lambda content: content.replace(b"training/1", b"training/2")],
    ids=["cut short", "newer"],
)
def test_an_unreadable_run_says_how_to_begin_again(tmp_path, damage):
    (tmp_path / "run").write_bytes(damage(GOLDEN_FILE.read_bytes()))
    with pytest.raises(FormatError, match=r"Cannot resume.*--restart"):
        restore_run(tmp_path / "run", tiny_trainer(RECIPE)[0], {"seed": 0})


def test_the_seed_changes_the_run_and_torchs_own_generator_is_left_alone():
    first = finish(tiny_trainer(RECIPE)[0])
    trainer, _ = tiny_trainer(replace(RECIPE, seed=1))
    before = torch.get_rng_state()
    assert not finish(trainer)["network/0.weight"].equal(first["network/0.weight"])
    assert torch.get_rng_state().equal(before)


def test_the_best_weights_outlive_a_turn_for_the_worse():
    trainer, network = tiny_trainer(replace(RECIPE, learning_rate=0))
    trainer.advance()
    good = network[0].weight.detach().clone()
    network[0].weight.data.zero_()
    finish(trainer)
    assert best_of(trainer.history).episode == 0
    assert trainer.best_weights["0.weight"].equal(good)


@pytest.mark.parametrize("size", [0.015, 0.25], ids=["as DINOv2's", "as ResNet's"])
def test_fine_tuning_moves_small_and_large_weights_by_the_same_share(size):
    trainer, network = tiny_trainer(replace(RECIPE, episodes=1), fine_tuning=True, size=size)
    before = network[0].weight.detach().clone()
    finish(trainer)
    assert 5e-4 < (network[0].weight - before).norm() / before.norm() < 2e-3


def test_divergence_is_an_error_that_names_the_remedy():
    trainer, network = tiny_trainer(RECIPE)
    trainer.advance()
    network[0].weight.data.fill_(torch.inf)
    with pytest.raises(EdgeError, match=r"nan in episode 1. Try a --learning-rate below 0.01"):
        trainer.advance()
