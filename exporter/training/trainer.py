"""The training loop, in steps between which its whole state can be saved. It does no I/O."""

import time
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from edge_sdk import EdgeError
from edge_sdk.base import Progress, no_progress
from exporter.training.augment import augment
from exporter.training.data import ImageSet
from exporter.training.episodes import Sampler
from exporter.training.history import Check, best_of
from exporter.training.objective import PrototypeLoss
from exporter.training.optimisers import make_optimisers, one_cycle, usual_rate
from exporter.training.recipe import Recipe
from exporter.training.split import Split
from exporter.training.validation import validate


class Trainer:
    """Trains `network`, which turns images into vectors (n, d), in place.

    Each episode's randomness follows from the seed and its number, so a run that is restored
    from `state()` ends with the same weights as one that was never stopped.
    """

    def __init__(
        self,
        network: nn.Module,
        data: ImageSet,
        split: Split,
        recipe: Recipe,
        *,
        unit_length: bool,
        fine_tuning: bool,
        device: torch.device,
    ) -> None:
        self._network = network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._data = data
        self._split = split
        self._recipe = recipe
        self._unit_length = unit_length
        self._fine_tuning = fine_tuning
        self._device = device
        self._loss = PrototypeLoss(recipe, unit_length=unit_length).to(device)
        with torch.no_grad():
            vector = network.eval()(torch.zeros(data.preprocessing.shape, device=device))
        self._sampler = Sampler(data, split.training, recipe, dimensions=vector.shape[1])
        parameters = [*network.parameters(), *self._loss.parameters()]
        optimiser = recipe.optimiser or ("adamw" if fine_tuning else "muon")
        self._optimisers = make_optimisers(parameters, optimiser, weight_decay=recipe.weight_decay)
        usual = usual_rate(parameters, optimiser, fine_tuning=fine_tuning)
        self.peak_rate = usual if recipe.learning_rate is None else recipe.learning_rate
        self.history: list[Check] = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def episode(self) -> int:
        """How many episodes are finished."""
        return self.history[-1].episode if self.history else 0

    @property
    def finished(self) -> bool:
        return self.episode == self._recipe.episodes

    def advance(self, progress: Progress = no_progress) -> Check:
        """Train up to the next validation, and validate. The first call only validates."""
        recipe = self._recipe
        started = time.process_time()
        end = min(self.episode + recipe.validate_every, recipe.episodes) if self.history else 0
        results = []
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            for number in range(self.episode, end):
                results.append(self._train_episode(number))
                progress("Training", number + 1, recipe.episodes)
        loss, accuracy = np.mean(results, axis=0).tolist() if results else (None, None)
        validation_accuracy = validate(
            self._network,
            self._data,
            self._split.validation,
            unit_length=self._unit_length,
            device=self._device,
        )
        check = Check(
            episode=end,
            loss=loss,
            training_accuracy=accuracy,
            validation_accuracy=validation_accuracy,
            cpu_s=time.process_time() - started + (self.history[-1].cpu_s if self.history else 0),
        )
        self.history.append(check)
        if best_of(self.history) is check:
            self.best_weights = _copied(self._network.state_dict())
        return check

    def state(self) -> dict[str, Tensor]:
        """All that a run needs to go on, besides `history`."""
        parts = {
            "network": self._network.state_dict(),
            "best": self.best_weights,
            "loss": self._loss.state_dict(),
            "sampler": {"prototypes": self._sampler.prototypes},
        }
        for name, optimiser in self._optimisers.items():
            for index, moments in optimiser.state_dict()["state"].items():
                parts[f"{name}.{index}"] = moments
        return _copied(
            {f"{part}/{key}": value for part in parts for key, value in parts[part].items()}
        )

    def restore(self, state: Mapping[str, Tensor], history: Sequence[Check]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for name, value in state.items():
            part, _, key = name.partition("/")
            parts.setdefault(part, {})[key] = value
        self._network.load_state_dict(parts.pop("network"))
        self.best_weights = parts.pop("best")
        self._loss.load_state_dict(parts.pop("loss"))
        self._sampler.prototypes = parts.pop("sampler")["prototypes"]
        for name, optimiser in self._optimisers.items():
            moments = {
                int(part.removeprefix(f"{name}.")): values
                for part, values in parts.items()
                if part.startswith(name)
            }
            optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
        self.history = list(history)

    def _train_episode(self, number: int) -> tuple[float, float]:
        recipe = self._recipe
        random = np.random.default_rng([recipe.seed, number])
        torch.manual_seed(int(random.integers(2**63)))
        episode = self._sampler.draw(random)
        images = augment(episode.images.flatten(0, 1).to(self._device), recipe.augmentation)
        # In training mode, batch norm would trade the statistics that trained weights rely on
        # for those of a few classes, faster than a gentle rate can make up for.
        self._network.train(not self._fine_tuning)
        vectors = self._network(self._data.standardise(images))
        vectors = vectors.unflatten(0, episode.images.shape[:2])
        loss, accuracy = self._loss(vectors, episode.shots)
        if not loss.isfinite():
            raise EdgeError(
                f"The loss became {loss.item()} in episode {number + 1}. "
                f"Try a --learning-rate below {self.peak_rate:.2g}."
            )
        self._sampler.remember(episode, vectors)
        loss.backward()
        for optimiser in self._optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = self.peak_rate * one_cycle(number, recipe.episodes)
            optimiser.step()
            optimiser.zero_grad()
        return loss.item(), accuracy.item()


def _copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
