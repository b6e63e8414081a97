"""The paper's baselines: networks that learn new classes by gradient descent."""

import copy
import math
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.incremental.draws import Images, files_of, pooled
from benchmarks.incremental.scores import accuracy
from benchmarks.incremental.start import Start

BATCH = 64
TEMPERATURE = 2
HEAD_RATES = (0.003, 0.03, 0.3, 3.0)
BODY_RATES = (0.0, 0.0003, 0.003, 0.03)


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    memory: float
    """How many past images may be kept: none, iCaRL's budget, or infinitely many."""
    head_rate: float = HEAD_RATES[1]
    body_rate: float = BODY_RATES[1]

    @property
    def is_icarl(self) -> bool:
        return 0 < self.memory < math.inf


def rules(*, exemplars: int) -> list[Rule]:
    return [
        Rule(name="SGD on new data", memory=0),
        Rule(name="iCaRL", memory=exemplars),
        Rule(name="SGD on everything", memory=math.inf),
    ]


class Network(nn.Module):
    """The trainable layers, and a cosine classifier: a linear one favours the latest classes."""

    def __init__(self, body: nn.Module, dimensions: int) -> None:
        super().__init__()
        self.body = copy.deepcopy(body)
        self.head = nn.Parameter(torch.empty(0, dimensions))
        self.log_scale = nn.Parameter(torch.tensor(math.log(30)))

    def embed(self, inputs: Tensor) -> Tensor:
        return functional.normalize(self.body(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.log_scale.exp() * self.embed(inputs) @ functional.normalize(self.head).T


class Learner:
    """One client's, or the server's, network and the images that it keeps."""

    def __init__(self, start: Start, rule: Rule, *, seed: int) -> None:
        self._start = start
        self._rule = rule
        self._random = random.Random(seed)
        self.network = Network(start.body, start.dimensions)
        self.labels: list[str] = []
        self.memory: Images = {}

    def copy(self) -> "Learner":
        return copy.deepcopy(self, {id(self._start): self._start})

    def learn(self, lessons: Images, *, steps: int) -> None:
        teacher = copy.deepcopy(self.network) if self._rule.is_icarl and self.labels else None
        images = pooled([self.memory, lessons])
        self._add_classes({label: images[label] for label in images if label not in self.labels})
        self._descend(images, teacher, steps)
        if self._rule.is_icarl:
            quota = max(1, int(self._rule.memory) // len(images))
            # Herding puts the best first, so a class that got nothing new is only cut short.
            images.update({label: self._herd(images[label]) for label in lessons})
            self.memory = {label: paths[:quota] for label, paths in images.items()}
        elif self._rule.memory:
            self.memory = images

    @torch.no_grad()
    def predict(self, paths: Sequence[Path], labels: Collection[str] | None = None) -> list[str]:
        names = [label for label in self.labels if labels is None or label in labels]
        if self._rule.is_icarl:
            rows = torch.stack([self._embed(self.memory[label]).mean(dim=0) for label in names])
        else:
            rows = self.network.head[[self.labels.index(label) for label in names]]
        nearest = (self._embed(paths) @ functional.normalize(rows).T).argmax(dim=1)
        return [names[index] for index in nearest]

    def _add_classes(self, new: Images) -> None:
        """A learner with a memory starts a class at its mean vector, which saves it many steps.

        For one without, that would be the prototype method under another name.
        """
        generator = torch.Generator().manual_seed(self._random.getrandbits(32))
        rows = [
            self._embed(paths).mean(dim=0, keepdim=True)
            if self._rule.memory
            else torch.randn(1, self._start.dimensions, generator=generator)
            for paths in new.values()
        ]
        rows = [self.network.head.data, *map(functional.normalize, rows)]
        self.network.head = nn.Parameter(torch.cat(rows))
        self.labels += new

    def _descend(self, images: Images, teacher: Network | None, steps: int) -> None:
        network, rule = self.network, self._rule
        optimiser = torch.optim.SGD(
            [
                {"params": [network.head], "lr": rule.head_rate},
                {"params": [*network.body.parameters(), network.log_scale], "lr": rule.body_rate},
            ],
            momentum=0.9,
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        numbers = {label: number for number, label in enumerate(self.labels)}
        size = min(BATCH, len(files_of(images)))
        for _ in range(steps):
            labels = self._random.choices(list(images), k=size)  # Classes weigh the same.
            inputs = self._start.inputs([self._random.choice(images[label]) for label in labels])
            logits = network(inputs)
            loss = functional.cross_entropy(logits, torch.tensor([numbers[one] for one in labels]))
            if teacher is not None:
                with torch.no_grad():
                    old = (teacher(inputs) / TEMPERATURE).softmax(dim=1)
                distilled = functional.cross_entropy(logits[:, : old.shape[1]] / TEMPERATURE, old)
                loss = loss + distilled
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()

    def _herd(self, paths: Sequence[Path]) -> list[Path]:
        """Order images so that the mean of the first few stays close to the mean of all."""
        vectors = self._embed(paths)
        order: list[int] = []
        for count in range(1, len(paths) + 1):
            errors = ((vectors[order].sum(dim=0) + vectors) / count - vectors.mean(dim=0)).norm(
                dim=1
            )
            errors[order] = math.inf
            order.append(int(errors.argmin()))
        return [paths[index] for index in order]

    @torch.no_grad()
    def _embed(self, paths: Sequence[Path]) -> Tensor:
        return self.network.embed(self._start.inputs(paths))


def tune(start: Start, rule: Rule, tasks: Sequence[Images], tests: Images, *, steps: int) -> Rule:
    """The rule with the learning rates that are the most accurate after these tasks.

    The body's rate is chosen first, and then the head's.
    """

    @cache
    def score(candidate: Rule) -> float:
        learner = Learner(start, candidate, seed=0)
        for task in tasks:
            learner.learn(task, steps=steps)
        return accuracy(learner.predict, tests, learner.labels)

    rule = max((replace(rule, body_rate=rate) for rate in BODY_RATES), key=score)
    return max((replace(rule, head_rate=rate) for rate in HEAD_RATES), key=score)


class RetrainingFleet:
    """Clients send images; the server retrains on them and sends everyone the new weights."""

    def __init__(self, start: Start, rule: Rule, *, clients: int, steps: int, seed: int) -> None:
        self._rule = rule
        self._steps = steps
        self._server = Learner(start, rule, seed=seed)
        self._clients = [self._server] * clients
        self._uploads: dict[int, Images] = {}
        self.bytes_sent = self.bytes_received = self.images_embedded = 0

    def begin(self, base: Images) -> None:
        self._server.learn(base, steps=self._steps)

    def learn(self, client: int, lessons: Images) -> None:
        learner = self._clients[client] = self._server.copy()
        # A client has a fifth of the server's new images, but needs more than a fifth of its steps.
        learner.learn(lessons, steps=max(1, self._steps // 3))
        if self._rule.is_icarl:
            kept = set(files_of(learner.memory))
            lessons = {label: [p for p in paths if p in kept] for label, paths in lessons.items()}
        self._uploads[client] = {label: paths for label, paths in lessons.items() if paths}

    def merge(self) -> None:
        arrived = pooled(self._uploads.values())
        self._server.learn(arrived, steps=self._steps)
        self.images_embedded += len(files_of(arrived))
        self.bytes_sent += _size(files_of(arrived))
        weights = 2 * sum(parameter.numel() for parameter in self._server.network.parameters())
        rehearsed = set(files_of(arrived)) & set(files_of(self._server.memory))
        for own in self._uploads.values():
            self.bytes_received += weights + _size(rehearsed - set(files_of(own)))
        self._clients = [self._server] * len(self._clients)

    def predict(
        self, client: int | None, paths: Sequence[Path], labels: Collection[str] | None = None
    ) -> list[str]:
        return (self._server if client is None else self._clients[client]).predict(paths, labels)


def _size(paths: Collection[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
