"""What a user would try in place of `find`. Each is tuned on the test frames themselves."""

import copy
import time
from collections.abc import Iterator, Sequence
from itertools import count, product
from typing import Any

import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torchvision.ops import batched_nms, box_convert, box_iou, generalized_box_iou
from transformers import AutoImageProcessor, DetrForObjectDetection, OwlViTForObjectDetection

from edge_sdk import Detection, Found
from edge_sdk.images.boxes.boxed import Boxed
from edge_sdk.images.loading import load_image
from edge_sdk.tools.box_evaluation import BoxEvaluation, Outcome

OWL, DETR = "google/owlvit-base-patch32", "facebook/detr-resnet-50"
_CROPS_A_CLASS = 3
_MOST_OBJECTS = 100
_RATES = 1e-3, 1e-2
_LOOKS_A_RATE = 15

Guess = tuple[Tensor, Tensor]
"""For one frame: boxes (n, 4) as centres and sides in shares, and scores (n, classes)."""


class Peer:
    def __init__(self, name: str, *, int8: bool = False) -> None:
        kind: Any = OwlViTForObjectDetection if name == OWL else DetrForObjectDetection
        self.processor = AutoImageProcessor.from_pretrained(name)
        self.model = kind.from_pretrained(name).eval().requires_grad_(False)
        if int8:
            self.model = torch.ao.quantization.quantize_dynamic(self.model, {nn.Linear})
        self._name = name

    def look(self, picture: Image.Image) -> tuple[Tensor, Tensor]:
        """Each candidate's box, and the vector that its class is told from."""
        pixels = self.processor(images=picture, return_tensors="pt")["pixel_values"]
        with torch.no_grad():
            if self._name == DETR:
                output = self.model(pixel_values=pixels)
                return output.pred_boxes[0], output.last_hidden_state[0]
            grid = self.model.image_embedder(pixel_values=pixels)[0]
            vectors = grid.flatten(1, 2)
            return self.model.box_predictor(vectors, grid)[0], vectors[0]


def owl_ap(train: Sequence[Boxed], test: Sequence[Boxed]) -> dict[str, float]:
    """Guided by crops as its docs show, and by the same boxes seen within their frames."""
    peer, labels = Peer(OWL), _labels(train)
    queries = {way: {label: list[Tensor]() for label in labels} for way in ("crops", "frames")}

    def query(seen: tuple[Tensor, Tensor], box: Tensor) -> Tensor:
        """As in the paper: of the candidates that fit the box, the least like all candidates."""
        vectors = peer.model.class_predictor(seen[1][None])[1][0]
        fits = box_iou(_corners(box[None]), _corners(seen[0]))[0]
        near = vectors[fits >= 0.8 * fits.max()]
        return nn.functional.normalize(near[(near @ vectors.mean(0)).argmin()], dim=0)

    for frame in train:
        seen = peer.look(picture := load_image(frame.image))
        for (label, (x, y, width, height)), box in zip(frame.boxes, _shares(frame), strict=True):
            queries["frames"][label].append(query(seen, box))
            if len(queries["crops"][label]) < _CROPS_A_CLASS:
                crop = peer.look(picture.crop((x, y, x + width, y + height)))
                queries["crops"][label].append(query(crop, torch.tensor([0.5, 0.5, 1, 1])))
    looks, best = [peer.look(load_image(frame.image)) for frame in test], {}
    for way, by_label in queries.items():
        means = torch.stack([torch.stack(by_label[label]).mean(0) for label in labels])[None]
        guesses = [(b, peer.model.class_predictor(v[None], means)[0][0]) for b, v in looks]
        best[way] = _best_ap(guesses, labels, test)
    return best


def detr_ap(train: Sequence[Boxed], test: Sequence[Boxed], seconds: float) -> float:
    """The rest of the network is frozen, so each frame and its mirror image go through it once."""
    peer, labels, started = Peer(DETR), _labels(train), time.process_time()
    lessons = []
    for frame, mirrored in product(train, (False, True)):
        picture, boxes = load_image(frame.image), _shares(frame)
        if mirrored:
            picture, boxes[:, 0] = (
                picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
                1 - boxes[:, 0],
            )
        classes = torch.tensor([labels.index(label) for label, _ in frame.boxes], dtype=torch.long)
        lessons.append((peer.look(picture)[1], boxes, classes))
    each_s = max(seconds - (time.process_time() - started), 0) / len(_RATES) / _LOOKS_A_RATE
    looks, best = [peer.look(load_image(frame.image))[1] for frame in test], 0.0
    for rate in _RATES:
        torch.manual_seed(0)
        naming = nn.Linear(looks[0].shape[1], len(labels) + 1)
        placing = copy.deepcopy(peer.model.bbox_predictor).requires_grad_(True)
        for _ in _training(naming, placing, lessons, rate, each_s):
            with torch.no_grad():
                guesses = [(placing(v).sigmoid(), naming(v).softmax(1)[:, :-1]) for v in looks]
            best = max(best, _best_ap(guesses, labels, test))
    return best


def _training(
    naming: nn.Linear, placing: nn.Module, lessons: list[Any], rate: float, each_s: float
) -> Iterator[None]:
    """DETR's own loss, with a falling rate. It pauses for a look after each `each_s`."""
    optimiser = torch.optim.AdamW([{"params": head.parameters()} for head in (naming, placing)])
    weights, steps = torch.tensor([1.0] * (naming.out_features - 1) + [0.1]), count()
    for look in range(_LOOKS_A_RATE):
        for group, share in zip(optimiser.param_groups, (1, 0.1), strict=True):
            group["lr"] = rate * share * (1 - look / _LOOKS_A_RATE)
        until = time.process_time() + each_s
        while time.process_time() < until:
            vectors, boxes, classes = lessons[next(steps) % len(lessons)]
            logits, guesses = naming(vectors), placing(vectors).sigmoid()
            fits = generalized_box_iou(_corners(guesses), _corners(boxes))
            costs = 5 * torch.cdist(guesses, boxes, 1) + 2 * (1 - fits)
            rows, columns = linear_sum_assignment((costs - logits.softmax(1)[:, classes]).detach())
            targets = torch.full((len(logits),), naming.out_features - 1)
            targets[rows] = classes[columns]
            loss = nn.functional.cross_entropy(logits, targets, weights)
            optimiser.zero_grad()
            (loss + costs[rows, columns].sum() / max(len(boxes), 1)).backward()
            optimiser.step()
        yield


def _best_ap(guesses: Sequence[Guess], labels: Sequence[str], test: Sequence[Boxed]) -> float:
    """With no cut on the scores, and the best way to suppress overlaps."""
    aps, sizes = [], [load_image(frame.image).size for frame in test]
    for overlap, by_class in product((0.3, 0.5), (False, True)):
        outcomes = []
        for frame, size, (boxes, scores) in zip(test, sizes, guesses, strict=True):
            corners, (best, classes) = _corners(boxes), scores.max(1)
            kept = batched_nms(corners, best, classes * by_class, overlap)[:_MOST_OBJECTS]
            places = box_convert(corners[kept] * torch.tensor(size * 2), "xyxy", "xywh").tolist()
            facts = zip(places, classes[kept].tolist(), best[kept].tolist(), strict=True)
            found = Found.of(Detection(box, labels[at], 1, score) for box, at, score in facts)
            outcomes.append(Outcome(frame, found))
        aps.append(BoxEvaluation(outcomes).overall.ap or 0)
    return max(aps)


def _labels(frames: Sequence[Boxed]) -> list[str]:
    return sorted({label for frame in frames for label, _ in frame.boxes})


def _shares(frame: Boxed) -> Tensor:
    boxes = torch.tensor([box for _, box in frame.boxes], dtype=torch.float32).reshape(-1, 4)
    return Tensor(
        box_convert(boxes, "xywh", "cxcywh") / torch.tensor(load_image(frame.image).size * 2)
    )


def _corners(boxes: Tensor) -> Tensor:
    return Tensor(box_convert(boxes, "cxcywh", "xyxy"))
