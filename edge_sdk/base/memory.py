"""How much more memory this process can have. Linux grants more than that, and then kills."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# For each version of control groups: where they are mounted, the limit's file, and the line of
# memory.stat that counts what cannot be dropped to make room.
_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


def spare_bytes(root: Path = Path("/")) -> int | None:
    """At most this many, with swap, within any container's or service's limit. None if unknown."""
    try:
        machine = (root / "proc/meminfo").read_text("ascii")
        available, swap = (1024 * _figure(machine, name) for name in ("MemAvailable", "SwapFree"))
    except (OSError, ValueError):
        return None
    return min([available, *_spare_in_groups(root)]) + swap


def _spare_in_groups(root: Path) -> Iterator[int]:
    try:
        lines = (root / "proc/self/cgroup").read_text("utf-8").splitlines()
    except (OSError, ValueError):
        return
    for _, controller, name in (line.split(":", 2) for line in lines):
        if controller in _GROUPS:
            mount, limit, held = _GROUPS[controller]
            own = Path(name.lstrip("/"))
            for group in (root / mount / one for one in (own, *own.parents)):
                with suppress(OSError, ValueError):  # It is out of sight, or its limit is "max".
                    usage = (group / "memory.stat").read_text("ascii")
                    yield int((group / limit).read_text("ascii")) - _figure(usage, held)


def _figure(text: str, name: str) -> int:
    found = re.search(rf"^{name}:? +(\d+)", text, re.MULTILINE)
    if not found:
        raise ValueError(f"{name} is not listed")
    return int(found[1])
