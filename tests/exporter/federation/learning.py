"""Real training, made small: through the protocol, and as the benchmark does it."""

import threading
from dataclasses import replace

import numpy as np

from benchmarks.federated.simulation import Simulation
from edge_sdk.folders import class_folders
from edge_sdk.protocol.recipe import CLASSIFIER_PREFIX, Recipe
from edge_sdk.protocol.rounds import Task
from exporter.federation.tasks import prepare_learner
from exporter.training.data import load_images


def play(office, gateways_and_participants):
    """Run real participants until the run is over."""
    for _ in range(60):
        for gateway, participant in gateways_and_participants:
            gateway.carry()
            participant.work(threading.Event())
        if office.shelf.run().state != "running":
            return
    raise AssertionError(f"The run is stuck: {office.shelf.run()}")


def small(strategy="fedavg", **changes):
    recipe = Recipe(architecture="conv4", size=16, grey=True, epochs=1, batch_size=4, rate=0.002)
    return replace(recipe, strategy=strategy, **changes)


def task_for(recipe, round_=1, labels=("a", "b")):
    return Task(b"some run", round_, recipe, tuple(labels), None)


def simulate(recipe, folders, rounds, **options):
    network, _ = prepare_learner(task_for(recipe), None, given=())
    clients = [load_images(class_folders(folder), network.preprocessing) for folder in folders]
    simulation = Simulation(network, recipe, clients, **options)
    for _ in range(rounds):
        simulation.step()
    return simulation


def assert_as_simulated(result, recipe, folders, rounds):
    encoder = {k: v for k, v in result.items() if not k.startswith(CLASSIFIER_PREFIX)}
    np.testing.assert_equal(
        encoder, simulate(recipe, folders, rounds, own_classifiers=True).weights
    )
