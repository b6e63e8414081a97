import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from torch import nn

from exporter.training.data import ImageSet
from exporter.training.objective import PrototypeLoss
from exporter.training.optimisers import one_cycle, orthogonalise
from exporter.training.recipe import Recipe
from exporter.training.validation import validate
from tests.exporter.training.symbols import PREPROCESSING, image_set


def loss_by_the_definition(vectors, shots, *, leave_one_out, scale):
    losses = []
    for way, image in np.ndindex(vectors.shape[:2]):
        if leave_one_out:
            prototypes = vectors.mean(axis=1)
            prototypes[way] = np.delete(vectors[way], image, axis=0).mean(axis=0)
        elif image >= shots:
            prototypes = vectors[:, :shots].mean(axis=1)
        else:
            continue
        logits = -scale * np.square(prototypes - vectors[way, image]).sum(axis=1)
        losses.append(np.logaddexp.reduce(logits) - logits[way])
    return np.mean(losses)


@given(
    ways=st.integers(2, 5),
    shots=st.integers(1, 3),
    queries=st.integers(1, 3),
    leave_one_out=st.booleans(),
    unit_length=st.booleans(),
)
def test_loss_is_the_cross_entropy_of_squared_distances(
    ways, shots, queries, leave_one_out, unit_length
):
    vectors = np.random.default_rng(ways).normal(size=(ways, shots + queries, 6))
    objective = PrototypeLoss(Recipe(leave_one_out=leave_one_out), unit_length=unit_length)
    loss, _ = objective(torch.tensor(vectors, dtype=torch.float32), shots)
    scale = 1
    if unit_length:
        vectors /= np.linalg.norm(vectors, axis=2, keepdims=True)
        scale = objective.log_scale.exp().item()
    expected = loss_by_the_definition(vectors, shots, leave_one_out=leave_one_out, scale=scale)
    assert loss.item() == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("setting", [{"dropout": 0.7}, {"prototype_noise": 1.0}], ids=str)
def test_dropout_and_noise_make_an_easy_episode_harder(setting):
    vectors = torch.eye(20)[:, None].repeat(1, 4, 1)
    torch.manual_seed(0)
    _, plain = PrototypeLoss(Recipe(), unit_length=True)(vectors, 2)
    _, disturbed = PrototypeLoss(Recipe(**setting), unit_length=True)(vectors, 2)
    assert plain == 1
    assert disturbed < 0.8


def test_validation_leaves_each_image_out_and_weighs_classes_alike():
    pixels = image_set(classes=4, shots=9).pixels
    rows = {str(kind): np.arange(count) + 9 * kind for kind, count in enumerate((2, 9, 3, 6))}
    vectors = pixels.reshape(len(pixels), -1).astype(float)

    def nearest(row):
        means = {label: vectors[own[own != row]].mean(axis=0) for label, own in rows.items()}
        return min(means, key=lambda label: np.linalg.norm(means[label] - vectors[row]))

    expected = np.mean([np.mean([nearest(row) == label for row in rows[label]]) for label in rows])
    data = ImageSet(pixels, rows, PREPROCESSING, "")
    found = validate(nn.Flatten(), data, list(rows), unit_length=False, device=torch.device("cpu"))
    assert 0 < expected < 1
    assert found == pytest.approx(expected)


@given(st.integers(1, 400))
def test_every_episode_learns_and_the_rate_reaches_its_peak(episodes):
    shares = [one_cycle(number, episodes) for number in range(episodes)]
    assert min(shares) > 0
    assert max(shares) == 1


@pytest.mark.parametrize("shape", [(64, 9), (64, 576)], ids=str)
def test_orthogonalising_evens_out_the_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    matrix[0] *= 30
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert 0.6 < values.min() <= values.max() < 1.3
