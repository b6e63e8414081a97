"""Thousands of devices in one process, for benchmarks/fleet.py."""
