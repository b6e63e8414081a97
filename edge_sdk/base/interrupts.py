"""`with` blocks that are cleaned up wherever an exception lands, such as a KeyboardInterrupt.

A signal's exception can arrive on the last line of `__enter__` or the first of `__exit__`, where
no `try` reaches. contextlib then leaves its generator suspended, with its lock or transaction,
for as long as the application keeps the exception.

The blocks here rely on something that no traceback holds: the `__exit__` that the `with` statement
looked up. It is dropped as the statement is left, by whatever way, and a weak reference to it then
cleans up. An `ExitStack` does not look it up like that, so it gives only the usual guarantees.
"""

import threading
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

_Given = TypeVar("_Given")
_Arguments = ParamSpec("_Arguments")


def ensuring(clean_up: Callable[[], object]) -> AbstractContextManager[None]:
    """As `finally`. `clean_up` is called again if it is cut short, so it must bear that."""
    return _Block(lambda: None, clean_up)


def block(
    function: Callable[_Arguments, Generator[_Given, None, None]],
) -> Callable[_Arguments, AbstractContextManager[_Given]]:
    """As `contextlib.contextmanager`, but the generator is never left suspended."""

    @wraps(function)
    def start(
        *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> AbstractContextManager[_Given]:
        steps = function(*args, **kwargs)
        manager = _managing(steps)
        return _Block(manager.__enter__, steps.close, manager.__exit__)

    return start


@contextmanager
def _managing(steps: Generator[_Given, None, None]) -> Iterator[_Given]:
    return steps


class Turns:
    """A re-entrant lock that no interrupt leaves held."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._owner: int | None = None

    @property
    def mine(self) -> bool:
        return self._owner == threading.get_ident()

    def take(self, timeout_s: float = -1) -> AbstractContextManager[bool]:
        """Hold the lock for a `with` block, which is given False if the time ran out."""
        if self.mine:
            return nullcontext(True)
        return _Block(partial(self._acquire, timeout_s), self._release)

    def forget_other_threads(self) -> None:
        """For a forked child, in which they will never release it."""
        if not self.mine:
            self._lock, self._owner = threading.RLock(), None

    def _acquire(self, timeout_s: float) -> bool:
        if acquired := self._lock.acquire(timeout=timeout_s):
            self._owner = threading.get_ident()
        return acquired

    def _release(self) -> None:
        if self.mine:
            self._owner = None
        with suppress(RuntimeError):  # Only the lock knows for sure whether this thread has it.
            self._lock.release()


class _WatchedExit:
    """Gives each `with` statement an `__exit__` of its own, and sees when that is dropped."""

    def __get__(self, entered: "_Block[Any] | None", _type: object) -> Callable[..., bool | None]:
        if entered is None:
            return _Block.leave
        leave = partial(entered.leave)
        entered.watch = weakref.ref(leave, lambda _: entered.clean_up())
        return leave


class _Block(Generic[_Given]):
    def __init__(
        self,
        begin: Callable[[], _Given],
        clean_up: Callable[[], object],
        finish: Callable[..., bool | None] | None = None,
    ) -> None:
        self._begin = begin
        self._finish = finish
        self.clean_up = clean_up
        self.watch: object = None

    def __enter__(self) -> _Given:
        return self._begin()

    def leave(self, *failure: object) -> bool | None:
        try:
            return self._finish(*failure) if self._finish else None
        finally:
            self.clean_up()
            self.watch = None

    if TYPE_CHECKING:

        def __exit__(self, *failure: object) -> bool | None: ...

    else:
        __exit__ = _WatchedExit()
