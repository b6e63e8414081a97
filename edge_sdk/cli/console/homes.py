"""Keeps a mistyped home from passing for an empty one."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge_sdk.base.homes import home_path
from edge_sdk.cli.console.saying import note
from edge_sdk.cli.console.vendored import current_context
from edge_sdk.errors import InputError

# What a fresh volume has, and what `bench` leaves.
_NO_CONTENT = ("lost+found", "cache")


class NoHomeError(InputError):
    """`--home` names a place that holds no home."""


@dataclass(frozen=True)
class HomeKind:
    noun: str
    variable: str
    """The environment variable that names the default home."""
    contents: Collection[str]
    """A folder with any of these names in it is such a home, if perhaps a damaged one."""
    advice: str

    def check(self, typed: Path | None, *, may_make: bool) -> None:
        """Before a command opens its home: say so if that will make one, or raise `NoHomeError`.

        A path from `--home` needs `may_make`, unless somebody has left an empty folder ready
        there. The platform's data folder cannot be mistyped, and is made without a word.
        """
        if not (named := typed or os.environ.get(self.variable)):
            return
        folder = home_path(named)
        if self._holds_one(folder):
            return
        if typed and not (may_make or _is_empty(folder)):
            raise NoHomeError(f"There is no {self.noun} at {folder}. Check --home. {self.advice}")
        note(f"There is no {self.noun} at {folder} yet, so this makes a new one.")

    def _holds_one(self, folder: Path) -> bool:
        try:
            return any(path.name in self.contents for path in folder.iterdir())
        except FileNotFoundError:
            return False
        except OSError:  # Opening the home says best what is wrong.
            return True


def command_name() -> str:
    """The running command as it is typed after the program's name, such as "rollout stage"."""
    context = current_context()
    return context.command_path.removeprefix(context.find_root().command_path).strip()


def _is_empty(folder: Path) -> bool:
    with suppress(OSError):
        return all(path.name in _NO_CONTENT or path.name[0] == "." for path in folder.iterdir())
    return False
