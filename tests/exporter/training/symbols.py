"""A made-up script, and a network small enough to train in an instant."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn

from edge_sdk.encoder.preprocess import Preprocessing
from exporter.training.data import ImageSet
from exporter.training.split import Split
from exporter.training.trainer import Trainer

PREPROCESSING = Preprocessing(size=8, resize=8, mean=(0.5,), std=(0.25,), grey=True)


def symbol(kind, shot):
    """The kind's own zigzag, drawn by an unsteady hand, off centre and on uneven paper."""
    hand = np.random.default_rng([1, kind, shot])
    points = np.random.default_rng([0, kind]).uniform(12, 52, (5, 2))
    points += hand.normal(0, 1, points.shape) + hand.uniform(-5, 5, 2)
    picture = Image.new("L", (64, 64), int(hand.integers(170, 256)))
    ImageDraw.Draw(picture).line(points.ravel().tolist(), fill=0, width=4)
    return picture


def write_symbols(folder, kinds, *, shots=6):
    for kind in kinds:
        (folder / f"sign-{kind:02}").mkdir(parents=True)
        for shot in range(shots):
            symbol(kind, shot).save(folder / f"sign-{kind:02}" / f"{shot}.png")
    return folder


def image_set(classes=8, shots=6):
    pixels = np.stack(
        [
            np.asarray(symbol(kind, shot).resize((8, 8)))[np.newaxis]
            for kind in range(classes)
            for shot in range(shots)
        ]
    )
    rows = {str(kind): np.arange(shots) + kind * shots for kind in range(classes)}
    return ImageSet(pixels, rows, PREPROCESSING, "digest")


def tiny_network():
    """Also a `module:factory` backbone."""
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.1), nn.Flatten()
    )


def tiny_trainer(recipe, *, fine_tuning=False, size=None):
    """A trainer and its network, which starts the same every time. `size` is its weights'."""
    torch.manual_seed(0)
    network = tiny_network()
    if size:
        nn.init.normal_(network[0].weight, std=size)
    split = Split(training=tuple("01234"), validation=tuple("567"))
    trainer = Trainer(
        network,
        image_set(),
        split,
        recipe,
        unit_length=True,
        fine_tuning=fine_tuning,
        device=torch.device("cpu"),
    )
    return trainer, network
