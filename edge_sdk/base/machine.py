"""What this process may use of the machine's processor and memory."""

import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

# For the second version of control groups, and for the first: the memory limit's file, and the
# line of memory.stat that counts what cannot be dropped to make room.
_MEMORY_FILES = {True: ("memory.max", "anon"), False: ("memory.limit_in_bytes", "total_rss")}


def processor_features() -> str:
    """Changes when the process runs on a processor with other instructions."""
    core = "_core" if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else "core"
    features = import_module(f"numpy.{core}._multiarray_umath").__cpu_features__
    return " ".join([platform.machine(), *(name for name, there in features.items() if there)])


def usable_cores() -> int:
    """Within the process's affinity, and a container's or a service's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *cpu_quotas(Path("/"))])))


def cpu_quotas(root: Path) -> Iterator[float]:
    """In cores, of the process's control group and of those above it."""
    for group, unified in _control_groups(root, "cpu"):
        files = ["cpu.max"] if unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # It is out of sight, or its limit is "max".
            words = " ".join((group / file).read_text("ascii") for file in files).split()
            if int(words[0]) > 0:
                yield int(words[0]) / int(words[1])


def spare_bytes(root: Path = Path("/")) -> int | None:
    """With swap, within any limit; None if unknown. Linux grants more than that, and then kills."""
    try:
        machine = (root / "proc/meminfo").read_text("ascii")
        available, swap = (1024 * _figure(machine, name) for name in ("MemAvailable", "SwapFree"))
    except (OSError, ValueError):
        return None
    for group, unified in _control_groups(root, "memory"):
        limit, held = _MEMORY_FILES[unified]
        with suppress(OSError, ValueError):
            used = _figure((group / "memory.stat").read_text("ascii"), held)
            available = min(available, int((group / limit).read_text("ascii")) - used)
    return available + swap


def _control_groups(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """The process's own and those above it, each with whether it is of the second version."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            own = Path(name.lstrip("/"))
            yield from ((mount / part, not controllers) for part in (own, *own.parents))


def _figure(text: str, name: str) -> int:
    found = re.search(rf"^{name}:? +(\d+)", text, re.MULTILINE)
    if not found:
        raise ValueError(f"{name} is not listed")
    return int(found[1])
