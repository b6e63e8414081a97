"""The check at the entrance of a feature that needs an optional install."""

from importlib.util import find_spec

from edge_sdk.errors import EdgeError


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if a module is absent. A broken one raises its own error later."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise EdgeError(
            f"This needs {', '.join(missing)}. "
            f'In the edge-fewshot source folder, run: pip install ".[{extra}]"'
        )
