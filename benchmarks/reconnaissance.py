"""The Federated Reconnaissance benchmark (Hendryx et al. 2021), run through the product.

DATA has a subfolder for each class. docs/reconnaissance.md has the results and their commands.
"""

import functools
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, cast

import click
import torch

from benchmarks.incremental import fleet, plots
from benchmarks.incremental.baselines import Learner, RetrainingFleet, Rule, rules, tune
from benchmarks.incremental.draws import Campaign, Data, Images, files_of, plan_campaign, pooled
from benchmarks.incremental.missions import Outcome, fly
from benchmarks.incremental.scores import accuracy
from benchmarks.incremental.single import Curve, float32_accuracy, run_devices, tasks_of
from benchmarks.incremental.start import Start
from benchmarks.vectors import CachedEncoder
from edge_sdk.cli.console import Program, json_option, note, progress_bars, say, say_json, say_table
from edge_sdk.encoder.runtime import Encoder

TUNING_SEED = "tuning"
TUNING_TASKS = 4
_TIMED_IMAGES = 20

_folder = click.Path(exists=True, file_okay=False, path_type=Path)
_file = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class Bench:
    """What both protocols start from."""

    data: Data
    encoder: CachedEncoder
    embed_s: float
    start: Start
    exemplar_share: float
    steps: int

    def tuned_rules(self, tasks: Sequence[Images], tests: Images, *, images: int) -> list[Rule]:
        """Tuned on the first of `tasks`, for a run that will see `images` in all."""
        tuned = []
        for rule in rules(exemplars=max(1, round(self.exemplar_share * images))):
            rule = tune(self.start, rule, tasks[:TUNING_TASKS], tests, steps=self.steps)
            note(f"{rule.name}: rate {rule.head_rate} for the head, {rule.body_rate} for the body")
            tuned.append(rule)
        return tuned


def _count(flag: str, default: int, meaning: str, least: int = 1) -> Callable[[Any], Any]:
    kind = click.IntRange(least)
    return click.option(flag, type=kind, default=default, show_default=True, help=meaning)


def with_bench(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("data", type=_folder)
    @click.option("--encoder", type=_file, required=True, help="The .onnx file that devices run.")
    @click.option(
        "--checkpoint",
        type=_file,
        help="If the encoder is a conv4, its weights: the baselines then train half of it.",
    )
    @click.option("--test", type=_folder, help="Test images, a subfolder for each class.")
    @_count("--test-images", 5, "Without --test, how many of each class to test on.")
    @click.option(
        "--exemplars",
        type=click.FloatRange(0, 1),
        default=0.2,
        show_default=True,
        help="The share of all images that iCaRL may keep.",
    )
    @_count("--steps", 90, "The baselines' SGD steps for each task.")
    @click.option("--cache", type=click.Path(path_type=Path), help="A folder to keep vectors in.")
    @click.option(
        "--plot", type=click.Path(path_type=Path), help="A picture to draw the curves in."
    )
    @json_option
    @functools.wraps(command)
    def preparing(
        data: Path,
        encoder: Path,
        checkpoint: Path | None,
        test: Path | None,
        test_images: int,
        exemplars: float,
        steps: int,
        cache: Path | None,
        **others: Any,
    ) -> None:
        torch.set_num_threads(1)
        images = Data.read(data, test or test_images)
        paths = files_of(images.classes)
        paths += [] if isinstance(images.tests, int) else files_of(images.tests)
        session = Encoder.open(encoder, threads=1)
        started = time.process_time()
        timed = [session.embed(path) for path in paths[:_TIMED_IMAGES]]
        embed_s = (time.process_time() - started) / len(timed)
        with tempfile.TemporaryDirectory() as scratch, progress_bars() as progress:
            cached = CachedEncoder(session, cache or Path(scratch))
            start = Start.inside_conv4(cached, checkpoint) if checkpoint else Start.after(cached)
            cached.vectors(paths, progress)
            command(Bench(images, cached, embed_s, start, exemplars, steps), **others)

    return cast("Callable[..., None]", preparing)


@click.group(cls=Program, help=__doc__)
def main() -> None:
    pass


@main.command()
@with_bench
@_count("--classes", 600, "How many to learn, at most.", least=2)
@_count("--runs", 10, "Each draws other classes, in another order.")
@_count("--baseline-runs", 1, "How many of the runs the baselines take part in.", least=0)
def single(
    bench: Bench, classes: int, runs: int, baseline_runs: int, plot: Path | None, as_json: bool
) -> None:
    """One device learns one class after another.

    \b
    Example:
      python -m benchmarks.reconnaissance single omniglot/evaluation --encoder conv4.onnx
    """
    draws = [bench.data.draw(classes, random.Random(seed)) for seed in range(runs)]
    results = []
    for number, draw in enumerate(draws, 1):
        results.append(run_devices(bench.encoder, draw))
        note(f"Run {number} of {runs}: {results[-1].plain[len(draw.taught)]:.2f}%")
    curves: dict[str, list[Curve]] = {
        fleet.PAPERS: [run.plain for run in results],
        fleet.DEFAULT: [run.with_metric for run in results],
    }
    if baseline_runs:
        spare = bench.data.draw(classes, random.Random(TUNING_SEED))
        images = len(files_of(spare.taught))
        for rule in bench.tuned_rules(tasks_of(spare), spare.tests, images=images):
            curves[rule.name] = []
            for seed, draw in enumerate(draws[:baseline_runs]):
                learner, curve = Learner(bench.start, rule, seed=seed), {}
                for task in tasks_of(draw):
                    learner.learn(task, steps=bench.steps)
                    curve[len(learner.labels)] = accuracy(
                        learner.predict, draw.tests, learner.labels
                    )
                curves[rule.name].append(curve)

    count = len(draws[0].taught)
    finals = {name: [curve[count] for curve in each] for name, each in curves.items()}
    checks = {
        "float16_cost": fmean(run.float32 - run.plain[count] for run in results),
        "float16_cost_at_worst": max(run.float32 - run.plain[count] for run in results),
        "gap_between_listener_and_learner": max(run.live_gap for run in results),
    }
    if plot:
        plots.plot_single(curves, plot)
    if as_json:
        means = {name: fmean(values) for name, values in finals.items()}
        say_json({"classes": count, "accuracy": means, **checks, "curves": curves})
    else:
        rows = [(name, len(values), _spread(values)) for name, values in finals.items()]
        say_table(("method", "runs", f"% on {count} classes"), rows)
        _say_checks(checks)


@main.command()
@with_bench
@_count("--classes", 100, "How many take part, at most. Half of them are base classes.", least=2)
@_count("--clients", 5, "Devices that go on missions.")
@_count("--ways", 5, "Classes that a client learns on a mission.")
@_count("--shots", 3, "Fresh images for each of those.")
@_count("--missions", 10, "At most; they end when fresh images run out.")
@_count("--runs", 3, "Each draws other classes and lessons.")
def missions(
    bench: Bench, classes: int, runs: int, plot: Path | None, as_json: bool, **shape: int
) -> None:
    """Clients learn apart, and the server merges what they learned.

    \b
    Example:
      python -m benchmarks.reconnaissance missions grocery/train --test grocery/test \\
          --encoder default.onnx
    """

    def plan(seed: int | str) -> Campaign:
        rng = random.Random(seed)
        return plan_campaign(bench.data.draw(classes, rng), rng, **shape)

    spare = plan(TUNING_SEED)
    tasks = [spare.base, *map(pooled, spare.missions)]
    tuned = bench.tuned_rules(tasks, spare.tests, images=len(files_of(pooled(tasks))))
    measure = functools.partial(fly, cpu_s=fleet.cpu_s, embed_s=bench.embed_s)
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    comparisons = []
    for seed in range(runs):
        campaign = plan(seed)
        for mission in campaign.missions:  # So that no baseline's clock runs while they are cached.
            bench.start.inputs(files_of(pooled(mission)))
        for name, plain in ((fleet.PAPERS, True), (fleet.DEFAULT, False)):
            with fleet.running_fleet(
                bench.encoder, clients=shape["clients"], plain=plain
            ) as devices:
                outcomes[name].append(measure(devices, campaign))
                if plain:
                    comparisons.append(_compare_with_one(devices, bench.encoder, campaign))
        for rule in tuned:
            method = RetrainingFleet(
                bench.start, rule, clients=shape["clients"], steps=bench.steps, seed=seed
            )
            outcomes[rule.name].append(measure(method, campaign))
        note(f"Run {seed + 1} of {runs}: {len(campaign.missions)} missions")

    checks = {name: fmean(one[name] for one in comparisons) for name in comparisons[0]}
    if plot:
        plots.plot_missions(outcomes, plot)
    if as_json:
        methods = {name: list(map(asdict, each)) for name, each in outcomes.items()}
        say_json({"methods": methods, **checks})
    else:
        rows = [
            (figure, *(_cell(figure, each) for each in outcomes.values()))
            for figure in outcomes[fleet.PAPERS][0].figures
        ]
        say_table(("", *outcomes), rows)
        _say_checks(checks)


def _compare_with_one(
    devices: fleet.Fleet, encoder: CachedEncoder, campaign: Campaign
) -> dict[str, float]:
    """Hold the merged fleet to one device that saw everything, and to exact arithmetic."""
    taught = pooled([campaign.base, *map(pooled, campaign.missions)])
    merged = functools.partial(devices.predict, None)
    paths = [path for label in taught for path in campaign.tests[label]]
    with fleet.lone_device(encoder, plain=True) as device:
        fleet.teach(device, taught)
        pairs = zip(merged(paths), fleet.answers(device, encoder, paths), strict=True)
    exact = float32_accuracy(encoder, taught, campaign.tests)
    return {
        "float16_cost": exact - accuracy(merged, campaign.tests, taught),
        "answers_unlike_one_devices": 100 * fmean(ours != its for ours, its in pairs),
    }


def _cell(figure: str, outcomes: Sequence[Outcome]) -> str:
    values = [outcome.figures[figure] for outcome in outcomes]
    if figure.startswith("bytes"):
        return f"{fmean(values):,.0f}"
    return f"{fmean(values):.3f}" if figure.endswith("_s") else _spread(values)


def _spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def _say_checks(checks: Mapping[str, float]) -> None:
    for name, points in checks.items():
        say(f"{name.replace('_', ' ')}: {points:.3f} percentage points")


if __name__ == "__main__":
    main()
