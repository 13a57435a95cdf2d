"""A SQLite database with a summary of every run file, so that a command or a page reads only the runs that it needs.

It is derived: it lives in the cache, is checked against the store's files at every use, and is built again if lost.
"""

import functools
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..errors import CannotMeasure
from ..support import bundled, cache, progress
from .cell_rows import COLUMNS, row_of
from .files import Store, digest_of
from .listing import Listing
from .summaries import RunFile, summary_of

KIND = "index"  # of cache entry
SUMMARISING_CODE = ("schema/*.py", "store/*.py", "judge/accuracy.py", "judge/normalisers.py")
# Some file systems count time in steps of 2 s, and a second write within one step leaves no sign.
SETTLED_AFTER_NS = 3 * 10**9
MANY_FILES = 50  # reading more than these gets a progress bar
PATIENCE_S = 5  # for another process that is writing to the index

# A name is kept as bytes, since it need not be UTF-8. While a file has the same `stat`, it is not opened.
SCHEMA = f"""
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, stat, digest, summary, checksum);
CREATE TABLE IF NOT EXISTS cells (
    file REFERENCES files ON DELETE CASCADE, position, {", ".join(f"[{name}]" for name in COLUMNS)},
    PRIMARY KEY (file, position)
) WITHOUT ROWID;
"""
ADD_CELL = f"INSERT INTO cells VALUES (:file, :position, {', '.join(f':{name}' for name in COLUMNS)})"

T = TypeVar("T")
Track = Callable[[list[bytes]], Iterable[bytes]]  # shows progress over the files to read

_lock = threading.Lock()


def in_terminal(names: list[bytes]) -> Iterable[bytes]:
    if len(names) < MANY_FILES:
        yield from names
        return
    with progress.bar("Indexing runs", len(names)) as advance:
        for name in names:
            yield name
            advance()


class Index:
    """An open database, inside one transaction. `folder` contains the run files."""

    def __init__(self, database: sqlite3.Connection, folder: Path) -> None:
        self._database, self._folder = database, folder

    def checksums(self) -> set[str]:
        """The checksums of the summaries. The set changes whenever a run file is added, changed or deleted."""
        return {checksum for (checksum,) in self._database.execute("SELECT checksum FROM files")}

    def files(self) -> list[RunFile]:
        """The run files' summaries, by name. SQLite does not notice a damaged value, so each is checked here."""
        rows = self._database.execute("SELECT summary, checksum FROM files ORDER BY name").fetchall()
        if any(digest_of(str(summary).encode()) != checksum for summary, checksum in rows):
            raise sqlite3.DatabaseError("a summary is damaged")
        return [RunFile.model_validate(json.loads(summary)) for summary, _ in rows]

    def rows(self, file: RunFile, columns: Sequence[str]) -> list[tuple[Any, ...]]:
        """The given columns for each of the file's cells, in the run's order."""
        query = f"SELECT {', '.join(f'[{name}]' for name in columns)} FROM cells WHERE file = ? ORDER BY position"
        return self._database.execute(query, [os.fsencode(file.name)]).fetchall()

    def forget(self, name: str | bytes) -> None:
        self._database.execute("DELETE FROM files WHERE name = ?", [os.fsencode(name)])

    def update(self, track: Track) -> None:
        """Reads the files that are new or may have changed, and forgets those that are gone."""
        stats = _settled_stats(self._folder)  # before any is read, so that a write in between shows next time
        known = dict(self._database.execute("SELECT name, stat FROM files"))
        for name in known.keys() - stats.keys():
            self.forget(name)
        for name in track(sorted(name for name, stat in stats.items() if not stat or stat != known.get(name))):
            path = self._folder / os.fsdecode(name)
            try:
                self._note(name, stats[name], path.read_bytes())
            except OSError:
                if os.path.lexists(path):
                    self._note(name, "", b"")  # it counts as damaged, and is tried again next time
                else:
                    self.forget(name)

    def _note(self, name: bytes, stat: str, content: bytes) -> None:
        database, digest = self._database, digest_of(content)
        if database.execute("UPDATE files SET stat = ? WHERE name = ? AND digest = ?", [stat, name, digest]).rowcount:
            return
        file, run = summary_of(os.fsdecode(name), content)
        summary = json.dumps(file.model_dump(), default=str)
        self.forget(name)
        database.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?)", [name, stat, digest, summary, digest_of(summary.encode())]
        )
        if run:
            rows = (row_of(run, cell) | {"file": name, "position": at} for at, cell in enumerate(run.cells))
            database.executemany(ADD_CELL, rows)


def listing_of(store: Store, track: Track = in_terminal) -> Listing:
    """A listing of the store's runs, from a freshly updated index."""
    files = read_index(store, Index.files, track)

    def rows(columns: Sequence[str]) -> dict[str, list[tuple[Any, ...]]]:
        return read_index(store, lambda index: {file.name: index.rows(file, columns) for file in files})

    return Listing(store, files, rows, forget=lambda name: read_index(store, lambda index: index.forget(name)))


def read_index(store: Store, read: Callable[[Index], T], track: Track = in_terminal) -> T:
    """Brings the store's index up to date, and returns what `read` makes of it.

    If the one in the cache is busy, damaged or cannot be written, one in memory takes its place.
    """
    folder = store.folder.resolve() / "runs"

    def using(database: sqlite3.Connection) -> T:
        with database:
            database.executescript(f"{SCHEMA} BEGIN IMMEDIATE;")
            index = Index(database, folder)
            index.update(track)
            return read(index)

    with _lock:
        with suppress(OSError, CannotMeasure):
            path = cache.entry_path(KIND, cache.digest(str(folder), _version()))
            try:
                with closing(sqlite3.connect(path, timeout=PATIENCE_S)) as database:
                    os.utime(path)  # `cache prune` goes by last use
                    return using(database)
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                    path.unlink()  # the next use builds it again
        return using(_in_memory(folder))


@functools.lru_cache(maxsize=4)
def _in_memory(folder: Path) -> sqlite3.Connection:
    """A fallback index in memory. It is kept, so that a dashboard without a cache reads each run only once."""
    return sqlite3.connect(":memory:", check_same_thread=False)


@functools.cache
def _version() -> str:
    """A digest of the summarising code, so that each version of that code gets its own index."""
    return cache.files_digest(path for pattern in SUMMARISING_CODE for path in bundled.PACKAGE.glob(pattern))


def _settled_stats(folder: Path) -> dict[bytes, str]:
    """Each run file's inode, size and times, which any write changes. Empty if too recent to trust, or unreadable."""
    settled_ns = time.time_ns() - SETTLED_AFTER_NS
    stats = {}
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(bytes(folder)) as entries:
        for entry in (each for each in entries if each.name.endswith(b".json")):
            stats[entry.name] = ""
            with suppress(OSError):
                stat = entry.stat()
                if stat.st_ctime_ns < settled_ns:
                    stats[entry.name] = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return stats
