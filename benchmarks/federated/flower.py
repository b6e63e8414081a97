"""Averages the updates of a real round with Flower, and with the server's code."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.federated.data import read_mnist
from benchmarks.federated.simulation import Simulation
from edge_sdk.protocol.recipe import Recipe
from exporter.building.loading import load_network
from exporter.options import Options

# Flower pins many libraries, so it may live in another environment: this needs nothing of ours.
_WITH_FLOWER = """
import sys
import flwr
import numpy as np
from flwr.server.strategy.aggregate import aggregate

with np.load(sys.argv[1]) as given:
    updates = [
        ([given[f"{index} {name}"] for name in given["names"]], int(examples))
        for index, examples in enumerate(given["examples"])
    ]
    np.savez(sys.argv[2], **dict(zip(given["names"].tolist(), aggregate(updates))))
print(flwr.__version__)
"""


def check_against_flower(data: Path, python: str) -> dict[str, object]:
    """conv4 has batch norm, and the owners' amounts differ, so their step counters do too."""
    network = load_network("conv4", Options(grey=True))
    train, _ = read_mnist(data)
    parts = (train[:70], train[100:300], train[300:750])
    owners = [part.image_set(network.preprocessing) for part in parts]
    simulation = Simulation(network, Recipe(architecture="conv4", epochs=1), owners)
    simulation.step()
    arrays = {
        f"{index} {name}": tensor
        for index, (_, tensors) in enumerate(simulation.updates)
        for name, tensor in tensors.items()
    }
    arrays["names"] = np.array(list(simulation.weights))
    arrays["examples"] = np.array([examples for examples, _ in simulation.updates])
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "updates.npz"), Path(folder, "average.npz")
        np.savez(given, **arrays)  # type: ignore[arg-type]
        version = subprocess.check_output([python, "-c", _WITH_FLOWER, given, taken], text=True)
        with np.load(taken) as stored:
            theirs = dict(stored)
    floats = {name for name, tensor in simulation.weights.items() if tensor.dtype.kind == "f"}
    return {
        "version": version.strip(),
        "largest_difference": max(
            float(np.abs(simulation.weights[name] - theirs[name]).max()) for name in floats
        ),
        "counters_equal_when_rounded": all(
            simulation.weights[name] == np.rint(theirs[name]) for name in theirs.keys() - floats
        ),
    }
