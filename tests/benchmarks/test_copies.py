import numpy as np

from benchmarks.copies import accuracies
from edge_sdk.encoder.default.catalogue import default_info


def test_every_class_adds_its_spread_to_the_metric():
    """Classes vary along two shared directions, which only a metric can see past."""
    random, info = np.random.default_rng(0), default_info(168)
    centres, nuisance = (random.normal(size=(rows, info.dimensions)) for rows in (20, 2))

    def shots(centre):
        vectors = centre + 5 * random.normal(size=(5, 2)) @ nuisance
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    taught = {f"class {number}": shots(centre) for number, centre in enumerate(centres)}
    queries, truth = np.concatenate(list(map(shots, centres))), np.repeat(list(taught), 5)
    with_metric, without = accuracies(info, taught, queries, truth)
    assert with_metric > without + 30
