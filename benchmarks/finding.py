"""Finding, beside what users would try instead. See docs/benchmarks/finding.md.

DATA is a YOLO, VOC or COCO data set with a training and a validation split.

\b
python -m benchmarks.finding chess/ --frames 10
python -m benchmarks.finding bccd/ accuracy speed --json
"""

import json
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from benchmarks.local_fleet import running_server
from benchmarks.patch_trials import DataArgument, EncodersOption, PatchTrial, ThreadsOption, report
from benchmarks.speed_parts.measuring import Figure, interleave, run_python
from edge_sdk import Device
from edge_sdk.cli.console import Choice, JsonFlag, command
from edge_sdk.images.boxes.boxed import Boxed
from edge_sdk.images.boxes.data_sets import read_data_set
from edge_sdk.images.loading import load_image
from edge_sdk.tools.box_evaluation import BoxEvaluation, Outcome

_TEACHERS, _TIMED_OBJECTS = 4, 10


@dataclass
class Trial(PatchTrial):
    frames: int
    test_frames: int
    minutes: float

    @cached_property
    def train(self) -> list[Boxed]:
        return read_data_set(self.data, "teaching").frames

    @cached_property
    def test(self) -> list[Boxed]:
        frames = read_data_set(self.data, "evaluating").frames
        return random.Random(0).sample(frames, min(self.test_frames, len(frames)))

    def draw(self, seed: int, frames: int | None = None) -> list[Boxed]:
        return random.Random(seed).sample(self.train, len(self.train))[: frames or self.frames]

    def lesson(self, frames: Sequence[Boxed]) -> Path:
        """As a COCO data set of their own."""
        folder, images, marks = self.new_folder(), [], []
        for id_, frame in enumerate(frames):
            name = f"{id_}{Path(str(frame.image)).suffix}"
            shutil.copy(str(frame.image), folder / name)
            images.append({"id": id_, "file_name": name})
            marks += [{"image_id": id_, "category_id": c, "bbox": box} for c, box in frame.boxes]
        names = [{"id": c, "name": c} for c in {c for frame in frames for c, _ in frame.boxes}]
        content = {"images": images, "annotations": marks, "categories": names}
        (folder / "boxes.json").write_text(json.dumps(content))
        return folder

    def evaluate(self, device: Device) -> BoxEvaluation:
        return BoxEvaluation([Outcome(frame, device.find(frame.image)) for frame in self.test])

    def alone(self, frames: Sequence[Boxed]) -> BoxEvaluation:
        with self.device() as device:
            device.learn_boxes(self.lesson(frames))
            return self.evaluate(device)


def accuracy(trial: Trial) -> Iterator[Figure]:
    for frames in sorted({5, 10, 20, trial.frames}):
        results = [trial.alone(trial.draw(seed, frames)) for seed in range(trial.draws)]
        for seed, one in enumerate(results):
            yield Figure(f"{frames} frames, draw {seed}, mean AP", _percent(one.overall.ap), "%")
        for name, values in {
            "mean AP": [one.overall.ap for one in results],
            "AP of any class": [one.any_class.ap for one in results],
            "precision": [one.overall.precision for one in results],
            "recall": [one.overall.recall for one in results],
        }.items():
            yield Figure(f"{frames} frames, {name}", _percent(*values), "%")
        error = float(np.mean([one.overall.count_error for one in results]))
        yield Figure(f"{frames} frames, count off by", error, "objects")
    yield Figure(
        "a test frame holds", float(np.mean([len(f.boxes) for f in trial.test])), "objects"
    )


def fleet(trial: Trial) -> Iterator[Figure]:
    """The same draws as `accuracy`, dealt among four devices."""
    aps = []
    for seed in range(trial.draws):
        with ExitStack() as stack:
            server = stack.enter_context(running_server(trial.scratch / f"server {seed}"))
            *teachers, pupil = (stack.enter_context(trial.device()) for _ in range(_TEACHERS + 1))
            for number, teacher in enumerate(teachers):
                teacher.learn_boxes(trial.lesson(trial.draw(seed)[number::_TEACHERS]))
            for number, device in enumerate([*teachers, pupil]):
                device.join(server.url, name=f"device-{number}")
                device.sync()
            aps.append(trial.evaluate(pupil).overall.ap)
    yield Figure(f"{trial.frames} frames, a device that taught nothing", _percent(*aps), "%")
    with running_server(trial.scratch / "server") as server, trial.device() as device:
        device.configure(share_sketches=False)
        device.learn_boxes(trial.lesson(trial.draw(0, 20)))
        device.join(server.url, name="teacher")
        device.sync()
        before = device.status().bytes_sent
        device.configure(share_sketches=True)
        device.sync()
        sent_kb = (device.status().bytes_sent - before) / 1000
    yield Figure("20 frames send, beside their classes", sent_kb, "KB", at_most=64)


def peers(trial: Trial) -> Iterator[Figure]:
    """On the first draw."""
    from benchmarks.finding_peers import detr_ap, owl_ap

    for way, ap in owl_ap(trial.draw(0), trial.test).items():
        yield Figure(f"OWL-ViT, guided by {way}", _percent(ap), "%")
    yield Figure("DETR", _percent(detr_ap(trial.draw(0), trial.test, 60 * trial.minutes)), "%")


def speed(trial: Trial) -> Iterator[Figure]:
    import torch

    from benchmarks.finding_peers import DETR, OWL, Peer

    def look(peer: Peer, frame: Boxed) -> object:
        return peer.look(load_image(frame.image))

    torch.set_num_threads(trial.threads)
    with trial.device() as device:
        device.learn_boxes(trial.lesson(trial.draw(0)))
        near = sorted(trial.test, key=lambda one: abs(len(one.boxes) - _TIMED_OBJECTS))[:8]
        sizes = [len(device.find(one.image).objects) for one in near]
        size, frame = min(zip(sizes, near, strict=True), key=lambda p: abs(p[0] - _TIMED_OBJECTS))
        contestants: dict[str, Callable[[], object]] = {"ours": partial(device.find, frame.image)}
        for name, model in ("OWL-ViT", OWL), ("DETR", DETR):
            contestants[name] = partial(look, Peer(model), frame)
        contestants["OWL-ViT in int8"] = partial(look, Peer(OWL, int8=True), frame)
        times = interleave(contestants, 8)
    yield Figure(f"ours, {size} objects", times.median("ours"), "ms")
    for name in list(contestants)[1:]:
        yield Figure(name, times.median(name), "ms")
        least = None if "int8" in name else 3
        yield Figure(f"speed-up over {name}", times.ratio(name, "ours"), "times", at_least=least)


def cost(trial: Trial) -> Iterator[Figure]:
    """Of the commands, each in a process of its own, after the encoders have been made."""

    def run(home: Path, *words: object) -> tuple[float, float]:
        finished = run_python("-m", "edge_sdk", *words, "--home", home, "--threads", trial.threads)
        return finished.cpu_s, finished.peak_mb

    figures, first = {}, trial.lesson(trial.test[:1])
    for frames in (20, 200):
        home, lesson = trial.new_home(), trial.lesson(trial.draw(0, frames))
        run(home, "learn", "--boxes", first)
        figures[frames] = run(home, "learn", "--boxes", lesson)
        if frames == 20:
            finding_s, peak_mb = run(home, "find", lesson)
            yield Figure("finding peaks at", peak_mb, "MB", at_most=400)
            yield Figure("teaching against finding", figures[20][0] / finding_s, "times", at_most=2)
        yield Figure(
            f"teaching {min(frames, len(trial.train))} frames peaks at", figures[frames][1], "MB"
        )


PARTS = {part.__name__: part for part in (accuracy, fleet, peers, speed, cost)}


def _percent(*shares: float | None) -> float:
    return 100 * float(np.mean([share or 0 for share in shares]))


@command(help=__doc__)
def main(
    data: DataArgument,
    parts: Annotated[list[str] | None, Argument(click_type=Choice(PARTS))] = None,
    frames: Annotated[int, Option(min=_TEACHERS, help="For the fleet, the peers and speed.")] = 20,
    draws: Annotated[int, Option(min=1)] = 3,
    test_frames: Annotated[int, Option(min=1)] = 40,
    minutes: Annotated[float, Option(min=0, help="For DETR's training.")] = 10,
    threads: ThreadsOption = 1,
    encoder: EncodersOption = None,
    as_json: JsonFlag = False,
) -> None:
    given = data, draws, threads, encoder or [], frames, test_frames, minutes
    report(PARTS, parts, lambda scratch: Trial(scratch, *given), as_json=as_json)


if __name__ == "__main__":
    main()
