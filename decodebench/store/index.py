"""A summary of every run file, so that a command or a page reads only the runs that it is about.

It is derived: it lives in the cache, is held against the store's files at every use, and is built again if it is lost.
Each process saves it whole and atomically, so whichever saves last, what it says of a file's content is true.
"""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import CannotMeasure
from ..schema import Record
from ..support import bundled, cache, progress
from .files import Store, digest_of
from .listing import Listing
from .summaries import RunFile, summary_of

KIND = "index"  # of cache entry
SUMMARISING_CODE = ("schema/*.py", "store/*.py", "judge/accuracy.py", "judge/normalisers.py")
# Some file systems count time in steps of 2 s, and a second write within one step leaves no sign.
SETTLED_AFTER_NS = 3 * 10**9
MANY_FILES = 50  # reading more than these gets a progress bar

Track = Callable[[list[str]], Iterable[str]]  # shows progress over the files to read


class _Saved(Record):
    files: dict[str, RunFile] = {}  # by name, as is the next
    stats: dict[str, str] = {}  # while a file has this one, it need not be opened


def in_terminal(names: list[str]) -> Iterable[str]:
    if len(names) < MANY_FILES:
        yield from names
        return
    with progress.bar("Indexing runs", len(names)) as advance:
        for name in names:
            yield name
            advance()


class Index:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "runs"
        self._key = cache.digest(str(folder), _version())
        self._lock = threading.Lock()
        self._files: dict[str, RunFile] = {}
        self._stats: dict[str, str] = {}
        self._load()

    def files(self, track: Track = in_terminal) -> list[RunFile]:
        """As they are now, by name."""
        with self._lock:
            stats = _settled_stats(self._folder)  # before any is read, so that a write in between shows next time
            files = {name: self._files[name] for name, stat in stats.items() if stat and stat == self._stats.get(name)}
            for name in track(sorted(stats.keys() - files.keys())):
                with suppress(FileNotFoundError):
                    files[name] = self._read(name)
            trusted = {name: stats[name] for name, file in files.items() if stats[name] and file.digest}
            if (files, trusted) != (self._files, self._stats):
                self._files, self._stats = files, trusted
                self._save()
            return [files[name] for name in sorted(files)]

    def distrust(self, name: str) -> None:
        """Has the file opened at the next use, whatever its size and times say."""
        with self._lock:
            self._stats.pop(name, None)
            self._save()

    def _read(self, name: str) -> RunFile:
        """Raises FileNotFoundError if it has just been deleted."""
        path = self._folder / name
        try:
            content = path.read_bytes()
        except OSError:
            path.lstat()  # a broken link is still there
            return RunFile(name=name, problem=f"{name} is damaged")
        known = self._files.get(name)
        return known if known and known.digest == digest_of(content) else summary_of(name, content)

    def _load(self) -> None:
        path = cache.root() / KIND / self._key
        with suppress(OSError, ValueError):
            digest, _, content = path.read_bytes().partition(b"\n")
            if digest.decode() == digest_of(content):
                saved = _Saved.model_validate_json(content)
                self._files, self._stats = saved.files, saved.stats
                os.utime(path)  # `cache prune` goes by last use

    def _save(self) -> None:
        with suppress(OSError, ValueError, CannotMeasure):  # without it, the next command is merely slower
            content = _Saved(files=self._files, stats=self._stats).model_dump_json().encode()
            cache.write_atomically(cache.entry_path(KIND, self._key), digest_of(content).encode() + b"\n" + content)


def listing_of(store: Store, track: Track = in_terminal) -> Listing:
    """The store as it is now."""
    index = index_of(store)
    return Listing(store, index.files(track), index.distrust)


def index_of(store: Store) -> Index:
    """One for the whole process, and so for all the dashboard's visitors."""
    return _index_at(store.folder.resolve())


_index_at = functools.lru_cache(maxsize=4)(Index)


@functools.cache
def _version() -> str:
    """Other code may read the same file otherwise."""
    return cache.files_digest(path for pattern in SUMMARISING_CODE for path in bundled.PACKAGE.glob(pattern))


def _settled_stats(folder: Path) -> dict[str, str]:
    """For each run file, what any write to it changes. Empty where that cannot be relied on."""
    settled_ns = time.time_ns() - SETTLED_AFTER_NS
    stats = {}
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as entries:
        for entry in (each for each in entries if each.name.endswith(".json")):
            stats[entry.name] = ""
            with suppress(OSError):
                stat = entry.stat()
                if stat.st_ctime_ns < settled_ns:
                    stats[entry.name] = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return stats
