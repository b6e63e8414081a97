"""No connection crosses a fork: each is closed before it, and opened again when next needed.

A child has none of its parent's file locks, yet SQLite's tables in its memory say that it has. Even
a new connection would then write to a log that another process is free to delete.
"""

import ctypes
import os
import threading
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from edge_sdk.base.interrupts import Turns
from edge_sdk.errors import StorageError

if TYPE_CHECKING:
    from edge_sdk.store.disk.file import DatabaseFile

# A thread that holds one connection may need another, so the fork lets go of all between tries.
_WAITS_S = [0.02 * 2**doublings for doublings in range(12)]

_watched: "set[weakref.ref[DatabaseFile]]" = set()
_registry = Turns()
_forking = threading.local()


def watch(file: "DatabaseFile") -> None:
    with _registry.take():
        _watched.add(weakref.ref(file, _watched.discard))


def files_at(database: Path) -> "list[DatabaseFile]":
    return [file for file in _files() if file.path == database]


def refuse_inherited(database: Path) -> None:
    """For a fork that came in the middle of a transaction, or that Python was not told of."""
    if any(file.inherited for file in files_at(database)):
        raise StorageError(
            f"This process was forked while {database} was in use, and cannot use it safely. "
            "Fork with os.fork outside any call to the Device, or open the Device after the fork."
        )


def keep_for_ever(inherited: object) -> None:
    """Keep its destructors from running, even at exit: they would act for the parent."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _files() -> "list[DatabaseFile]":
    return [file for reference in _watched.copy() if (file := reference())]


def _before() -> None:
    held = _forking.held = ExitStack()
    for wait_s in _WAITS_S:
        held.close()
        held.enter_context(_registry.take())
        files = [file for file in _files() if not (file.turns.mine or file.inherited)]
        if all(held.enter_context(file.turns.take(wait_s)) for file in files):
            break
    for file in files:
        if file.turns.mine:
            file.disconnect()


def _release() -> None:
    if held := getattr(_forking, "held", None):  # Some servers tell Python only afterwards.
        held.close()


def _in_child() -> None:
    _release()
    _registry.forget_other_threads()
    for file in _files():
        file.turns.forget_other_threads()
        if file.inherited:
            keep_for_ever(file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
