"""The parts of benchmarks/federated_training.py."""
