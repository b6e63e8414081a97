"""The keys that each command prints with --json, and their types.

The command reference and tests/golden/surface.txt are made from this table, and the tests hold
every line that a command prints against it.
"""

import json
from functools import cache, partial
from typing import Any, get_type_hints


@cache
def shapes():
    """By command, the kinds of line that it prints. A key that ends in "?" may be absent."""
    from broker_server.admin.history import Action
    from broker_server.admin.lessons import Lesson
    from broker_server.admin.reports import ClassReport, DeviceReport, RolloutReport
    from broker_server.rounds.operator import Report
    from edge_sdk import (
        ClassFigures,
        ClassInfo,
        Example,
        Found,
        Inspection,
        Learned,
        LessonInfo,
        Prediction,
        ReferenceInfo,
        Settings,
        Status,
        TaughtFrame,
        Transfer,
    )
    from edge_sdk.camera import Change, Count, Verdict
    from edge_sdk.camera.events import Event
    from edge_sdk.recognition import tuning
    from edge_sdk.tools.bench import Trial
    from edge_sdk.tools.box_evaluation import Figures
    from edge_sdk.tools.doctor.finding import Finding
    from edge_sdk.tools.inspection_evaluation import Cut
    from edge_sdk.tools.review import Advice
    from edge_sdk.tools.sizes import SizeTrial

    of, path, rate = get_type_hints, {"path": str}, float | None
    objects, before = list[dict[str, Any]], {"before": dict[str, Any] | None}
    prediction = path | of(Prediction)
    prediction |= {"neighbours?": prediction.pop("neighbours"), "zone?": str}
    prediction |= {"lessons?": prediction.pop("lessons")}
    event = {"zone": str | None} | {k: kind for k, kind in of(Event).items() if k != "report"}
    hints = partial(get_type_hints, localns={"NDArray": list, "float32": float})
    inspection, verdict = (
        {name: kind for name, kind in hints(shape).items() if name not in ("heat", "zone")}
        for shape in (Inspection, Verdict)
    )
    encoder = path | {
        **dict.fromkeys(["name", "space", "precision", "sha256"], str),
        **dict.fromkeys(["target", "licence"], str | None),
        **dict.fromkeys(["dimensions", "opset", "ir_version", "bytes"], int),
        "normalised": bool,
        "grid": int | None,
        "preprocessing": dict[str, Any],
        "input_shape": list[int],
        "operators": dict[str, int],
    }
    return {
        "edge-sdk learn": [of(Learned)],
        "edge-sdk predict": [prediction],
        "edge-sdk find": [path | of(Found)],
        "edge-sdk embed": [path | {"vector": list[float]}],
        "edge-sdk watch": [of(Change) | event, of(Count) | event, verdict | event],
        "edge-sdk inspect": [path | inspection | {"zone?": str}],
        "edge-sdk references": [of(ReferenceInfo)],
        "edge-sdk calibrate": [of(ReferenceInfo)],
        "edge-sdk classes": [of(ClassInfo)],
        "edge-sdk examples": [of(Example), of(TaughtFrame)],
        "edge-sdk lessons": [of(LessonInfo)],
        "edge-sdk share": [of(LessonInfo)],
        "edge-sdk drift": [of(ClassFigures)],
        "edge-sdk forget": [{"forgotten": int}],
        "edge-sdk evaluate": [
            {"threshold": float, "min_probability": float, "images": int, "untaught_images": int}
            | dict.fromkeys(["accuracy", "accuracy_at_threshold_0", "precision"], rate)
            | dict.fromkeys(["unknown_rate", "untaught_unknown_rate"], rate)
            | dict.fromkeys(["classes", "confusions", "skipped"], objects)
            | before,
            {"frames": int, **of(Figures), "any_class": Figures, "cautions": list[str]}
            | dict.fromkeys(["classes", "skipped"], objects)
            | before,
            {"label": str, "good": int, "bad": int, "auroc": rate, **of(Cut)}
            | {"choices": list[Cut], "mistakes": list[str], "skipped": objects}
            | before,
        ],
        "edge-sdk move": [of(Learned)],
        "edge-sdk review": [of(Advice)],
        "edge-sdk tune": [
            {"threshold": float, "min_probability": float, "reached": bool, **of(tuning.Figures)}
            | {"trials": int, "warnings": list[str], "sizes": list[SizeTrial]}
        ],
        "edge-sdk join": [{"fleet": str, "name": str, "classes": int}],
        "edge-sdk sync": [{"classes": int, "bytes_sent": int, "bytes_received": int}],
        "edge-sdk status": [of(Status)],
        "edge-sdk configure": [of(Settings)],
        "edge-sdk pack": [path | of(Transfer)],
        "edge-sdk unpack": [path | of(Transfer)],
        "edge-sdk fetch-encoder": [
            path | {"name": str, "size": int, "space": str, "precision": str}
        ],
        "edge-sdk bench": [of(Trial) | {"best": bool}],
        "edge-sdk doctor": [of(Finding)],
        "broker-server classes": [of(ClassReport)],
        "broker-server configure": [
            {k: of(Settings)[k] for k in ("threshold", "min_probability")} | {"approve": str}
        ],
        "broker-server lessons": [of(Lesson)],
        "broker-server history": [of(Action)],
        "broker-server devices": [of(DeviceReport), {"name": str, "label": str, "count": int}],
        "broker-server rollout status": [of(RolloutReport) | {"damaged_files": list[str]}],
        "broker-server rounds status": [of(Report)],
        "exporter build": [encoder | {"cosine": float}],
        "exporter inspect": [encoder],
        "exporter quantize": [
            path
            | {"space": str, "precision": str, "target": str | None}
            | dict.fromkeys(["bytes", "original_bytes", "pictures"], int)
            | dict.fromkeys(["latency_ms", "original_latency_ms", "length_error"], float)
            | dict.fromkeys(["mean_cosine", "worst_cosine", "neighbour_agreement"], float)
        ],
        "exporter train": [
            {"episode": int, "loss": rate, "training_accuracy": rate}
            | {"validation_accuracy": float, "cpu_s": float},
            encoder
            | {"cosine": float, "checkpoint": str, "curve": str}
            | {"best_episode": int, "validation_accuracy": float},
        ],
        "exporter federate": [
            {"round": int, "examples": int, "loss": float, "accuracy": float, "bytes": int}
        ],
    }


def check_output(words, output):
    """`words` are a whole command line that asked for JSON."""
    (name,) = [name for name in shapes() if name.split() == words[: len(name.split())]]
    for record in map(json.loads, output.splitlines()):
        assert any(
            {key for key in shape if key[-1] != "?"} <= set(record) <= {k.strip("?") for k in shape}
            for shape in shapes()[name]
        ), f"tests/shapes.py lacks these keys of {name}: {list(record)}"
