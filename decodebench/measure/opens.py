"""Sees the files that compiled code and child processes open, through Linux's inotify.

inotify does not say who opened a file. So only opens during a call to the worker count, and the runner lets nothing
else of ours work meanwhile.
"""

import errno
import math
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path

from ..support import cache
from ..support.folders import is_a_place_to_work, is_of_the_system
from .touched import Touched, stamp_of

MOST_FOLDERS = 50_000
FOLDERS_A_VARIABLE = 100  # the nearest ones: a variable may lead to a whole toolchain
# These variables point to folders that every other process uses too.
SHARED_VARIABLES = ("PATH", "PWD", "OLDPWD", "_", "SHELL")
SHARED_PREFIXES = ("PIP_", "UV_", "XDG_")
NEVER_WATCHED = (".git", "node_modules", ".decodebench")


class Opens:
    """Watches `places`, which are files or folders, and those that links in them or the environment lead to.

    The first place is the repository. Call `forget` before each call to the worker, and `note` after it.
    """

    def __init__(self, places: Iterable[Path]) -> None:
        self._top, *named = places
        self._cache = cache.root()
        self._paths: dict[int, set[str]] = defaultdict(set)  # by watch; links give a file several paths
        self._inotify, self._blind = None, None
        try:
            from inotify_simple import INotify, flags

            self._inotify, self._flags = INotify(), flags
            named = [each for each in named if not (is_a_place_to_work(each, self._top) or each.is_relative_to("/dev"))]
            for place in [*named, self._top]:
                self._watch_tree(place)
            for place in self._in_the_environment():
                self._watch_tree(place, FOLDERS_A_VARIABLE)
        except (ImportError, AttributeError):  # the C library has no inotify
            self._blind = "that needs Linux and the package inotify_simple"
        except OSError:
            self._blind = "there are too many folders to watch; raise the limits in /proc/sys/fs/inotify"

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None

    def forget(self) -> None:
        if self._inotify:
            self._inotify.read(timeout=0)

    def note(self, touched: Touched) -> None:
        """Adds to `touched` what was opened since `forget`."""
        opened, changed = set[str](), set[str]()
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            if event.mask & self._flags.Q_OVERFLOW:
                self._blind = "one call opened too many files; raise /proc/sys/fs/inotify/max_queued_events"
            paths = {f"{path}/{event.name}".removesuffix("/") for path in self._paths.get(event.wd, ())}
            if not event.mask & self._flags.OPEN:
                changed |= {path for path in paths if "__pycache__" not in path}
            elif not event.mask & self._flags.ISDIR:
                opened |= set(map(_source_of, paths))
        touched.written |= {path for path in changed if _is_an_output(path, touched)}
        touched.read |= {path: stamp for path in opened - touched.read.keys() if (stamp := stamp_of(path))}
        touched.blind = touched.blind or self._blind

    def _in_the_environment(self) -> Iterator[Path]:
        """The absolute paths in environment variables, except those of installed tools, which have a `bin` folder."""
        for name, value in sorted(os.environ.items()):
            if name not in SHARED_VARIABLES and not name.startswith(SHARED_PREFIXES):
                paths = (Path(each) for each in value.split(os.pathsep) if each.startswith("/"))
                yield from (each for each in paths if self._may_follow(each) and not stamp_of(each / "bin"))

    def _may_follow(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return not (real == self._cache or is_of_the_system(real) or is_a_place_to_work(real, self._top))

    def _watch_tree(self, top: Path, most: float = math.inf) -> None:
        """Watches up to `most` folders under `top`, breadth first. Raises OSError at inotify's limit or ours."""
        waiting, count = deque([(str(top), frozenset[int]())]), 0
        while waiting and count < most:
            path, above = waiting.popleft()
            watch = self._watch(path)
            # A link may lead in a circle, and a named folder may lie in the repository.
            if watch is not None and watch not in above and path not in self._paths[watch]:
                self._paths[watch].add(path)
                waiting += [(each, above | {watch}) for each in self._folders_and_links_in(path)]
            count += 1

    def _watch(self, path: str) -> int | None:
        """Adds a watch and returns its descriptor. None if the path is missing or unreadable."""
        assert self._inotify
        flags = self._flags
        try:
            watch: int = self._inotify.add_watch(path, flags.OPEN | flags.MODIFY | flags.CREATE | flags.MOVED_TO)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.ENOMEM):
                raise
            return None
        if len(self._paths) > MOST_FOLDERS:
            raise OSError(errno.ENOSPC, "too many folders")
        return watch

    def _folders_and_links_in(self, folder: str) -> list[str]:
        """The subfolders and links to watch. None in a Python environment, whose packages have their own records."""
        with suppress(OSError), os.scandir(folder) as scan:
            entries = [each for each in scan if each.name not in NEVER_WATCHED and each.path != str(self._cache)]
            if folder != str(self._top) and any(each.name in ("pyvenv.cfg", "conda-meta") for each in entries):
                return []
            return sorted(
                each.path for each in entries if (self._may_follow(Path(each)) if each.is_symlink() else each.is_dir())
            )
        return []


def _source_of(path: str) -> str:
    """The source file of a .pyc, which Python opens in its place. Other paths are unchanged."""
    with suppress(ValueError):
        return source_from_cache(path) if path.endswith(".pyc") else path
    return path


def _is_an_output(changed: str, touched: Touched) -> bool:
    """Whether the worker wrote this file. Changes to source code, or since it read the file, are someone else's."""
    as_read, now = touched.read.get(changed), stamp_of(changed)
    return not changed.endswith(".py") and (as_read is None or now in (None, as_read))
