"""The protocols, baselines and plots of benchmarks/reconnaissance.py."""
