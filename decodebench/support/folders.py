"""The files of a team's project, under names that are also valid on another machine."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from . import cache

# Hidden files, bytecode, logs and our own reports decide nothing, and come and go.
LITTER = (".*", "__pycache__", "*.pyc", "*.log", "*.lock", "*~", "report.html", "report.md", "report.json", "junit.xml")
SYSTEM: tuple[str, ...] = ("/proc", "/sys", "/dev", "/etc", "/run", "/bin", "/sbin", "/lib", "/lib64")
SYSTEM += ("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/share")


@dataclass(frozen=True)
class Tree:
    root: Path
    left_out: Collection[Path] = ()  # resolved

    def name(self, path: Path) -> str:
        if path.is_relative_to(self.root):
            name = os.path.relpath(path, self.root)
        elif path.parts[:2] == self.root.resolve().parts[:2]:
            name = os.path.relpath(path, self.root.resolve())
        elif Path.home().name and path.is_relative_to(Path.home()):
            name = f"~/{path.relative_to(Path.home())}"  # a store is for sharing, and should name no user
        else:
            name = str(path)
        return os.fsencode(name).decode(errors="replace")

    def path(self, name: str) -> Path:
        whole = Path(name).expanduser() if name.startswith("~/") else self.root.resolve() / name
        return Path(os.path.normpath(whole))

    def leaves_out(self, path: Path) -> bool:
        return any(map(Path(os.path.realpath(path)).is_relative_to, self.left_out))

    def files_in(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """The files under a folder at any depth, following links, without LITTER and what is left out."""
        real = folder.resolve()
        if real in above or not os.access(folder, os.R_OK | os.X_OK) or not folder.is_dir():
            return
        for path in sorted(folder.iterdir()):
            if matches(path.name, LITTER) or self.leaves_out(path):
                continue
            if path.is_file():
                yield path
            elif path.is_dir():
                yield from self.files_in(path, (*above, real))


def project_tree(root: Path, suite_file: Path, store: Path) -> Tree:
    """The project's tree without the suite file, the store and the cache, unless the project lies inside one."""
    ours = (path.resolve() for path in (suite_file, store, cache.root()))
    return Tree(root, [path for path in ours if not root.resolve().is_relative_to(path)])


def repository_of(project: Path) -> Path:
    """The top of the project's repository, or else the folder itself. Links are resolved."""
    folder = project.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def holds(folder: Path, other: Path) -> bool:
    return Path(os.path.realpath(other)).is_relative_to(os.path.realpath(folder))


def is_a_place_to_work(folder: Path, project: Path) -> bool:
    """Whether the folder contains the project, home or /tmp. Such a setting says where to work, not what to load."""
    return any(holds(folder, place) for place in (project, Path.home(), Path("/tmp"), Path(tempfile.gettempdir())))


def is_of_the_system(path: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM))


def is_litter(name: str) -> bool:
    return any(matches(part, LITTER) for part in Path(name).parts)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def digest_of(path: Path) -> str | None:
    """The file's SHA-256, or None unless it is a file that can be read."""
    with suppress(OSError):
        if path.is_file():
            return cache.file_digest(path)
    return None
