"""The cores and memory that this process may use, which in a container are less than the machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version of cgroups: the files of the limit and of the use, and how memory.stat's totals begin.
MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))


def cores() -> int:
    count = len(os.sched_getaffinity(0))
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit reads "max" or -1
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


def free_memory() -> int:
    """The bytes that new processes can take. Cached files count as free, since the kernel drops them on demand."""
    free = int(psutil.virtual_memory().available)
    for group in _groups("memory"):
        for limit, use, total in MEMORY_FILES:
            with suppress(OSError, ValueError):
                left = int((group / limit).read_text()) - int((group / use).read_text())
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                free = min(free, left + sum(int(counts.get(f"{total}{age}_file", 0)) for age in ("active", "inactive")))
    return max(free, 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, since each may set a limit."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top, own = CGROUP / controller if controllers else CGROUP, Path(name.lstrip("/"))
                yield from (top / each for each in (own, *own.parents))
