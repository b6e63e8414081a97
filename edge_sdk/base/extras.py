"""The check at the entrance of a feature that needs an optional install."""

from importlib.util import find_spec

from edge_sdk.errors import EdgeError


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command if a module is absent. A broken one raises its own error later."""
    if missing := [module for module in modules if not is_installed(module)]:
        raise EdgeError(
            f"This needs {', '.join(missing)}. "
            f'In the edge-fewshot source folder, run: pip install ".[{extra}]"'
        )


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:  # Another thread is importing it, and it has no spec yet.
        return True
