"""Figures, and the clocks and gauges behind them. The gauges need Linux."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from edge_sdk.cli.console import say, say_json

Name = TypeVar("Name")

# A child inherits its parent's peak memory, so a small process starts it and reports.
_LAUNCHER = """
import json, os, sys, time
reading, writing = os.pipe()
start = time.perf_counter()
redirect = [(os.POSIX_SPAWN_DUP2, writing, 1)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=redirect)
os.close(writing)
with open(reading, errors="replace") as output:
    answer, answer_s = output.readline(), time.perf_counter() - start
    output.read()
_, status, usage = os.wait4(child, 0)
cpu_s = usage.ru_utime + usage.ru_stime
print(json.dumps([answer, answer_s, cpu_s, usage.ru_maxrss * 1024 / 1e6]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool | None:
        """None without a target."""
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most

    def __str__(self) -> str:
        line = f"{self.name}: {self.value:,.{0 if abs(self.value) >= 100 else 2}f} {self.unit}"
        if self.met is None:
            return line
        target = f"at most {self.at_most}" if self.at_least is None else f"at least {self.at_least}"
        return f"{line} ({target}: {'met' if self.met else 'MISSED'})"

    def report(self, part: str, *, as_json: bool) -> None:
        if as_json:
            say_json({"part": part, **asdict(self), "met": self.met})
        else:
            say(f"{part:13}{self}")


class Rounds(dict[Name, list[float]]):
    """Each contestant's milliseconds, round by round."""

    def median(self, name: Name) -> float:
        return float(np.median(self[name]))

    def ratio(self, name: Name, to: Name) -> float:
        """The median of the rounds' own ratios, which drift does not move."""
        return float(np.median(np.divide(self[name], self[to])))


def interleave(contestants: Mapping[Name, Callable[[], object]], rounds: int) -> Rounds[Name]:
    """Time each once a round, in an order that changes. A round for warming up comes first."""
    names, chance = list(contestants), np.random.default_rng(0)
    times = Rounds[Name]({name: [] for name in names})
    for work in contestants.values():
        work()
    for _ in range(rounds):
        for name in (names[at] for at in chance.permutation(len(names))):
            start = time.perf_counter()
            contestants[name]()
            times[name].append(1000 * (time.perf_counter() - start))
    return times


class Finished(NamedTuple):
    answer: str
    """The first line that it printed."""
    answer_s: float
    cpu_s: float
    peak_mb: float


def run_python(*arguments: object) -> Finished:
    """Run a new interpreter to its end."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"python {' '.join(command[5:])} failed:\n{done.stderr}")
    return Finished(*json.loads(done.stdout))
