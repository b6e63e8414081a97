"""What this process may use of the machine's processor."""

import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np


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
    top = root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                folder, files = top, ["cpu.max"]
            elif "cpu" in controllers.split(","):
                folder, files = top / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            own = Path(group.lstrip("/"))
            for part in (own, *own.parents):
                with suppress(OSError, ValueError):  # No such group in this view, or no limit.
                    words = " ".join((folder / part / file).read_text() for file in files).split()
                    if int(words[0]) > 0:
                        yield int(words[0]) / int(words[1])
