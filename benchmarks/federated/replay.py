"""Many small trainings at once on one GPU, which any one of them would leave mostly idle.

Each gets a stream and a random generator of its own. Its step, `Learner.descend`, is recorded
as a CUDA graph and then replayed. tests/benchmarks/test_federated_gpu.py holds this to `fit`.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

import torch
from torch import Tensor

from exporter.federation.learner import Learner
from exporter.training.data import ImageSet

Lesson = tuple[Learner, ImageSet]

_STEPS_A_TURN = 8


def fit_together(lessons: Sequence[Lesson], round_: int) -> None:
    """As each learner's `fit`, but that any random crops are drawn an epoch at a time."""
    device = lessons[0][0].device
    if device.type != "cuda":
        for learner, images in lessons:
            learner.fit(images, round_)
        return
    generator = torch.cuda.default_generators[device.index]
    usual_stream, usual_state = torch.cuda.current_stream(), generator.graphsafe_get_state()
    lanes = []
    for number, (learner, images) in enumerate(lessons):
        with learner.seeded_for(images, round_):
            examples = len(learner.examples_in(images)[0])
            epochs = [learner.draw_batches(examples) for _ in range(learner.recipe.epochs)]
            state = generator.clone_state()
        lanes.append((_stream(number), state, _steps(learner, images, round_, epochs)))
    torch.cuda.synchronize()
    waiting = deque(lanes)
    try:
        while waiting:
            stream, state, steps = lane = waiting.popleft()
            torch.cuda.set_stream(stream)
            generator.graphsafe_set_state(state)
            if next(steps, False):
                waiting.append(lane)
    finally:
        torch.cuda.set_stream(usual_stream)
        generator.graphsafe_set_state(usual_state)
    torch.cuda.empty_cache()  # The graphs' memory is not used again.


@cache
def _stream(number: int) -> torch.cuda.Stream:
    return torch.cuda.Stream()  # type: ignore[no-untyped-call]


def _steps(
    learner: Learner, images: ImageSet, round_: int, epochs: Sequence[Sequence[Tensor]]
) -> Iterator[bool]:
    """Queues one learner's round on the current stream, pausing to let the others queue theirs."""
    rows, targets = learner.examples_in(images)
    optimiser, device = learner.optimiser_for(round_), learner.device
    shape = (len(rows), *images.preprocessing.shape[1:])
    inputs = torch.empty(shape, device=device, memory_format=torch.channels_last)
    wanted = torch.empty_like(targets, device=device)
    places = torch.arange(len(epochs[0][0]), device=device)
    graphs: dict[int, torch.cuda.CUDAGraph] = {}

    def step(size: int) -> None:
        batch = places[:size]
        learner.descend(optimiser, inputs[batch], wanted[batch])
        places.add_(size)

    learner.train()
    for batches in epochs:
        order = torch.cat(list(batches))
        inputs.copy_(learner.inputs_from(images, rows[order.numpy()]))
        wanted.copy_(targets[order])
        torch.arange(len(places), out=places)
        for size, alike in groupby(len(batch) for batch in batches):
            for number, _ in enumerate(alike):
                if size in graphs:
                    graphs[size].replay()
                else:
                    step(size)  # It sets up the momentum, which the recording then finds.
                    graphs[size] = torch.cuda.CUDAGraph()
                    graphs[size].capture_begin()
                    step(size)
                    graphs[size].capture_end()
                if number % _STEPS_A_TURN == 0:
                    yield True
    yield True
    torch.cuda.current_stream().synchronize()  # type: ignore[no-untyped-call]
    learner.eval().zero_grad()
