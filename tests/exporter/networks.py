"""Small networks as users write them. They are named tests.exporter.networks:NAME."""

import numpy as np
import torch
from torch import nn


class Mapper(nn.Module):
    """Gives feature maps."""

    def __init__(self, activation=torch.relu, channels=3):
        super().__init__()
        self.stem = nn.Conv2d(channels, 16, 5, stride=2)
        self.norm = nn.BatchNorm2d(16)
        self.drop = nn.Dropout(0.5)
        self.last = nn.Conv2d(16, 24, 3, stride=2)
        self.activation = activation

    def forward(self, images):
        return self.last(self.drop(self.activation(self.norm(self.stem(images)))))


class Sorter(nn.Module):
    """Ends in a classifier."""

    def __init__(self):
        super().__init__()
        self.body = Mapper()
        self.mix = nn.Linear(24, 48)
        self.fc = nn.Linear(48, 5)

    def forward(self, images):
        return self.fc(self.mix(self.body(images).mean(dim=(2, 3))))


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def seeded(kind, seed=0, **options):
    torch.manual_seed(seed)
    return kind(**options)


def cosine(first, second):
    first, second = np.ravel(first), np.ravel(second)
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))
