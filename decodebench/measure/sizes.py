"""How large the files that ran are."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..schema import Footprint
from ..support import cache
from ..support.folders import Tree
from ..targets.base import Launch

# Code and settings that people write, so that a comment would change their size.
SOURCE = (".py", ".sh", ".js", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".env", ".md")


def model_bytes(launches: Iterable[Launch]) -> int | None:
    """The total size of the launches' artifacts, each counted once. None unless all are found."""
    wanted: set[str] = set()
    sizes: dict[str, int] = {}  # by digest
    for launch in launches:
        wanted.update(launch.artifacts.values())
        sizes |= {cache.file_digest(file): file.stat().st_size for file in files_of(launch)}
    return sum(sizes[digest] for digest in wanted) if wanted and wanted <= sizes.keys() else None


def data_bytes(footprint: Footprint, tree: Tree, checkpoint: Path, artifact: str | None) -> int | None:
    """The size of the data that the team's own code ships: its artifact, and what it opened. None if there is none."""
    its_tree = Tree(checkpoint) if footprint.fetched else tree
    named = tree.path(tree.name(Path(artifact))) if artifact else None
    opened, sizes = set(footprint.opened), dict[str, int]()  # by digest
    for files, where in ((footprint.checkpoint.files, its_tree), (footprint.target.files, tree)):
        for name, digest in files.items():
            path = where.path(name)
            with suppress(OSError):
                ships = (named and path.is_relative_to(named)) or (name in opened and not _is_a_program(path))
                if ships and not name.endswith(SOURCE):
                    sizes[digest] = path.stat().st_size
    return sum(sizes.values()) or None


def _is_a_program(path: Path) -> bool:
    """Whether the file is a script or an executable. A shared library is not, since it may be a compiled model."""
    with path.open("rb") as file:
        return ".so" not in path.suffixes and file.read(4).startswith((b"#!", b"\x7fELF"))


def files_of(launch: Launch) -> Iterator[Path]:
    for path in launch.settings.values():
        if isinstance(path, Path):
            candidates = [path / name for name in launch.artifacts] if path.is_dir() else [path]
            yield from (file for file in candidates if file.is_file())
