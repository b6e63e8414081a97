"""Raises KeyboardInterrupt at one line of a call after another, as a signal might."""

import sys
from inspect import CO_GENERATOR

from edge_sdk.base.deadlines import within


class _Interrupt:
    def __init__(self, line, passes):
        self.line, self.passes = line, passes

    def __call__(self, line):
        if line == self.line:
            self.passes -= 1
            if self.passes == 0:
                raise KeyboardInterrupt(f"{line[0].co_filename}:{line[1]}")


def _traced(work, on_line, watched):
    def trace(frame, event, _):
        if not watched(frame.f_code.co_filename):
            return None
        # Raising as a generator is resumed would skip its `finally`, which no signal does.
        if event == "line" or (event == "call" and not frame.f_code.co_flags & CO_GENERATOR):
            on_line((frame.f_code, frame.f_lineno, event))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)


def interruptions(work, watched=lambda file: True, *, every_pass=True):
    """Yields each exception, and keeps it alive meanwhile, as an application may.

    Without `every_pass`, a line is interrupted only the first and the last time that it runs.
    """
    work()  # Fills the caches, so that later calls all take one path.
    lines = []
    _traced(work, lines.append, watched)
    first = {line: place for place, line in reversed(list(enumerate(lines)))}
    last = {line: place for place, line in enumerate(lines)}
    for place in range(len(lines)) if every_pass else sorted({*first.values(), *last.values()}):
        interrupt = _Interrupt(lines[place], lines[: place + 1].count(lines[place]))
        try:
            _traced(work, interrupt, watched)
        except BaseException as error:
            if interrupt.passes > 0:
                raise
            yield error


def in_another_thread(work):
    """Fails, and does not hang, if this thread has left a lock held."""
    results = []
    within(20, lambda: results.append(work()))
    return results[0]
