"""A participant keeps its classifier from round to round, since the global weights hold none."""

import json
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from edge_sdk.base import write_file
from edge_sdk.protocol import Task


def keep_classifier(classifier: nn.Linear, task: Task, path: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in classifier.state_dict().items()}
    notes = {"run": task.run.hex(), "labels": json.dumps(task.labels)}
    write_file(path, save(tensors, notes), private=True)


@torch.no_grad()
def restore_classifier(classifier: nn.Linear, task: Task, path: Path) -> None:
    """Take the rows that were kept for these labels in this run. Any others stay untrained."""
    with suppress(FileNotFoundError, SafetensorError), safe_open(path, framework="pt") as file:
        notes = file.metadata() or {}
        if task.round == 1 or notes.get("run") != task.run.hex():
            return
        kept = {label: row for row, label in enumerate(json.loads(notes["labels"]))}
        rows = [row for row, label in enumerate(task.labels) if label in kept]
        for name, tensor in classifier.named_parameters():
            tensor[rows] = file.get_tensor(name)[[kept[task.labels[row]] for row in rows]]
