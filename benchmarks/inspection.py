"""Inspection, beside PatchCore and a full bank of patches. See docs/benchmarks/inspection.md.

DATA is one product in MVTec AD's layout: train/good, test/good, test/DEFECT and, if there are
masks, ground_truth/DEFECT. The part `patchcore` needs `pip install anomalib`.

\b
python -m benchmarks.inspection bottle/
python -m benchmarks.inspection tile/ accuracy fleet --draws 3 --json
"""

import hashlib
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from typer import Argument, Option

from benchmarks.local_fleet import running_server
from benchmarks.patch_trials import DataArgument, EncodersOption, PatchTrial, ThreadsOption, report
from benchmarks.speed_parts.measuring import Figure, interleave, run_python
from edge_sdk import Device, Inspection
from edge_sdk.base.arrays import Floats
from edge_sdk.cli.console import Choice, JsonFlag, command
from edge_sdk.encoder.preprocess import prepare
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.home.inspection.sketching import patches_of
from edge_sdk.images.kept import KEPT_SIDE, shrink
from edge_sdk.images.listing import find_images
from edge_sdk.images.loading import load_image
from edge_sdk.images.turning import TURNS
from edge_sdk.protocol.items.index import part_name
from edge_sdk.protocol.items.reference import REFERENCES
from edge_sdk.recognition.reference import score_of
from edge_sdk.tools.inspection_evaluation import auroc

_LABEL, _TEACHERS, _FEW, _MANY = "product", 4, 5, 20
_PIXELS = 256, 256


@dataclass
class Trial(PatchTrial):
    _outputs: dict[bytes, Floats] = field(default_factory=dict)

    @cached_property
    def test(self) -> list[Path]:
        return find_images(self.data / "test")

    @cached_property
    def is_bad(self) -> NDArray[np.bool_]:
        return np.array([path.parent.name != "good" for path in self.test])

    def draw(self, seed: int, pictures: int) -> list[Path]:
        train = find_images(self.data / "train" / "good")
        return random.Random(seed).sample(train, len(train))[:pictures]

    def device(self) -> Device:
        """Its patch encoder remembers its outputs, which makes further draws quick."""
        device = super().device()
        encoder = patch_encoder_of(device)
        run = encoder.run

        def remembering(tensor: Floats) -> Floats:
            if (key := hashlib.sha256(tensor.tobytes()).digest()) not in self._outputs:
                self._outputs[key] = run(tensor).copy()
            return self._outputs[key]

        vars(encoder)["run"] = remembering
        return device

    def inspect(self, device: Device) -> list[Inspection]:
        return [device.inspect(path, _LABEL) for path in self.test]

    def rank(self, scores: Sequence[float], heats: Sequence[Floats | None]) -> dict[str, float]:
        """Picture AUROC and, if there are masks, that of the pixels at 256 x 256."""
        by_picture = np.array(scores)
        figures = {"AUROC": auroc(by_picture[~self.is_bad], by_picture[self.is_bad])}
        if (self.data / "ground_truth").is_dir():
            maps = [Image.fromarray(np.zeros((1, 1), "f4") if h is None else h) for h in heats]
            pixels = np.array([one.resize(_PIXELS, Image.Resampling.BILINEAR) for one in maps])
            figures["pixel AUROC"] = auroc(pixels[~self._masks], pixels[self._masks])
        return figures

    def judge(self, said: Sequence[Inspection]) -> dict[str, float]:
        stopped = np.array([one.verdict != "pass" for one in said])
        return {
            **self.rank([one.score or np.inf for one in said], [one.heat for one in said]),
            "caught": stopped[self.is_bad].mean(),
            "falsely rejected": stopped[~self.is_bad].mean(),
        }

    @cached_property
    def _masks(self) -> NDArray[np.bool_]:
        masks = np.zeros((len(self.test), *_PIXELS), bool)
        for place in np.flatnonzero(self.is_bad):
            path = self.test[place]
            mask = load_image(
                self.data / "ground_truth" / path.parent.name / f"{path.stem}_mask.png"
            )
            masks[place] = np.array(mask.convert("L").resize(_PIXELS)) > 127
        return masks


def patch_encoder_of(device: Device) -> Encoder:
    return device._parts.get().patch_encoder.get()


def accuracy(trial: Trial) -> Iterator[Figure]:
    for pictures in (1, _FEW, _MANY):
        draws = []
        for seed in range(trial.draws):
            with trial.device() as device:
                learned = device.learn(_LABEL, trial.draw(seed, pictures), good=True)
                warned = sum(one.kind == "odd-good" for one in learned.warnings) / pictures
                draws.append({**trial.judge(trial.inspect(device)), "called odd": warned})
        yield from _means(f"{pictures} pictures", draws)


def fleet(trial: Trial) -> Iterator[Figure]:
    """The draws of 20 pictures, dealt among four devices."""
    draws = []
    for seed in range(trial.draws):
        with ExitStack() as stack:
            server = stack.enter_context(running_server(trial.scratch / f"server {seed}"))
            *teachers, pupil = (stack.enter_context(trial.device()) for _ in range(_TEACHERS + 1))
            for number, teacher in enumerate(teachers):
                teacher.learn(_LABEL, trial.draw(seed, _MANY)[number::_TEACHERS], good=True)
            for number, device in enumerate([*teachers, pupil]):
                device.join(server.url, name=f"device-{number}")
                device.sync()
            draws.append(trial.judge(trial.inspect(pupil)))
            with pupil._store.reading():
                size = len(pupil._store.results.get(part_name(REFERENCES.name, _LABEL)) or b"")
    yield from _means("a device that taught nothing", draws)
    yield Figure("its reference", size / 1000, "KB", at_most=200)


def mending(trial: Trial) -> Iterator[Figure]:
    """A damaged picture among the 20, and then corrections of the good ones that were rejected."""
    draws, bad = [], [path for path in trial.test if path.parent.name != "good"]
    for seed in range(trial.draws):
        with trial.device() as device:
            stray = random.Random(seed).choice(bad)
            learned = device.learn(_LABEL, [*trial.draw(seed, _MANY), stray], good=True)
            named = any(str(stray) in warning for warning in learned.warnings)
            device.forget_example(
                next(one.id for one in device.examples() if one.source == str(stray.absolute()))
            )
            undone = trial.judge(said := trial.inspect(device))
            rejected = [
                p
                for p, one in zip(trial.test, said, strict=True)
                if p not in bad and one.verdict == "fail"
            ]
            for path in rejected:
                device.learn(_LABEL, path, good=True)
            mended = trial.judge(said := trial.inspect(device))
            passing = [said[trial.test.index(path)].verdict == "pass" for path in rejected]
        draws.append(
            {
                "the damaged one is named": named,
                "caught once it is forgotten": undone["caught"],
                "falsely rejected then": undone["falsely rejected"],
                "corrections that pass": float(np.mean(passing or [True])),
                "caught after them": mended["caught"],
            }
        )
    yield from _means("mending", draws)


def bank(trial: Trial) -> Iterator[Figure]:
    """Every patch of five pictures, upright and also in our turns, scored both ways."""
    with trial.device() as device:
        embed = partial(patches_of, patch_encoder_of(device))
        queries = [embed(load_image(path, min_side=KEPT_SIDE)) for path in trial.test]
        draws: dict[str, list[dict[str, float]]] = {}
        for seed in range(trial.draws):
            pictures = [load_image(path, min_side=KEPT_SIDE) for path in trial.draw(seed, _FEW)]
            turned = [turn(shrink(picture, KEPT_SIDE)) for picture in pictures for turn in TURNS]
            heats = [np.ones(query.shape[:2], np.float32) for query in queries]
            for name, views in {"full bank": pictures, "full bank with turns": turned}.items():
                rows = np.concatenate([one.reshape(-1, one.shape[-1]) for one in map(embed, views)])
                for heat, query in zip(heats, queries, strict=True):
                    nearest = (query.reshape(heat.size, -1) @ rows.T).max(axis=1)
                    np.minimum(heat, 1 - nearest.reshape(heat.shape), out=heat)
                for way, share in {"": 0.0, " less half the median": 0.5}.items():
                    maps = [heat - share * float(np.median(heat)) for heat in heats]
                    draws.setdefault(name + way, []).append(
                        trial.rank([*map(score_of, maps)], maps)
                    )
    for name, figures in draws.items():
        yield from _means(name, figures)


def patchcore(trial: Trial) -> Iterator[Figure]:
    from benchmarks.inspection_peers import PatchCore

    for size in (256, 384):
        peer = PatchCore(size, trial.threads)
        for pictures in (1, _FEW, _MANY) if size == 256 else (_FEW,):
            lessons = (trial.draw(seed, pictures) for seed in range(trial.draws))
            draws = [trial.rank(*peer.run(lesson, trial.test)) for lesson in lessons]
            yield from _means(f"PatchCore at {size} px, {pictures} pictures", draws)


def speed(trial: Trial) -> Iterator[Figure]:
    """From the file to the verdict."""
    with Device.open(trial.new_home(), threads=trial.threads) as device:
        device.learn(_LABEL, trial.draw(0, _FEW), good=True)
        encoder, path = patch_encoder_of(device), trial.test[0]
        tensor = prepare(load_image(path), encoder.info.preprocessing)
        contestants = {
            "inspect": partial(device.inspect, path, _LABEL),
            "recognise and inspect": partial(device.inspect, path),
        }
        times = interleave({"bare": partial(encoder.run, tensor), **contestants}, 30)
    yield Figure("the patch encoder's bare run", times.median("bare"), "ms")
    for name in contestants:
        yield Figure(name, times.ratio(name, "bare"), "times that", at_most=1.15)


def memory(trial: Trial) -> Iterator[Figure]:
    """Of the commands. Pictures are cut a little differently each time that they are repeated."""
    for pictures in (50, 500):
        (folder := trial.scratch / f"{pictures} pictures").mkdir()
        for number, path in enumerate(islice(cycle(trial.draw(0, pictures)), pictures)):
            picture, (x, y) = load_image(path), divmod(number, 23)
            picture.crop((x, y, *picture.size)).save(folder / f"{number}.jpg", quality=95)
        options = "--class", _LABEL, "--home", trial.new_home(), "--threads", trial.threads
        for words in (("learn", "--good", folder), ("inspect", trial.test[0])):
            peak_mb = run_python("-m", "edge_sdk", *words, *options).peak_mb
            yield Figure(f"{words[0]} with {pictures} pictures peaks at", peak_mb, "MB")


PARTS = {one.__name__: one for one in (accuracy, fleet, mending, bank, patchcore, speed, memory)}


def _means(what: str, draws: Sequence[dict[str, float]]) -> Iterator[Figure]:
    for name in draws[0]:
        yield Figure(f"{what}, {name}", 100 * float(np.mean([one[name] for one in draws])), "%")


@command(help=__doc__)
def main(
    data: DataArgument,
    parts: Annotated[list[str] | None, Argument(click_type=Choice(PARTS))] = None,
    draws: Annotated[int, Option(min=1)] = 5,
    threads: ThreadsOption = 1,
    encoder: EncodersOption = None,
    as_json: JsonFlag = False,
) -> None:
    given = data, draws, threads, encoder or []
    report(PARTS, parts, lambda scratch: Trial(scratch, *given), as_json=as_json)


if __name__ == "__main__":
    main()
