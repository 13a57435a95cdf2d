"""The cache's size, and pruning it."""

import json
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from . import cache

PARTIAL = ".partial-"
HOUR_S = 3600


def sizes() -> dict[str, tuple[int, int]]:
    """Entries and bytes of each kind."""
    found: dict[str, list[int]] = defaultdict(list)
    for entry in _entries():
        found[entry.parent.name].append(_size(entry))
    return {kind: (len(each), sum(each)) for kind, each in found.items()}


def prune(days: float) -> tuple[int, int]:
    """Removes entries unused for `days`, except those being built. Returns the entries and bytes removed."""
    removed = []
    for entry in _entries():
        lock = entry.with_name(f"{entry.name.removeprefix(PARTIAL)}.lock")
        if not entry.name.startswith(PARTIAL):
            limit_s = days * 24 * HOUR_S
        elif lock.exists():
            limit_s = 0
        else:
            limit_s = HOUR_S  # small files are written without a lock, so a partial one may be in use while it is young
        with suppress(Timeout, FileNotFoundError):
            marker = entry / cache.MANIFEST if (entry / cache.MANIFEST).is_file() else entry
            if time.time() - marker.stat().st_mtime < limit_s:
                continue
            size = _size(entry)
            if entry.is_dir():
                with FileLock(lock, timeout=0):
                    shutil.rmtree(entry)
            else:
                entry.unlink()
            removed.append(size)
    return len(removed), sum(removed)


def _entries() -> Iterator[Path]:
    """The cache's entries, only in folders that we tagged: DECODEBENCH_CACHE may contain other things too."""
    kinds = sorted(tag.parent for tag in cache.root().glob(f"*/{cache.TAG}"))
    return (entry for kind in kinds for entry in kind.iterdir() if entry.suffix != ".lock" and entry.name != cache.TAG)


def _size(entry: Path) -> int:
    with suppress(OSError, ValueError, KeyError):  # walking dozens of environments would take a minute
        return int(sum(json.loads((entry / cache.MANIFEST).read_bytes())["sizes"].values()))
    files = [Path(parent, name) for parent, _, names in os.walk(entry) for name in names] if entry.is_dir() else [entry]
    return sum(file.lstat().st_size for file in files)
