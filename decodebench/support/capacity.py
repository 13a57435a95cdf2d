"""The cores and memory that this process may use, which in a container are less than the machine's."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # no limit reads "max"
        quota, period = map(int, (CGROUP / "cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def free_memory() -> int:
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):
        free = min(free, int((CGROUP / "memory.max").read_text()))
    return free
