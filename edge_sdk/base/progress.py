"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the task's name, the amount done and the total."""


def no_progress(task: str, done: int, total: int) -> None:
    """Report to nobody."""
