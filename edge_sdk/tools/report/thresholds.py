"""What other cuts would do to a folder of classes, and which to take."""

from collections.abc import Callable
from dataclasses import replace
from xml.etree.ElementTree import Element

from edge_sdk.recognition.cuts import Cuts
from edge_sdk.recognition.trials import Trials
from edge_sdk.recognition.tuning import Tuner
from edge_sdk.tools.evaluation import Evaluation, percent
from edge_sdk.tools.report.charts import curves_by_threshold
from edge_sdk.tools.report.markup import tag
from edge_sdk.tools.report.parts import section, table
from edge_sdk.tools.tuning import DEFAULT_RIGHT, is_enough

_AIMS = DEFAULT_RIGHT, 0.9, 0.8, 0.7
_STEPS, _STEPS_A_ROW = 50, 5
_KEYS = {
    "right": "right",
    "wrong": "wrong",
    "unknown": "unknown or unsure",
    "untaught": "untaught called unknown",
}


def trade_off(evaluation: Evaluation) -> Element:
    """The chart, and its figures."""
    in_use, least = evaluation.cuts
    steps = {
        threshold: _shares(replace(evaluation, cuts=Cuts(threshold, least)))
        for threshold in (step / _STEPS for step in range(_STEPS + 1))
    }
    now = _shares(evaluation)
    curves = {kind: [shares[kind] for shares in steps.values()] for kind in now}
    listed = dict(list(steps.items())[::_STEPS_A_ROW]) | {in_use: now}
    rows = (
        [f"{threshold:g}" + " (in use)" * (threshold == in_use), *map(percent, shares.values())]
        for threshold, shares in sorted(listed.items())
    )
    return section(
        "The threshold's trade-off",
        "A higher threshold turns answers into “unknown”, right and wrong ones alike.",
        curves_by_threshold(curves, (0, 1), in_use),
        tag("p", *(tag("span", _KEYS[kind], class_=f"key {kind}") for kind in now)),
        table(["Threshold", *(_KEYS[kind].capitalize() for kind in now)], rows, numbers_from=1),
    )


def suggestion(evaluation: Evaluation, command_for: Callable[[Cuts], str] | None) -> Element:
    """The cuts that `tune` finds, for the highest aim that can be reached."""
    title, fresh = (
        "Suggested threshold",
        [one for one in evaluation.outcomes if not one.was_example],
    )
    if not fresh:
        return section(title, "There is none, since this device was taught all of these images.")
    trials = Trials.of_answers(
        [(one.best == one.truth, one.probability, one.score) for one in fresh]
    )
    tuner = Tuner(trials)
    for aim in _AIMS:
        if cuts := tuner.for_right(aim):
            break
    else:
        advice = "edge-sdk review says what would help."
        return section(title, f"No cuts make {_AIMS[-1]:.0%} of the answers right. {advice}")
    text = f"These cuts answer the most images while {aim:.0%} of the answers are right."
    if aim != DEFAULT_RIGHT:
        text += f" None reach {DEFAULT_RIGHT:.0%}."
    if not is_enough(trials, aim):
        text += f" With only {len(trials):,} images, that may be chance."
    columns = [["Threshold", "Least probability", "Answered", "Right, of the answers"]]
    for some in (evaluation.cuts, cuts):
        figures = tuner.figures(some)
        shares = map(percent, (figures.answered, figures.right))
        columns.append([*(f"{cut:g}" for cut in some), *shares])
    header, rows = ("", "In use", "Suggested"), zip(*columns, strict=True)
    command = tag("code", command_for(cuts)) if command_for else ""
    return section(title, text, table(header, rows, numbers_from=1), tag("div", command))


def _shares(evaluation: Evaluation) -> dict[str, float]:
    taught, untaught, shares = evaluation.taught, evaluation.untaught, dict[str, float]()
    if taught.images:
        counts = {"right": taught.right, "wrong": taught.wrong, "unknown": taught.unknown}
        shares = {kind: count / taught.images for kind, count in counts.items()}
    if untaught.images:
        shares["untaught"] = untaught.unknown / untaught.images
    return shares
