"""A seeded fleet of the product's own device and server logic, on a network that misbehaves.

Run many seeds with: python -m tests.simulation --seeds 10000
"""
