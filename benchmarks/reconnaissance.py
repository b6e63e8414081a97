"""The Federated Reconnaissance benchmark (Hendryx et al. 2021), run through the product.

DATA has a subfolder for each class. docs/benchmarks/reconnaissance.md has the results.
"""

import functools
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated

import torch
from typer import Argument, Option

from benchmarks.incremental import fleet, plots
from benchmarks.incremental.baselines import Learner, RetrainingFleet, Rule, rules, tune
from benchmarks.incremental.draws import Campaign, Data, Images, files_of, plan_campaign, pooled
from benchmarks.incremental.missions import Outcome, fly
from benchmarks.incremental.scores import accuracy
from benchmarks.incremental.single import Curve, float32_accuracy, run_devices, tasks_of
from benchmarks.incremental.start import Start
from benchmarks.vectors import CachedEncoder
from edge_sdk.cli.console import (
    EXISTING_FILE,
    EXISTING_FOLDER,
    Commands,
    From,
    JsonFlag,
    keep,
    note,
    progress_bars,
    say,
    say_json,
    say_table,
)
from edge_sdk.encoder.runtime import Encoder

TUNING_SEED = "tuning"
TUNING_TASKS = 4
_TIMED_IMAGES = 20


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


def _prepare(
    data: Annotated[Path, Argument(click_type=EXISTING_FOLDER)],
    encoder: Annotated[
        Path, Option(click_type=EXISTING_FILE, help="The .onnx file that devices run.")
    ],
    checkpoint: Annotated[
        Path | None,
        Option(
            click_type=EXISTING_FILE,
            help="If the encoder is a conv4, its weights: the baselines then train half of it.",
        ),
    ] = None,
    test: Annotated[
        Path | None,
        Option(click_type=EXISTING_FOLDER, help="Test images, a subfolder for each class."),
    ] = None,
    test_images: Annotated[
        int, Option(min=1, help="Without --test, how many of each class to test on.")
    ] = 5,
    exemplars: Annotated[
        float, Option(min=0, max=1, help="The share of all images that iCaRL may keep.")
    ] = 0.2,
    steps: Annotated[int, Option(min=1, help="The baselines' SGD steps for each task.")] = 90,
    cache: Annotated[Path | None, Option(help="A folder to keep vectors in.")] = None,
) -> Bench:
    torch.set_num_threads(1)
    images = Data.read(data, test or test_images)
    paths = files_of(images.classes)
    paths += [] if isinstance(images.tests, int) else files_of(images.tests)
    session = Encoder.open(encoder, threads=1)
    started = time.process_time()
    timed = [session.embed(path) for path in paths[:_TIMED_IMAGES]]
    embed_s = (time.process_time() - started) / len(timed)
    cached = CachedEncoder(session, cache or Path(keep(tempfile.TemporaryDirectory())))
    start = Start.inside_conv4(cached, checkpoint) if checkpoint else Start.after(cached)
    with progress_bars() as progress:
        cached.vectors(paths, progress)
    return Bench(images, cached, embed_s, start, exemplars, steps)


_Bench = Annotated[Bench, From(_prepare)]
_Plot = Annotated[Path | None, Option(help="A picture to draw the curves in.")]

main = Commands(__doc__)


@main.command()
def single(
    bench: _Bench,
    classes: Annotated[int, Option(min=2, help="How many to learn, at most.")] = 600,
    runs: Annotated[int, Option(min=1, help="Each draws other classes, in another order.")] = 10,
    baseline_runs: Annotated[
        int, Option(min=0, help="How many of the runs the baselines take part in.")
    ] = 1,
    plot: _Plot = None,
    as_json: JsonFlag = False,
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
def missions(
    bench: _Bench,
    classes: Annotated[
        int, Option(min=2, help="How many take part, at most. Half of them are base classes.")
    ] = 100,
    clients: Annotated[int, Option(min=1, help="Devices that go on missions.")] = 5,
    ways: Annotated[int, Option(min=1, help="Classes that a client learns on a mission.")] = 5,
    shots: Annotated[int, Option(min=1, help="Fresh images for each of those.")] = 3,
    missions: Annotated[
        int, Option(min=1, help="At most; they end when fresh images run out.")
    ] = 10,
    runs: Annotated[int, Option(min=1, help="Each draws other classes and lessons.")] = 3,
    plot: _Plot = None,
    as_json: JsonFlag = False,
) -> None:
    """Clients learn apart, and the server merges what they learned.

    \b
    Example:
      python -m benchmarks.reconnaissance missions grocery/train --test grocery/test \\
          --encoder default.onnx
    """

    def plan(seed: int | str) -> Campaign:
        rng = random.Random(seed)
        draw = bench.data.draw(classes, rng)
        return plan_campaign(draw, rng, clients=clients, ways=ways, shots=shots, missions=missions)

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
            with fleet.running_fleet(bench.encoder, clients=clients, plain=plain) as devices:
                outcomes[name].append(measure(devices, campaign))
                if plain:
                    comparisons.append(_compare_with_one(devices, bench.encoder, campaign))
        for rule in tuned:
            method = RetrainingFleet(
                bench.start, rule, clients=clients, steps=bench.steps, seed=seed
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
