"""Makes a smaller copy of an encoder in the same space, unless the copy has collapsed."""

import logging
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnx

from edge_sdk import ImageError, InputError
from edge_sdk.base import Floats, Progress, no_progress
from edge_sdk.encoder import (
    EncoderInfo,
    Precision,
    Preprocessing,
    Target,
    prepare,
    prepare_image,
    probe_picture,
    read_info,
)
from edge_sdk.folders import find_images
from exporter.building.graphs import Run, open_graph, probe_of, read_graph, write_encoder
from exporter.errors import ExportError
from exporter.outputs import protect_source
from exporter.photographs import views
from exporter.quantising import precisions
from exporter.quantising.fidelity import Fidelity, measure_fidelity

_log = logging.getLogger(__name__)

MAX_CALIBRATION_PICTURES = 100
MAX_CHECK_PICTURES = 100
MIN_CHECK_PICTURES = 10

_GOOD_COSINE = 0.99
_TIMED_PICTURES = 9


@dataclass(frozen=True)
class Copy:
    info: EncoderInfo
    fidelity: Fidelity
    pictures: int
    """How many the copy was checked on."""
    original_ms: float
    copy_ms: float
    """Processor time for one picture, on one thread of this machine."""


def quantize(
    source: Path,
    output: Path,
    *,
    precision: Precision,
    target: Target | None = None,
    calibration: Path | None = None,
    check: Path | None = None,
    progress: Progress = no_progress,
) -> Copy:
    """Write the copy, or raise `EdgeError` and write nothing.

    "qdq" needs `calibration`, a folder of pictures like those that devices will see. The copy is
    checked on the folder `check`, or else on stock photographs and some of `calibration`.
    """
    info = read_info(source)
    if info.precision != "float32":
        raise InputError(f"{source} is already {info.precision}. Start from the float32 encoder.")
    protect_source(source, output)
    calibrating, checking = _gather_pictures(info.preprocessing, calibration, check)

    model = read_graph(source)
    del model.metadata_props[:]  # qnn_preprocess_model fails on a model that has any.
    original = open_graph(model)
    expected = _run_all(original, checking, "Running the original", progress)
    tried = []
    for graph in _candidates(model, precision, target, calibrating):
        run = open_graph(graph)
        vectors = _run_all(run, checking, "Running the copy", progress)
        fidelity = measure_fidelity(expected, vectors, normalised=info.normalised)
        tried.append((fidelity, graph, run))
        if not fidelity.faults and fidelity.mean_cosine >= _GOOD_COSINE:
            break
    fidelity, graph, run = max(tried, key=lambda each: (not each[0].faults, each[0].mean_cosine))
    if fidelity.faults:
        raise ExportError(
            f"The {precision} copy has collapsed, and was not written: "
            f"{'; '.join(fidelity.faults)}.\n{_advice(precision, check)}"
        )

    probe = run(prepare(probe_picture(), info.preprocessing))
    info = replace(
        info, precision=precision, target=target, probe=probe_of(probe, normalised=info.normalised)
    )
    write_encoder(graph, info, output)
    return Copy(info, fidelity, len(checking), *_time_ms((original, run), checking))


def _candidates(
    model: onnx.ModelProto, precision: Precision, target: Target | None, inputs: Sequence[Floats]
) -> Iterator[onnx.ModelProto]:
    """The graphs worth trying, with the one that suits an accelerator best first."""
    if precision == "float16":
        yield precisions.to_float16(model)
    elif precision == "int8":
        yield precisions.to_int8(model)
    elif target == "qnn":
        yield precisions.to_qnn(model, inputs)
    else:
        if not any(node.op_type == "LayerNormalization" for node in model.graph.node):
            yield precisions.to_qdq(model, inputs, whole=True)
        yield precisions.to_qdq(model, inputs, whole=False)


def _advice(precision: Precision, check: Path | None) -> str:
    advice = {
        "qdq": "Calibrate on more varied pictures, or try --precision float16.",
        "int8": "Try --precision float16.",
    }.get(precision, "Keep to float32 for this network.")
    return advice + ("" if check else " If it is not meant for photographs, pass --check DIR.")


def _gather_pictures(
    preprocessing: Preprocessing, calibration: Path | None, check: Path | None
) -> tuple[list[Floats], list[Floats]]:
    """The inputs to calibrate on, and those to check on."""
    calibrating: list[Floats] = []
    if calibration:
        calibrating = _sample(calibration, preprocessing, MAX_CALIBRATION_PICTURES, at_least=1)
    if check:
        return calibrating, _sample(check, preprocessing, MAX_CHECK_PICTURES, MIN_CHECK_PICTURES)
    # Stock photographs too, or a folder of blank frames would vouch for the copy that it ruined.
    held_out = len(calibrating) // 4
    stock = [prepare(view, preprocessing) for view in views()]
    return calibrating[held_out:], calibrating[:held_out] + stock


def _sample(folder: Path, preprocessing: Preprocessing, most: int, at_least: int) -> list[Floats]:
    paths = find_images(folder)
    random.Random(0).shuffle(paths)  # Sorted, they would all be of the first classes.

    def readable() -> Iterator[Floats]:
        for path in paths:
            try:
                yield prepare_image(path, preprocessing)
            except ImageError as error:
                _log.warning("Passed over %s", error)

    inputs = list(islice(readable(), most))
    if len(inputs) < at_least:
        raise InputError(f"{folder} has {len(inputs)} usable images; it needs {at_least} or more.")
    return inputs


def _run_all(run: Run, inputs: Sequence[Floats], task: str, progress: Progress) -> Floats:
    vectors = []
    for pixels in inputs:
        vectors.append(run(pixels))
        progress(task, len(vectors), len(inputs))
    return np.stack(vectors)


def _time_ms(runs: Sequence[Run], inputs: Sequence[Floats]) -> list[float]:
    """Take turns, so that a change in the machine's load falls on all alike."""
    times: list[list[float]] = [[] for _ in runs]
    for pixels in inputs[:_TIMED_PICTURES]:
        for run, taken in zip(runs, times, strict=True):
            start = time.thread_time()
            run(pixels)
            taken.append(1000 * (time.thread_time() - start))
    return [statistics.median(taken) for taken in times]
