"""Where torch computes."""

import torch

from edge_sdk import EdgeError


def pick_device(name: str) -> torch.device:
    """`name` is "auto", "cpu" or "cuda". Asking for CUDA gets it, or raises `EdgeError`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    elif name == "cuda" and not torch.cuda.is_available():
        raise EdgeError(
            f"torch {torch.__version__} finds no CUDA device. Leave out --device to use the CPU."
        )
    return torch.device(name)
