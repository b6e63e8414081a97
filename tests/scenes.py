"""A real patch encoder made tiny, and trays of coloured discs in which it can find them."""

import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageDraw

from edge_sdk.encoder.metadata import EncoderInfo, probe_of_patches
from edge_sdk.encoder.onnxruntime_api import ort
from edge_sdk.encoder.preprocess import Preprocessing, prepare, probe_picture
from edge_sdk.recognition.boxes import overlaps

COLOURS = {"red": (230, 40, 40), "green": (40, 210, 60), "blue": (50, 70, 240)}
GRID = 16
_PREPROCESSING = Preprocessing(
    size=64, resize=64, squash=True, interpolation="bilinear", mean=(0.1,) * 3, std=(0.5,) * 3
)


def write_tiny_patch_encoder(path, *, seed=0, dimensions=96):
    """Random features of how bright each patch's surroundings are."""
    random = np.random.default_rng(seed)
    coarse = random.normal(size=(dimensions, 1, 4, 4)) / 40
    tensors = {
        "kernels": coarse.repeat(3, axis=2).repeat(3, axis=3),
        "biases": random.normal(size=dimensions) / 2,
    }
    initializers = [numpy_helper.from_array(v.astype(np.float32), k) for k, v in tensors.items()]
    initializers += [
        numpy_helper.from_array(np.array([dimensions, GRID * GRID]), "flat"),
        numpy_helper.from_array(np.array([1]), "channels"),
    ]
    nodes = [
        helper.make_node("ReduceMax", ["image", "channels"], ["bright"]),
        helper.make_node("Conv", ["bright", *tensors], ["sums"], strides=[4, 4], pads=[4] * 4),
        helper.make_node("Relu", ["sums"], ["maps"]),
        helper.make_node("Reshape", ["maps", "flat"], ["columns"]),
        helper.make_node("Transpose", ["columns"], ["patches"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("image", _PREPROCESSING.shape), ("patches", (GRID * GRID, dimensions)))
    ]
    graph = helper.make_graph(nodes, "tiny", *ends, initializers)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    session = ort.InferenceSession(model.SerializeToString())
    (patches,) = session.run(None, {"image": prepare(probe_picture(), _PREPROCESSING)})
    info = EncoderInfo(
        name=f"tiny-patches-{seed}",
        space=hashlib.sha256(repr(("patches", seed, dimensions)).encode()).hexdigest()[:16],
        dimensions=dimensions,
        normalised=True,
        preprocessing=_PREPROCESSING,
        licence="CC0-1.0",
        probe=tuple(probe_of_patches(patches, GRID).tolist()),
        grid=GRID,
    )
    helper.set_model_props(model, info.to_metadata())
    onnx.save(model, path, format="protobuf")
    return Path(path)


def tray(seed, labels=tuple(COLOURS), *, size=(192, 192), side=30, count=4):
    """A picture and its boxes. The discs take the labels in turn, and never touch."""
    random, boxes = np.random.default_rng(seed), []
    picture = Image.fromarray(random.integers(20, 30, (*size[::-1], 3), np.uint8))
    while len(boxes) < count:
        x, y = (int(random.integers(4, length - side - 4)) for length in size)
        if all(max(abs(x - box[0]), abs(y - box[1])) > 1.5 * side for _, box in boxes):
            label = labels[len(boxes) % len(labels)]
            ImageDraw.Draw(picture).ellipse((x, y, x + side - 1, y + side - 1), COLOURS[label])
            boxes.append((label, (x, y, side, side)))
    return picture, boxes


def names_in(found, boxes):
    """For each true box, the label of what was found there, or "missed"."""
    places = np.array([one.box for one in found.objects], float).reshape(-1, 4)
    shares = overlaps(np.array([box for _, box in boxes], float).reshape(-1, 4), places)
    return [found.objects[row.argmax()].label if (row > 0.5).any() else "missed" for row in shares]


def finds_exactly(found, boxes):
    return len(found.objects) == len(boxes) and names_in(found, boxes) == [one for one, _ in boxes]


def write_yolo(folder, frames, names=tuple(COLOURS)):
    """`frames` are pictures with boxes, by their paths without an extension, such as train/0."""
    for name, (picture, boxes) in frames.items():
        (width, height), (split, _, stem) = picture.size, name.rpartition("/")
        lines = (
            f"{names.index(label)} {(x + w / 2) / width} {(y + h / 2) / height} "
            f"{w / width} {h / height}\n"
            for label, (x, y, w, h) in boxes
        )
        picture.save(_made(folder / split / "images" / f"{stem}.png"))
        _made(folder / split / "labels" / f"{stem}.txt").write_text("".join(lines))
    (folder / "data.yaml").write_text(yaml.safe_dump({"names": list(names)}))
    return folder


def write_voc(folder, frames):
    for name, (picture, boxes) in frames.items():
        picture.save(_made(folder / f"{name}.png"))
        (folder / f"{name}.xml").write_text(voc(f"{Path(name).name}.png", picture.size, boxes))
    return folder


def voc(name, size, boxes):
    things = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
        f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for label, (x, y, w, h) in boxes
    )
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>{name}</filename>{sides}{things}</annotation>"


def write_coco(folder, frames):
    for split in {name.rpartition("/")[0] for name in frames}:
        some = {f"{Path(n).name}.png": one for n, one in frames.items() if n.startswith(split)}
        for name, (picture, _) in some.items():
            picture.save(_made(folder / split / name))
        content = coco({name: (picture.size, boxes) for name, (picture, boxes) in some.items()})
        (folder / split / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def coco(frames, names=tuple(COLOURS)):
    """From each file name's size and boxes."""
    marks = [
        {"image_id": number, "category_id": names.index(label) + 1, "bbox": list(box)}
        for number, (_, boxes) in enumerate(frames.values())
        for label, box in boxes
    ]
    return {
        "images": [
            {"id": number, "file_name": name, "width": size[0], "height": size[1]}
            for number, (name, (size, _)) in enumerate(frames.items())
        ],
        "annotations": [
            {"id": n, "iscrowd": 0, "area": 1, **one} for n, one in enumerate(marks, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
    }


def teach_trays(device, folder, seeds, **options):
    """As one lesson."""
    return device.learn_boxes(write_voc(folder, {f"{n}": tray(n, **options) for n in seeds}))


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
