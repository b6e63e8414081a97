"""Federated training's rounds: who takes part, and the average of what they send. No torch."""
